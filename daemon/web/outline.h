/* outline.h - a call tree as a flame graph shows it: rooted anywhere, and either way up.
 *
 * The result is a table of profile_path -> profile_inclusive whose row 0 is the root, and in which
 * parents come before their children. The caller frees it. */
#ifndef DAEMON_WEB_OUTLINE_H
#define DAEMON_WEB_OUTLINE_H

#include "schema/analysis/metric.h"
#include "schema/analysis/tree.h"

/* The paths under every outermost activation of `root`, merged; ANALYSIS_ANY gives the whole tree.
 * A row with no more than `least_share` of the root's cost gets no children. */
struct table outline_down(const struct tree *t, uint32_t root, const struct metric *m,
                          double least_share);
/* The same for the paths that lead to `root`, from it upwards. With ANALYSIS_ANY, the root's
 * children are the functions by self cost. */
struct table outline_up(const struct tree *t, uint32_t root, const struct metric *m,
                        double least_share);

/* Numbers the `limit` heaviest rows of a table with profile_path keys, from 0 and in the order of
 * the table. The others, and those whose parent is left out, get TABLE_NONE. The caller frees it.
 */
uint32_t *outline_keep(const struct table *outline, const double *weights, uint32_t limit);

#endif
