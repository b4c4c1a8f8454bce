/* diff_paths.h - the few call paths that account for the difference between two profiles. */
#ifndef SCHEMA_ANALYSIS_DIFF_PATHS_H
#define SCHEMA_ANALYSIS_DIFF_PATHS_H

#include "schema/analysis/diff.h"
#include "schema/analysis/metric.h"

struct diff_path {
    VECTOR(uint32_t) rows; /* of diff.functions, the outermost first */
    /* What is spent on the path and under it, except on the longer paths that are listed too. So
     * the changes add up, and none is told twice. */
    double costs[DIFF_SIDES];
};

struct diff_paths {
    VECTOR(struct diff_path) paths; /* the largest change first */
    bool estimated;                 /* a profile has no call paths, or not all of them */
};

struct diff_paths_query {
    const struct metric *metrics[DIFF_SIDES]; /* of a rate, its misses are compared */
    double divisors[DIFF_SIDES];
    const bool *within; /* by row: only what is spent in or under these. NULL for all */
};

/* The longest paths that each hold a twentieth of all the change, up or down. */
struct diff_paths diff_paths_new(const struct diff *d, const struct diff_paths_query *query);
void diff_paths_free(struct diff_paths *paths);

#endif
