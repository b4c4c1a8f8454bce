/* block.h - the costs of many profiles, arranged by function, so that a trend reads one row for all
 * of them. The profiles of a block are of one series: they ended on the same day, and differ in
 * nothing that a filter can ask for but host and time.
 *
 *     members       | end_ns, total, host | end_ns, total, host | ...
 *     hosts         "web-1\0web-2\0...", which `host` numbers
 *     for each function:
 *         costs     | members skipped, calls, self, inclusive - self | ...     as varints
 *         sum       the figures of a store_tally of them all
 *
 * The sum answers by label, service, build or day. The costs answer by host or hour, and where a
 * filter cuts through the block. A change to this layout needs a migration that empties `blocks`.
 */
#ifndef DAEMON_STORE_BLOCK_H
#define DAEMON_STORE_BLOCK_H

#include "common/table.h"
#include "daemon/store/store.h"

#define BLOCK_SUM(tally) (&(tally)->profiles)
#define BLOCK_SUM_BYTES (sizeof(struct store_tally) - offsetof(struct store_tally, profiles))

struct block_member {
    int64_t end_ns, total, host;
};

struct block_column {
    struct buffer costs;
    struct store_tally sum;
    size_t members_passed;
};

/* A block while it is made. */
struct block {
    VECTOR(struct block_member) members;
    struct buffer hosts;
    struct table columns; /* from minor_key() to struct block_column */
};

void block_init(struct block *b);
void block_free(struct block *b);
void block_add_member(struct block *b, const char *host, int64_t end_ns, int64_t total);
/* Adds a cost of the latest member. */
void block_add_cost(struct block *b, uint64_t key, const struct store_cost *cost);

/* One function's part of a stored block. It borrows its bytes. */
struct block_slice {
    struct store_tally series; /* with no figures, and the group of the whole block */
    struct buffer members, hosts, costs;
};

/* Gives the trend the tallies of those members that are in the filter's host and times. */
void block_tally(const struct block_slice *slice, const struct filter *filter,
                 const struct store_trend *trend);

#endif
