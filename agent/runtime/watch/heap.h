/* heap.h - --heap: the calls of allocators, as struct call_hooks gives them. The tree has chosen
 * those that count (CONTEXT_ALLOCATOR): none that a known allocator makes itself. */
#ifndef AGENT_RUNTIME_WATCH_HEAP_H
#define AGENT_RUNTIME_WATCH_HEAP_H

#include "agent/runtime/count/calls.h"

void allocator_enter(struct thread_area *area, const struct function *function);
void allocator_leave(struct thread_area *area, const struct function *function);

#endif
