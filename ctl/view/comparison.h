/* comparison.h - two views side by side: the rows of `diff`, and its gate. */
#ifndef CTL_VIEW_COMPARISON_H
#define CTL_VIEW_COMPARISON_H

#include "ctl/view/heading.h"
#include "schema/analysis/diff.h"

/* One event, in the columns of each profile. */
struct shared_metric {
    const struct metric *sides[DIFF_SIDES];
};

/* Two values of a metric, after --per. */
struct change {
    double older, newer;
};

struct change_row {
    const struct diff_function *function;
    const struct diff_line *line;  /* NULL in a row for a whole function */
    struct change self, inclusive; /* of the leading event */
};

/* One limit of --fail-above. */
struct gate_limit {
    char *event; /* NULL stands for the leading one */
    double growth;
};
typedef VECTOR(struct gate_limit) gate_limits;

/* A limit, applied to one subject. */
struct gate_check {
    uint32_t subject;
    const char *event; /* the metric's name, or that of a percentile of it */
    double limit;
    struct shared_metric metric;
    struct change change;
    bool exceeded;
};

struct comparison {
    struct view views[DIFF_SIDES];
    const char *arguments[DIFF_SIDES];
    struct diff *diff;
    VECTOR(struct shared_metric) metrics; /* the leading one first */
    /* The rows of diff->functions that --function names; or only ANALYSIS_ANY, for the totals. */
    VECTOR(uint32_t) subjects;
    const word_list *without;
    bool inclusive; /* rows are sorted by, and the subjects are judged by, inclusive cost */
    bool by_line;
    struct diff_lines lines;
    VECTOR(struct change_row) rows; /* the largest change first */
    size_t left_out;
    VECTOR(struct gate_check) checks;
};

int comparison_share_metric(const struct comparison *c, const char *name, struct shared_metric *out,
                            struct error *err);
struct change comparison_change(const struct comparison *c, struct shared_metric m,
                                const int64_t *older, const int64_t *newer);
/* The cost of a subject. */
struct change comparison_overall(const struct comparison *c, uint32_t subject,
                                 struct shared_metric m);
/* As a share of the old value; infinite if that was zero. */
double change_growth(struct change change);
/* Every warning about either profile or their difference. */
sentences comparison_warnings(const struct comparison *c);

/* Adds "2%" or "Ir=2%,D1mr=10%" to gate_limits. */
flag_parser gate_parse;
/* Fails where the profiles can prove nothing. Otherwise fills in the checks, and returns whether a
 * limit is exceeded. */
int gate_judge(struct comparison *c, const gate_limits *limits, struct error *err);

void comparison_print(FILE *out, const struct comparison *c, bool markdown);
void comparison_print_json(FILE *out, const struct comparison *c);

#endif
