#include "agent/runtime/count/index.h"

#include "agent/runtime/sys/kernel.h"

/* Each table is followed by room for a search to run on, and then by the next, twice as large. */
enum { FIRST_BYTES = PAGE_BYTES, RUN_ON_BYTES = PAGE_BYTES };

void index_open(struct thread_area *area)
{
    area->index = process.layout.index;
    area->index_mask = FIRST_BYTES - INDEX_ENTRY_BYTES;
    area->index_count = 0;
}

static struct index_entry *find(const struct thread_area *area, uint32_t owner, uint64_t key)
{
    uint64_t hash = owner;
    __asm__("crc32 %1, %0" : "+r"(hash) : "r"(key));
    struct index_entry *entry = in_area(area, area->index + (hash & area->index_mask));
    while (entry->value && (entry->key != key || entry->owner != owner))
        entry++;
    return entry;
}

uint32_t index_get(const struct thread_area *area, uint32_t owner, uint64_t key)
{
    return find(area, owner, key)->value;
}

static uint32_t table_bytes(const struct thread_area *area)
{
    return area->index_mask + INDEX_ENTRY_BYTES + RUN_ON_BYTES;
}

/* The last entry stays empty. */
static void put(struct thread_area *area, struct index_entry wanted)
{
    struct index_entry *entry = find(area, wanted.owner, wanted.key);
    if (offset_in_area(area, entry + 1) == area->index + table_bytes(area))
        return;
    area->index_count += !entry->value;
    *entry = wanted;
}

static bool grow(struct thread_area *area)
{
    struct index_entry *old = in_area(area, area->index);
    uint32_t old_bytes = table_bytes(area);
    if (area->index + 3ul * old_bytes > process.layout.index + process.layout.max_index_bytes)
        return false;
    area->index += old_bytes;
    area->index_mask = 2 * area->index_mask + INDEX_ENTRY_BYTES;
    area->index_count = 0;
    for (uint32_t i = 0; i < old_bytes / sizeof *old; i++)
        if (old[i].value)
            put(area, old[i]);
    pages_empty(old, old_bytes);
    return true;
}

void index_put(struct thread_area *area, uint32_t owner, uint64_t key, uint32_t value)
{
    if (area->index_count * 2ul * INDEX_ENTRY_BYTES > area->index_mask && !grow(area))
        area->tree_is_low = true;
    else
        put(area, (struct index_entry){ key, owner, value });
}
