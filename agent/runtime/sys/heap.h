/* heap.h - memory for what the runtime knows about code. Nothing is freed but by a flush, which
 * frees it all. Under the lock. */
#ifndef AGENT_RUNTIME_SYS_HEAP_H
#define AGENT_RUNTIME_SYS_HEAP_H

#include <stddef.h>
#include <stdint.h>

/* Empties it. */
void heap_open(void);
/* Zeroed. Cannot fail while heap_room() is heeded. */
void *heap_alloc(size_t size);
/* The same for an array that fills as it is needed, whose user accounts for it in heap_touch(). */
void *heap_reserve(size_t size);
void heap_touch(size_t size);

uint64_t heap_room(void);
/* How much of it takes memory. */
uint64_t heap_resident(void);

#endif
