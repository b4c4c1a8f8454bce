/* hierarchy.h - the three simulated caches together, with Callgrind's refinements: write-back, a
 * prefetcher, and the use that is made of each line. Freestanding. One thread uses it at a time.
 *
 * A row is the counters of one instruction, indexed by enum event. An access adds its misses to
 * its row. It does not count itself: Ir, Dr and Dw are the caller's. */
#ifndef AGENT_MODEL_HIERARCHY_H
#define AGENT_MODEL_HIERARCHY_H

#include "agent/model/cache.h"

struct hierarchy_options {
    struct cache_geometry caches[CACHE_LEVELS];
    bool write_back, prefetch;
    bool use;           /* goes without the other two */
    bool leaves_misses; /* to the caller, who is told how far each access went */
};

/* How far an access went. Each counts the events of those before it too. */
enum reach { REACH_FIRST_LEVEL, REACH_LAST_LEVEL, REACH_MEMORY, REACH_WRITE_BACK };

struct hierarchy;

size_t hierarchy_bytes(const struct hierarchy_options *options);
/* Lives in hierarchy_bytes() of zeroes, aligned to 8, which must not move. It returns their start.
 * Only the sets that are used get touched. */
struct hierarchy *hierarchy_init(const struct hierarchy_options *options, void *zeroed_memory);

/* With `use`, a row is kept until its line leaves the cache or until the next flush, and is charged
 * then. So it must stay where it is. A size is at least 1. */
enum reach hierarchy_read(struct hierarchy *h, uint64_t address, unsigned size, int64_t *row);
enum reach hierarchy_write(struct hierarchy *h, uint64_t address, unsigned size, int64_t *row);
/* Fetches `count` consecutive instructions, of `size` bytes in all. If there are several, they must
 * lie in one line of I1. Only the first can then miss, and the row is its. */
enum reach hierarchy_fetch(struct hierarchy *h, uint64_t address, unsigned size, unsigned count,
                           int64_t *row);

/* Without `use`, for a caller that has first levels of its own: an access that missed there, or
 * with write-back any write. To pass the same one on again at once changes nothing. */
enum reach hierarchy_pass_on(struct hierarchy *h, uint64_t address, unsigned size, bool write);
/* With `use`: more accesses to the line at `address`, which its first-level set has used last. */
void hierarchy_note_use(struct hierarchy *h, enum cache_level level, uint64_t address,
                        uint32_t touched, uint64_t accesses);
/* Charges the use so far of the lines that are still there, and lets go of every row. The lines
 * stay, so later accesses hit and miss as they would have, but no line is charged twice. */
void hierarchy_flush(struct hierarchy *h);

#endif
