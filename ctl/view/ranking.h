/* ranking.h - functions or groups as the sorted rows of a table of costs. */
#ifndef CTL_VIEW_RANKING_H
#define CTL_VIEW_RANKING_H

#include "ctl/view/view.h"
#include "schema/analysis/group.h"

enum sort_key { SORT_SELF, SORT_INCLUSIVE, SORT_CALLS, SORT_PER_CALL, SORT_NAME };

struct ranking_rule {
    enum sort_key key;    /* costs are those of the view's leading event */
    const char *search;   /* or NULL */
    const bool *unlisted; /* by function; or NULL */
    double threshold; /* the least share: of self cost under SORT_SELF, else of inclusive cost */
    int64_t limit;    /* 0 for none */
};

struct ranked {
    const char *name;
    uint32_t number; /* of the function or group */
    int64_t calls;
    const int64_t *self, *inclusive;
    double value; /* what it is sorted by */
};

struct ranking {
    VECTOR(struct ranked) rows;
    const struct grouping *grouping; /* NULL for functions */
    size_t left_out;                 /* by the threshold and the limit */
    double left_out_share;           /* their self cost */
};

struct ranking ranking_of_functions(const struct view *v, const struct ranking_rule *rule);
struct ranking ranking_of_groups(const struct view *v, const struct grouping *g,
                                 const struct ranking_rule *rule);
void ranking_free(struct ranking *r);

/* The table: costs, shares, calls, cost per call and the names, under `title`. */
void ranking_fill(struct grid *g, const struct view *v, const struct ranking *r, const char *title);
void ranking_print(FILE *out, const struct view *v, const struct ranking *r, const char *title);

#endif
