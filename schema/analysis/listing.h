/* listing.h - costs by line or by instruction, with the calls and jumps made from each. */
#ifndef SCHEMA_ANALYSIS_LISTING_H
#define SCHEMA_ANALYSIS_LISTING_H

#include "schema/analysis/analysis.h"

enum listing_detail {
    LISTING_LINES,          /* positions keep file and line, and are sorted by them */
    LISTING_FUNCTION_LINES, /* file, function and line */
    LISTING_INSTRUCTIONS,   /* address, then file and line; they keep the function too */
};

/* Rows as in a profile_part, but summed and sorted. Read them by number; do not search them. */
struct listing {
    struct table self;  /* profile_position -> cost; has a row for every call's and jump's start */
    struct table calls; /* profile_call -> profile_inclusive, bounded like an arc */
    struct table jumps; /* profile_jump -> profile_jump_counts */
};

/* The positions that are in this function and this file; either may be ANALYSIS_ANY. */
struct listing *listing_new(const struct analysis *a, uint32_t function, uint32_t file,
                            enum listing_detail detail);
void listing_free(struct listing *l);

/* The rows of l->calls or l->jumps that start at row `row` of l->self. */
struct row_range {
    uint32_t first, end;
};
struct row_range listing_calls_from(const struct listing *l, uint32_t row);
struct row_range listing_jumps_from(const struct listing *l, uint32_t row);

#endif
