/* report.h - the report on a view, as text or JSON. */
#ifndef CTL_VIEW_REPORT_H
#define CTL_VIEW_REPORT_H

#include "ctl/view/ranking.h"

/* All zeroes asks for the default: the hottest functions by self cost, the hottest call path,
 * and the functions by inclusive cost. */
struct report_layout {
    struct ranking_rule rule;
    bool sorted; /* rule.key was asked for */
    bool all;    /* no default limit */
    bool tree;
    bool grouped;
    enum group_kind group;
};

void report_print(FILE *out, const struct view *v, const struct report_layout *layout);
void report_print_json(FILE *out, const struct view *v, const struct report_layout *layout);

#endif
