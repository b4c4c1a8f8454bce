/* distribution.h - how often each value occurred, to within 1.6%. Distributions add up to the same
 * in any order and grouping. */
#ifndef SCHEMA_PROFILE_DISTRIBUTION_H
#define SCHEMA_PROFILE_DISTRIBUTION_H

#include <stdbool.h>

#include "common/memory.h"
#include "schema/profile/buckets.h"

/* With its sum, a bucket whose values are all alike gives that value exactly. */
struct bucket {
    uint32_t number;
    uint64_t count, sum;
};

/* All zeroes is the empty one. */
struct distribution {
    VECTOR(struct bucket) buckets; /* by number; none is empty */
    uint64_t count, sum, max;
};

void distribution_record(struct distribution *d, uint64_t value);
/* Quickest in the order of their numbers. Leaves `max` to the caller. */
void distribution_add_bucket(struct distribution *d, struct bucket bucket);
void distribution_add(struct distribution *into, const struct distribution *from);
void distribution_free(struct distribution *d);

/* The least value that so many hundredths of all do not exceed; 0 if there are none. */
uint64_t distribution_percentile(const struct distribution *d, unsigned percent);

#define PERCENTILES(X) X("p50", 50) X("p90", 90) X("p99", 99) X("max", 100)
/* Of one of those names, in either letter case; or 0. */
unsigned percentile_named(const char *name);
/* Adds an object with a member for each of them. */
struct cJSON;
void distribution_add_json(struct cJSON *object, const char *key, const struct distribution *d);

/* Part of a histogram: the values from `start` up to `end`. */
struct bar {
    uint64_t start, end, count;
};
typedef VECTOR(struct bar) histogram;
/* At most `most` bars, at least 2, each the same multiple of the last, from the least value to the
 * greatest. The caller frees them. */
histogram distribution_histogram(const struct distribution *d, unsigned most);

#endif
