/* levels.h - events that say how much there is at a moment, and so are never added up over time.
 *
 * A sum has the LiveBytes of the profile that ended last, and the PeakBytes of the one with the
 * highest. Each is taken whole, so that lines, calls and paths still agree. Ties are broken by the
 * costs themselves, so a sum is the same in any order and grouping. */
#ifndef SCHEMA_PROFILE_LEVELS_H
#define SCHEMA_PROFILE_LEVELS_H

#include "schema/profile/profile.h"

/* EVENTS_HEAP, EVENTS_LOCKS, EVENTS_SHARING, or 0. */
uint32_t watched_set_of(const char *event);
bool event_is_level(const char *name);

/* Before `from` is added to `into`, whose events it has. Zeroes the levels of `into` that are to
 * give way, and returns the set of the columns of `into` to which nothing must be added. */
uint64_t levels_prepare_sum(struct profile *into, const struct profile *from);

#endif
