/* columns.h - counts in columns, spaced as Valgrind's scripts space them. A table is measured row
 * by row, and then printed. */
#ifndef CTL_COMPAT_COLUMNS_H
#define CTL_COMPAT_COLUMNS_H

#include "schema/profile/profile.h"

struct event_list {
    uint32_t count;
    uint8_t events[PROFILE_MAX_EVENTS];
};

/* What stays the same for all tables of a report. */
struct column_style {
    const struct profile *p;
    const int64_t *totals;
    struct event_list shown;
    bool percents;
    bool modern;     /* as cg_annotate prints from Valgrind 3.21 on */
    bool short_rows; /* zeroes at the end of a row were never recorded, and are shown as dots */
};

struct columns {
    const struct column_style *style;
    struct cell_widths {
        int count, share, running_share;
    } widths[PROFILE_MAX_EVENTS];
};

/* `running` is the sum of the rows so far, or NULL. */
void columns_measure(struct columns *c, const int64_t *cost, const int64_t *running);
void columns_print_names(const struct columns *c);
/* A cost of NULL is a row of dots. Every cell is followed by a space. */
void columns_print(const struct columns *c, const int64_t *cost, const int64_t *running);

/* A line of dashes. */
void print_rule(void);
/* Prints before, then untrusted text, then after. */
void print_text(const char *before, const char *text, const char *after);
void print_event_names(const char *label, const struct profile *p, const struct event_list *list);

#endif
