/* tally.h - the arithmetic of a trend. It is inline because it runs once for each profile. */
#ifndef DAEMON_STORE_TALLY_H
#define DAEMON_STORE_TALLY_H

#include <math.h>
#include <sys/param.h>

#include "daemon/store/store.h"

static inline struct moments moments_of(int64_t amount, int64_t divisor)
{
    if (divisor <= 0)
        return (struct moments){ 0 };
    double x = (double)amount / (double)divisor;
    return (struct moments){ 1, x, x * x, x, x };
}

static inline void moments_add(struct moments *sum, const struct moments *m)
{
    if (m->count == 0)
        return;
    sum->least = sum->count ? MIN(sum->least, m->least) : m->least;
    sum->most = sum->count ? MAX(sum->most, m->most) : m->most;
    sum->count += m->count;
    sum->sum += m->sum;
    sum->squares += m->squares;
}

/* The sample's standard deviation. */
static inline double moments_deviation(const struct moments *m)
{
    return m->least < m->most
               ? sqrt(fmax(0, m->squares - m->sum * m->sum / m->count) / (m->count - 1))
               : 0;
}

/* What one profile adds to a trend. */
static inline struct store_tally store_tally_of(const struct store_cost *cost, int64_t total,
                                                int64_t end_ns)
{
    return (struct store_tally){
        .profiles = 1,
        .first_ns = end_ns,
        .last_ns = end_ns,
        .calls = cost->calls,
        .self = cost->self,
        .inclusive = cost->inclusive,
        .total = total,
        .per_call = moments_of(cost->inclusive, cost->calls),
        .share = moments_of(cost->inclusive, total),
    };
}

/* Adds the figures of part, which is not empty. The group and kind of sum stay as they are. */
static inline void store_tally_add(struct store_tally *sum, const struct store_tally *part)
{
    sum->first_ns = sum->profiles ? MIN(sum->first_ns, part->first_ns) : part->first_ns;
    sum->last_ns = MAX(sum->last_ns, part->last_ns);
    sum->profiles += part->profiles;
    cost_add(&sum->calls, &part->calls, 1);
    cost_add(&sum->self, &part->self, 1);
    cost_add(&sum->inclusive, &part->inclusive, 1);
    cost_add(&sum->total, &part->total, 1);
    moments_add(&sum->per_call, &part->per_call);
    moments_add(&sum->share, &part->share);
}

/* Adds one unit, whose figures are `cost`. */
static inline void store_spread_add(struct store_spread *sum, const struct store_cost *cost)
{
    struct moments per_call = moments_of(cost->inclusive, cost->calls);
    cost_add(&sum->calls, &cost->calls, 1);
    cost_add(&sum->self, &cost->self, 1);
    cost_add(&sum->inclusive, &cost->inclusive, 1);
    moments_add(&sum->per_call, &per_call);
}

#endif
