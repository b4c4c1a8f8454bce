/* metric.h - what a column can show: a counted event, or one derived from them. */
#ifndef SCHEMA_ANALYSIS_METRIC_H
#define SCHEMA_ANALYSIS_METRIC_H

#include "schema/analysis/analysis.h"

enum { METRIC_MAX_TERMS = 12, METRICS_MAX = PROFILE_MAX_EVENTS + 8 };

struct metric_sum {
    uint8_t count;
    struct metric_term {
        uint8_t column, weight;
    } terms[METRIC_MAX_TERMS];
};

struct metric {
    const char *name, *description;
    struct metric_sum sum, divisor; /* only a rate has a divisor */
};

/* The profile's events in their own order, then those of L1m, LLm, Bm, CEst (KCachegrind's cycle
 * estimate), I1rate, D1rate, LLrate and Brate that they allow. */
struct metrics {
    struct metric items[METRICS_MAX];
    uint32_t count;
};

void metrics_init(struct metrics *metrics, const struct profile *p);
/* Letter case matters only where it tells two apart. The error lists those that exist. */
int metrics_find(const struct metrics *metrics, const char *name, const struct metric **out,
                 struct error *err);

static inline bool metric_is_rate(const struct metric *m)
{
    return m->divisor.count > 0;
}

/* Whether its counts are times, which its description says by starting like this. */
#define METRIC_TIME_UNIT "nanoseconds of "
bool metric_is_time(const struct metric *m);

/* The exact count; of a rate, that of its misses. */
int64_t metric_count(const struct metric *m, const int64_t *cost);
/* The count, or the rate from 0 to 1. */
double metric_value(const struct metric *m, const int64_t *cost);

/* The cost's share of the total, from 0 to 1; of a rate, the share of its misses. Where costs are
 * differences, it is a share of all the change, up or down, and has the cost's sign. */
double metric_share(const struct metric *m, const struct analysis *a, const int64_t *cost);

/* The numbers of the present functions, the costliest first, ties by name. The caller frees them.
 */
enum function_order { ORDER_SELF, ORDER_INCLUSIVE };
uint32_t *metric_rank_functions(const struct metric *m, const struct analysis *a,
                                enum function_order order, size_t *count);

#endif
