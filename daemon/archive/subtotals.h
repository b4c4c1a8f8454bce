/* subtotals.h - sums that are kept beside the profiles, so that a selector adds up dozens of bodies
 * and not thousands. They are made in the background, for each shard by its own hub.
 *
 * Time is halved into spans until each holds few enough profiles to survey at once. A span's
 * profiles are divided by service, then by each trait or label that has few values, and then by
 * halving time again:
 *
 *                            span
 *                 service=cache    service=web
 *           version=1    version=2
 *                      early     late        host=a  host=b     <- aside, for busy hosts
 *                     /  \       /  \
 *
 * Each node is a cell. A cell gets a subtotal once it would take a dozen pieces to add it up, and
 * its profiles have stopped arriving. A subtotal that no cell uses is dropped. All this decides
 * only how quick a sum is: selection.h says why it is exact regardless.
 *
 * A subtotal is made by profile_fold(), and folded again. That must give the same whatever the
 * grouping, and a release that changes its results needs a migration that deletes the subtotals. */
#ifndef DAEMON_ARCHIVE_SUBTOTALS_H
#define DAEMON_ARCHIVE_SUBTOTALS_H

#include "daemon/archive/archive.h"

struct subtotals *subtotals_new(struct archive *a);
/* Accepts NULL. */
void subtotals_free(struct subtotals *t);

/* A worker's chore, on a struct subtotals. */
int64_t subtotals_turn(void *subtotals);
/* Does all that there is to do, as if it were now_ns. */
int subtotals_settle(struct archive *a, int64_t now_ns, struct error *err);

#endif
