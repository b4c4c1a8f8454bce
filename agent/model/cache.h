/* cache.h - one simulated cache: set-associative, true LRU, on virtual addresses. Reads and writes
 * behave alike. Freestanding. */
#ifndef AGENT_MODEL_CACHE_H
#define AGENT_MODEL_CACHE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "schema/profile/events.h"

struct cache {
    /* [set][way], most recently used first: the line's number plus one, or 0 where there is none */
    uint64_t *tags;
    uint64_t set_mask;
    unsigned ways, line_bits;
};

static inline uint64_t cache_sets(const struct cache_geometry *geometry)
{
    return geometry->size / geometry->line_size / geometry->ways;
}

/* The geometry must be valid: its line size and its number of sets are powers of two. */
size_t cache_bytes(const struct cache_geometry *geometry);
/* Borrows cache_bytes() of zeroes, aligned to 8. Only the sets that are used get touched, and
 * zeroing the memory again empties the cache. */
void cache_init(struct cache *cache, const struct cache_geometry *geometry, void *zeroed_memory);
/* Touches every line of an access of at least one byte, lowest first. True if any was absent. */
bool cache_misses(struct cache *cache, uint64_t address, unsigned size);

#endif
