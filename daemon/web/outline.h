/* outline.h - a call tree as a flame graph shows it: rooted anywhere, and either way up.
 *
 * The result is a table of profile_path -> profile_inclusive whose row 0 is the root, and in which
 * parents come before their children. The caller frees it. */
#ifndef DAEMON_WEB_OUTLINE_H
#define DAEMON_WEB_OUTLINE_H

#include "schema/analysis/metric.h"
#include "schema/analysis/tree.h"

/* The metrics by which it is decided what to keep. What is large by any of them stays. */
struct lenses {
    const struct metric *items;
    uint32_t count;
};

/* The largest share that a cost has of `whole`, by any of them. */
double lenses_share(struct lenses lenses, const int64_t *cost, const int64_t *whole);

/* The paths under every outermost activation of `root`, merged; ANALYSIS_ANY gives the whole tree.
 * A row with no more than `least_share` of the root's cost gets no children. */
struct table outline_down(const struct tree *t, uint32_t root, struct lenses lenses,
                          double least_share);
/* The same for the paths that lead to `root`, from it upwards. With ANALYSIS_ANY, the root's
 * children are the functions by self cost. */
struct table outline_up(const struct tree *t, uint32_t root, struct lenses lenses,
                        double least_share);

/* A row's share of the root. */
double outline_share(const struct table *outline, uint32_t row, struct lenses lenses);

/* Numbers the `limit` heaviest rows of a table with profile_path keys, from 0 and in the order of
 * the table. The others, and those whose parent is left out, get TABLE_NONE. The caller frees it.
 */
uint32_t *outline_keep(const struct table *outline, const double *weights, uint32_t limit);

#endif
