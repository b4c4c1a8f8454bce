/* call_sums.h - what is left of a measured call that has ended: its part in the thread's sums and,
 * if it earns one, a place on the board. Each function runs on the thread itself, without the lock.
 */
#ifndef AGENT_RUNTIME_WATCH_CALL_SUMS_H
#define AGENT_RUNTIME_WATCH_CALL_SUMS_H

#include "agent/runtime/watch/call_pool.h"

/* A function's number on the board, or MEASURED_MAX_FUNCTIONS if there is no room. */
uint32_t call_function_number(struct thread_area *area, arena_place place);
void call_add_to_sums(struct thread_area *area, const struct call_record *call, uint64_t ir);
/* Whether it may be among the slowest, or those drawn. */
bool call_is_wanted(const struct call_record *call);
/* Takes the call, which is whole. */
void call_keep(struct thread_area *area, struct call_record *call);

#endif
