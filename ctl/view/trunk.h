/* trunk.h - the way that most of the cost takes through the calls, by a view's leading event. */
#ifndef CTL_VIEW_TRUNK_H
#define CTL_VIEW_TRUNK_H

#include "ctl/view/view.h"

/* By function: it only hands its cost on to one callee, before the cost has divided. The caller
 * frees it. */
bool *trunk_find_relays(const struct view *v);

/* The hottest call path leads from each call to its costliest callee, until the function's own code
 * costs more than that. These give nothing for a profile without calls. */
void trunk_print_path(FILE *out, const struct view *v);
void trunk_add_path(cJSON *root, const struct view *v);

#endif
