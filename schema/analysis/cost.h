/* cost.h - arithmetic on costs. Like cost_add(), it wraps around on a damaged file's counts. */
#ifndef SCHEMA_ANALYSIS_COST_H
#define SCHEMA_ANALYSIS_COST_H

#include "schema/profile/profile.h"

static inline void cost_subtract(int64_t *rest, const int64_t *cost, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        rest[i] = (int64_t)((uint64_t)rest[i] - (uint64_t)cost[i]);
}

/* Some writers record freed memory as a negative cost. Such columns have no bounds, so these two
 * leave alone the columns that are set in `unbounded`. */
static inline void cost_at_most(int64_t *cost, const int64_t *bound, uint32_t count,
                                uint64_t unbounded)
{
    for (uint32_t i = 0; i < count; i++)
        if (cost[i] > bound[i] && !(unbounded >> i & 1))
            cost[i] = bound[i];
}

static inline void cost_at_least(int64_t *cost, const int64_t *bound, uint32_t count,
                                 uint64_t unbounded)
{
    for (uint32_t i = 0; i < count; i++)
        if (cost[i] < bound[i] && !(unbounded >> i & 1))
            cost[i] = bound[i];
}

static inline bool cost_is_zero(const int64_t *cost, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (cost[i])
            return false;
    return true;
}

/* Adds calls and their cost to a row of calls, paths or functions. */
static inline void inclusive_add(struct profile_inclusive *sum, int64_t calls, const int64_t *cost,
                                 uint32_t count)
{
    cost_add(&sum->calls, &calls, 1);
    cost_add(sum->cost, cost, count);
}

static inline uint64_t cost_magnitude(int64_t count)
{
    return count < 0 ? -(uint64_t)count : (uint64_t)count;
}

#endif
