/* fold.h - a profile of an interpreter, in terms of the language's own functions. */
#ifndef SCHEMA_ANALYSIS_FOLD_H
#define SCHEMA_ANALYSIS_FOLD_H

#include "schema/profile/profile.h"

/* Whether a function is written in Python, JavaScript or Java. */
bool fold_keeps(const struct profile *p, uint32_t function);
/* Whether any is, and the profile has call paths. Calls alone do not tell whose a native cost is: a
 * runtime enters every function through the same few of its own. */
bool fold_applies(const struct profile *p);

/* The same profile, with the cost of each native function given to the nearest of its callers that
 * is a language's own. Native code that has no such caller, as a collector's threads have none,
 * stays as it is. Totals and the numbers of functions do not change. A part that is folded has no
 * lines or instructions. *estimated is set if call paths were cut. The result borrows p, which
 * must not change, and is released by fold_free() alone. */
struct profile *fold_native(const struct profile *p, bool *estimated);
/* Accepts NULL. */
void fold_free(struct profile *folded);

#endif
