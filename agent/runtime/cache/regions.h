/* regions.h - the executable memory that the runtime knows of. It learns of a region from the agent
 * when code there first runs, and forgets it before a system call changes the mapping. So a thread
 * that holds the lock can read a known region without a fault, as far as its file goes. */
#ifndef AGENT_RUNTIME_CACHE_REGIONS_H
#define AGENT_RUNTIME_CACHE_REGIONS_H

#include "agent/runtime/sys/process.h"

/* A region that has been forgotten is still good for its object, bias and extents. */
struct region {
    uint64_t start, end, bias;
    const struct arena_extent *extents;
    uint32_t extent_count, object;
    bool generated, named, checked; /* see struct region_reply */
};

/* These need the lock. */

void regions_open(void);
const struct region *regions_find(uint64_t app_pc);
/* How many bytes of known code, up to `most`, can be read from app_pc on. */
uint64_t regions_readable_bytes(uint64_t app_pc, uint64_t most);
/* Forgets a range. Returns it, widened to all the code that could depend on it; empty if none of it
 * was known. */
struct span regions_forget(struct span range);
/* Between these, nothing is learnt of two ranges. */
void regions_begin_change(struct thread_area *area, const struct span ranges[2]);
void regions_end_change(struct thread_area *area);
/* Whether no thread is between them, or is asking the agent about a region. */
bool regions_are_settled(void);

/* These do not. */

/* Takes the lock, and returns the region with the lock still held. If it is new the agent is asked,
 * so the thread must be at a safe point. Returns NULL, and holds nothing, if there is no code at
 * app_pc (area->region then says what is there) or the process is leaving. */
const struct region *regions_lock_at(struct thread_area *area, uint64_t app_pc);

/* The function, fragment or section of stubs that holds app_pc; or NULL. */
const struct arena_extent *region_extent(const struct region *region, uint64_t app_pc);

static inline bool region_holds(const struct region *region, uint64_t app_pc)
{
    return app_pc >= region->start && app_pc < region->end;
}

static inline bool region_is_like(const struct region *region, const struct region *other)
{
    return region->object == other->object && region->bias == other->bias;
}

static inline arena_place region_place(const struct region *region, uint64_t app_pc)
{
    return (uint64_t)region->object << PLACE_OBJECT_SHIFT |
           ((app_pc - region->bias) & PLACE_ADDRESS_MASK);
}

#endif
