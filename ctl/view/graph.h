/* graph.h - gprof's view: a function between its callers and its callees. */
#ifndef CTL_VIEW_GRAPH_H
#define CTL_VIEW_GRAPH_H

#include "ctl/view/view.h"

enum graph_side { GRAPH_CALLERS = 1 << 0, GRAPH_CALLEES = 1 << 1 };

void graph_print_legend(FILE *out, const struct view *v, unsigned sides);
void graph_add_columns(struct grid *g, const struct view *v);
/* Adds the rows of one function. Calls that cost less than `threshold` of it are only counted. */
void graph_add_entry(struct grid *g, const struct view *v, uint32_t function, unsigned sides,
                     double threshold);
/* Adds the function of each row of an entry with both sides and no threshold. */
typedef VECTOR(uint32_t) function_list;
void graph_list_rows(function_list *rows, const struct view *v, uint32_t function);
/* Adds "callers" and "callees" to a function's object. */
void graph_json(cJSON *object, const struct view *v, uint32_t function, unsigned sides);

#endif
