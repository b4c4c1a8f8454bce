/* reach.h - from where a thread stands to code that it can run there. */
#ifndef AGENT_RUNTIME_REACH_H
#define AGENT_RUNTIME_REACH_H

#include "agent/runtime/cache/functions.h"
#include "agent/runtime/os/thread.h"

/* These return the code for a label of the top frame's function: linked into the thread, or for a
 * single step. They return 0 if a safe point must come first. */
uint64_t reach_label(struct thread *t, struct label *label);
uint64_t reach_step(struct thread *t, struct label *label);
/* Raises the fault, or reports the breakpoint, of a thread that stands where there is no code. */
void reach_nothing(struct thread *t, uint64_t app_pc);

/* Looks at a label that is come to from another function: see translate_judge(). */
void reach_judge(struct thread_area *area, struct label *label);

#endif
