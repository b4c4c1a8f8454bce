#include "agent/runtime/sys/heap.h"

#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/process.h"

static KEPT struct {
    uint64_t used, resident;
} heap;

void heap_open(void)
{
    if (heap.used)
        pages_empty(in_arena(process.layout.heap), process.layout.code - process.layout.heap);
    heap.used = 0;
    heap.resident = 0;
}

void *heap_reserve(size_t size)
{
    void *memory = in_arena(process.layout.heap + heap.used);
    heap.used += (size + 7) & -8ull;
    return memory;
}

void heap_touch(size_t size)
{
    heap.resident += size;
}

void *heap_alloc(size_t size)
{
    heap_touch(size);
    return heap_reserve(size);
}

uint64_t heap_room(void)
{
    return process.layout.code - process.layout.heap - heap.used;
}

uint64_t heap_resident(void)
{
    return heap.resident;
}
