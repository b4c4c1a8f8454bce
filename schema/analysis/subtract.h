/* subtract.h - takes costs out of a profile, as if they had never been spent. */
#ifndef SCHEMA_ANALYSIS_SUBTRACT_H
#define SCHEMA_ANALYSIS_SUBTRACT_H

#include "schema/profile/profile.h"

/* A function marked in `own` loses its self cost, and keeps what it calls. One marked in `whole`
 * goes, with all that is spent under it. Either may be NULL. Lines stay: where a function loses
 * part of its cost, its lines lose it in proportion. Earlier analyses become void.
 *
 * Returns whether the result is an estimate, for want of call paths. The totals and self costs
 * after `own` alone are exact even then. */
bool subtract_functions(struct profile *p, const bool *own, const bool *whole);

#endif
