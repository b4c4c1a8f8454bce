/* call_keys.h - reading the arguments that --key names. It runs on the thread itself, with its
 * registers in area->live. */
#ifndef AGENT_RUNTIME_WATCH_CALL_KEYS_H
#define AGENT_RUNTIME_WATCH_CALL_KEYS_H

#include "agent/runtime/watch/call_pool.h"

/* At a function's entry or a probe: gives its values to the calls under way that lack them. */
void call_keys_take(struct thread_area *area, arena_place place, uint64_t app_pc, bool is_probe);
/* Sets the key of a new call: none, or what a probe has left for it. */
void call_keys_begin(struct thread_area *area, struct call_record *call);

#endif
