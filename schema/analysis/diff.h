/* diff.h - two profiles side by side, across a rebuild. A function is summed with its clones, and
 * matched by its stable name, then as far as possible by object and file. */
#ifndef SCHEMA_ANALYSIS_DIFF_H
#define SCHEMA_ANALYSIS_DIFF_H

#include "schema/analysis/analysis.h"

enum { DIFF_OLD, DIFF_NEW, DIFF_SIDES };

/* Costs are in the columns of their own profile, and zero on a side that lacks the function. */
struct diff_side {
    uint32_t function; /* the costliest of its clones, or ANALYSIS_ANY if it is missing */
    int64_t calls;
    int64_t *self, *inclusive;
};

struct diff_function {
    char *name;
    struct diff_side sides[DIFF_SIDES];
};

struct diff {
    const struct analysis *sides[DIFF_SIDES]; /* borrowed */
    VECTOR(struct diff_function) functions;   /* in no particular order */
    uint32_t *row_of[DIFF_SIDES];             /* each present function's row in `functions` */
    VECTOR(char *) warnings; /* engine, processor, locale, caches or libraries differ */
};

struct diff *diff_new(const struct analysis *older, const struct analysis *newer);
void diff_free(struct diff *d);

/* A line of a function. Those in its own file are matched by their distance from its first line, so
 * an edit above the function moves nothing. */
struct diff_line {
    uint32_t row; /* of diff.functions */
    struct diff_line_side {
        bool present;
        uint32_t file, line;
        int64_t *self, *inclusive; /* inclusive adds the calls made from the line */
    } sides[DIFF_SIDES];
};

struct diff_lines {
    VECTOR(struct diff_line) lines;
    struct table storage;
};

/* Of one row of d->functions, or of ANALYSIS_ANY. */
struct diff_lines diff_lines_new(const struct diff *d, uint32_t row);
void diff_lines_free(struct diff_lines *lines);

#endif
