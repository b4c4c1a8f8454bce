/* trails.h - from a thread's frames to a trail in the ledger. A frame remembers its own, so this
 * costs only as much as has been called since the last time.
 *
 * Recursion has as many paths as it has calls if sites are told apart. So a call of a function that
 * is on the path already has one trail for all its sites, which names the first; and where the tree
 * folds recursion, so do the trails.
 *
 * Each function runs on the thread itself and takes no lock. It returns 0 without memory. */
#ifndef AGENT_RUNTIME_LEDGER_TRAILS_H
#define AGENT_RUNTIME_LEDGER_TRAILS_H

#include "agent/runtime/count/stacks.h"
#include "agent/runtime/ledger/rows.h"

/* The trail of the calls up to this frame. */
uint32_t trail_of(struct thread_area *area, struct frame *frame);
/* One step further: to an instruction of that frame's function. */
uint32_t trail_to(struct thread_area *area, struct frame *frame, arena_place instruction);
/* The thread's account for the trail of that frame. */
uint32_t trail_account(struct thread_area *area, struct frame *frame);

#endif
