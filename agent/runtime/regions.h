/* regions.h - the executable memory that the runtime knows of. It learns of a region from the agent
 * when code there first runs, and forgets it, with its translations, when the mapping changes. */
#ifndef RUNTIME_REGIONS_H
#define RUNTIME_REGIONS_H

#include "agent/runtime/thread.h"

struct region {
    uint64_t start, end, bias;
    const struct arena_extent *extents;
    uint32_t extent_count, object;
    /* Stable code changes only by a system call, and is withdrawn a region at a time; so code may
     * be read ahead, and linked to, only from its own region. Unstable code is checked each time it
     * is entered, and withdrawn a block at a time. */
    bool unstable;
    _Atomic bool withdrawn;
};

void regions_open(void);

/* These need the lock. */
struct region *regions_find(uint64_t app_pc);
/* Whether it is a section of stubs that count as part of their callers. Accepts NULL. */
bool extent_is_skipped(const struct arena_extent *extent);
/* The function, or section of stubs, that holds app_pc; or NULL. */
const struct arena_extent *region_extent(const struct region *region, uint64_t app_pc);

static inline bool region_holds(const struct region *region, uint64_t app_pc)
{
    return app_pc >= region->start && app_pc < region->end;
}

static inline arena_place region_place(const struct region *region, uint64_t app_pc)
{
    return (uint64_t)region->object << PLACE_OBJECT_SHIFT |
           ((app_pc - region->bias) & PLACE_ADDRESS_MASK);
}

/* Takes the lock, and returns the region with the lock still held. If it is new the agent is asked,
 * so the thread must be at a safe point. Returns NULL, and holds nothing, if there is no code at
 * app_pc (t->area->region then says what is there) or the process is leaving. */
struct region *regions_lock_at(struct thread *t, uint64_t app_pc);

/* These take the lock themselves. */
void regions_forget(uint64_t start, uint64_t size);
/* How far the known region at `start` reaches, for calls that give no size. */
uint64_t regions_size_from(uint64_t start);
/* Withdraws code that was translated before a breakpoint was set in it. */
void regions_notice_breakpoints(void);

#endif
