/* skipped.h - the profiles that cannot reach the hub while others can. They must not hold up the
 * rest, so each is set aside, and tried again now and then. The list is kept in memory only: a new
 * daemon tries them all, and so makes it anew. It has no lock. */
#ifndef DAEMON_FLEET_SKIPPED_H
#define DAEMON_FLEET_SKIPPED_H

#include "common/json.h"
#include "common/table.h"
#include "daemon/base/caller.h"

/* Below, a `row` is one of the store's. */
void skipped_init(struct table *skipped);
void skipped_add(struct table *skipped, const cJSON *row, const char *reason);
/* Whether it is to be left out for now. */
bool skipped_holds(struct table *skipped, const cJSON *row);
/* Forgets those that are not among `rows`. */
void skipped_keep(struct table *skipped, const cJSON *rows);
/* [{"id", "size", "reason"}] for the first few that the caller may see. The caller owns it. */
cJSON *skipped_list(const struct table *skipped, const struct caller *caller);

#endif
