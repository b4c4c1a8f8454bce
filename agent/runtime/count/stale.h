/* stale.h - getting all threads off code that is about to change. Each function runs on the thread
 * itself, at a safe point, without the lock. */
#ifndef AGENT_RUNTIME_COUNT_STALE_H
#define AGENT_RUNTIME_COUNT_STALE_H

#include "agent/runtime/sys/process.h"

/* After functions have been suspended: waits until no other thread can be running their code. */
void stale_await_others(struct thread_area *area);

/* These go round a system call that changes the mappings of two ranges. */
void stale_begin_change(struct thread_area *area, const struct span ranges[2]);
void stale_end_change(struct thread_area *area);

#endif
