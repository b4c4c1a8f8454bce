/* spawn.h - new threads, new processes and new programs. A child runs none of the program's code
 * until it has state of its own: it inherits GS, and after vfork even the stack. */
#ifndef AGENT_RUNTIME_OS_SPAWN_H
#define AGENT_RUNTIME_OS_SPAWN_H

#include "agent/runtime/os/syscalls.h"

/* Like syscall_pass(), for clone and its kin, and for exec. */
struct gate_result spawn_clone(struct thread *t, long number, const uint64_t arguments[6]);
struct gate_result spawn_exec(struct thread *t, long number, const uint64_t arguments[6]);

#endif
