/* keeper.h - the store's housekeeping: the spool, the roster, and retention.
 *
 * A profile's age counts from its end or from when it was stored, whichever is later. As periodic
 * dumps age they are summed by hour and then by day, and at last every profile is deleted; a store
 * over its size takes the same steps early, oldest first. Only dumps of one command that no filter
 * could tell apart are summed. What is pinned, or has yet to reach the hub, is never touched. */
#ifndef DAEMON_ARCHIVE_KEEPER_H
#define DAEMON_ARCHIVE_KEEPER_H

#include "daemon/archive/archive.h"

struct keeper {
    struct archive *archive;
    struct error last_setup, last_retention, last_tidying;
};

/* A worker's chore, on a struct keeper. Once the store is set up, it starts the surveyor, which
 * archive_free() stops. */
int64_t keeper_turn(void *keeper);
/* Applies the configured retention as if it were now_ns. */
int retention_apply(struct archive *a, int64_t now_ns, struct error *err);

#endif
