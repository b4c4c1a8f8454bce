/* locks.h - --locks: who waits on a futex, and who ends the wait. A lock that is free makes no
 * system call, and so costs nothing here. The agent tells locks from waiting for work, by their
 * paths.
 *
 * Each function runs on the thread itself, at a safe point, without the lock. */
#ifndef AGENT_RUNTIME_WATCH_LOCKS_H
#define AGENT_RUNTIME_WATCH_LOCKS_H

#include "agent/runtime/count/calls.h"

/* Before and after a system call, or a part of one, whose registers are in area->live. The second
 * is needed only if the first returns true. */
bool locks_before_syscall(struct thread_area *area);
void locks_after_wait(struct thread_area *area);

#endif
