/* line_use.h - a cache that knows how each of its lines is used. For hierarchy.c. Freestanding. */
#ifndef AGENT_MODEL_LINE_USE_H
#define AGENT_MODEL_LINE_USE_H

#include "agent/model/cache.h"

/* A line keeps its record while its tag moves among the ways of its set. */
struct line_use {
    uint64_t accesses;
    uint32_t touched;       /* a bit for each 32nd of the line */
    int64_t *loader;        /* the row to charge, or NULL */
    struct line_use *below; /* of a first-level line: the last level's record when it came */
};

struct used_cache {
    struct cache cache;
    uint32_t *owners;         /* beside each tag: which of its set's records is the line's */
    struct line_use *records; /* [set][way] */
    enum event charged;       /* EVENT_AC_COST1 or EVENT_AC_COST2 */
};

/* The memory that records take, besides that of the cache itself. */
size_t line_use_bytes(const struct cache_geometry *geometry);
void line_use_init(struct used_cache *c, const struct cache_geometry *geometry, enum event charged,
                   void *zeroed_memory);
/* Touches a line and returns its record. If it was absent, the line that it replaces is charged,
 * and the record starts afresh for `loader`. */
struct line_use *line_use_touch(struct used_cache *c, uint64_t line, int64_t *loader, bool *missed);
void line_use_flush(struct used_cache *c);

/* The bits of `touched` for the bytes from `first` to `last`, which lie in one line. */
static inline uint32_t line_use_mask(unsigned line_bits, uint64_t first, uint64_t last)
{
    unsigned shift = line_bits - 5;
    return (UINT32_MAX << (first >> shift & 31)) & (UINT32_MAX >> (~(last >> shift) & 31));
}

static inline void line_use_note(struct line_use *use, uint32_t touched, uint64_t accesses)
{
    use->accesses += accesses;
    use->touched |= touched;
}

#endif
