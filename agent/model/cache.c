/* cache.c - a set is a list in order of use, whose unused ways are all at its end. */
#include "agent/model/cache.h"

size_t cache_bytes(const struct cache_geometry *geometry)
{
    return (size_t)(geometry->size / geometry->line_size) * sizeof(uint64_t);
}

void cache_init(struct cache *cache, const struct cache_geometry *geometry, void *zeroed_memory)
{
    cache->tags = zeroed_memory;
    cache->set_mask = cache_sets(geometry) - 1;
    cache->ways = geometry->ways;
    cache->line_bits = (unsigned)__builtin_ctz(geometry->line_size);
}

/* One pass both searches and reorders: each tag moves down a way until the line's old place, or a
 * free way, takes up the slack. If neither comes, the oldest falls off the end. */
static inline bool line_misses(const struct cache *cache, uint64_t line)
{
    uint64_t *way = cache->tags + (line & cache->set_mask) * cache->ways;
    const uint64_t *end = way + cache->ways;
    uint64_t wanted = line + 1, moving = wanted;
    do {
        uint64_t displaced = *way;
        *way = moving;
        if (displaced == wanted)
            return false;
        moving = displaced;
    } while (moving && ++way < end);
    return true;
}

bool cache_misses(struct cache *cache, uint64_t address, unsigned size)
{
    uint64_t line = address >> cache->line_bits, last = (address + size - 1) >> cache->line_bits;
    bool missed = line_misses(cache, line);
    while (line < last)
        missed |= line_misses(cache, ++line);
    return missed;
}
