/* costs.h - the costs of a profile's functions, by the names that last from build to build. */
#ifndef DAEMON_STORE_COSTS_H
#define DAEMON_STORE_COSTS_H

#include "daemon/store/store.h"
#include "schema/analysis/analysis.h"

/* One cost for each stable name, in order of name, or only for `wanted` if that is not NULL. A
 * clone's calls and cost are added to the function's, except where one calls the other. */
cost_list costs_by_name(const struct analysis *a, uint32_t event, const char *wanted);
void costs_free(cost_list *costs);

#endif
