/* scripts.h - the frames of Python's functions: see agent/abi/scripts.h. Such a frame has the address of
 * the interpreter's own record of it in place of a stack pointer. */
#ifndef AGENT_RUNTIME_COUNT_SCRIPTS_H
#define AGENT_RUNTIME_COUNT_SCRIPTS_H

#include "agent/runtime/count/calls.h"

/* Under the lock. Forgets which function each code object is. */
void scripts_open(void);
/* Whether the runtime is to look at the thread between an instruction and the next. */
bool scripts_follow_after(const struct function *function, uint64_t app_pc, unsigned length);

/* These run on the thread itself, at a safe point, without the lock. */

void scripts_follow(struct thread_area *area);
/* For a thread that is in the interpreter already, with a stack that has just been unwound. */
void scripts_adopt(struct thread_area *area, uint64_t state, uint64_t outermost_sp);

#endif
