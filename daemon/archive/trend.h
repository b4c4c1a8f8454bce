/* trend.h - one function's cost across the history, by label, host, build or time. */
#ifndef DAEMON_ARCHIVE_TREND_H
#define DAEMON_ARCHIVE_TREND_H

#include "daemon/archive/archive.h"

/* The method `profile.trend`. docs/reference/history.md describes its result. */
int trend_compute(struct archive_call *call, struct error *err);

/* What `--by` means. *label is the name in it, which counts for BY_LABEL. */
enum store_grouping trend_grouping(const char *by, const char **label);

/* A cost that moves by a smaller share has not changed. */
#define TREND_LEAST_CHANGE 0.02

/* Between its two halves: gathering the groups, and judging them. */

struct trend {
    char *function; /* its stable name */
    const char *by; /* as it was asked for, or as it was chosen */
    enum store_grouping grouping;
    VECTOR(struct store_tally) groups; /* which own their strings */
};

/* Reorders t->groups, of which there is at least one. */
cJSON *trend_describe(struct trend *t);

#endif
