/* progress.h - counting what translated code does not: the part of a unit that a thread has run
 * when it is taken out at a point, and events that the runtime sees. Each function runs on the
 * thread itself, without the lock, while the top frame is that of the block's function. */
#ifndef AGENT_RUNTIME_COUNT_PROGRESS_H
#define AGENT_RUNTIME_COUNT_PROGRESS_H

#include "agent/runtime/cache/units.h"

/* Returns the address of the instruction that it stands at. */
uint64_t progress_leave_at(struct thread_area *area, struct point point);
/* Counts more executions of one of a block's instructions, or fewer. */
void progress_add_runs(struct thread_area *area, uint32_t block, unsigned insn, int64_t runs);
/* Counts an event at a block's last instruction. */
void progress_add_event(struct thread_area *area, uint32_t block, enum event event, int64_t amount);
/* Counts an indirect jump from there, within its function. */
void progress_add_jump(struct thread_area *area, uint32_t block, uint64_t target);

#endif
