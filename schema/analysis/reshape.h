/* reshape.h - changes to a profile that is about to be shown. Earlier analyses of it become void.
 */
#ifndef SCHEMA_ANALYSIS_RESHAPE_H
#define SCHEMA_ANALYSIS_RESHAPE_H

#include "schema/profile/profile.h"

/* Makes each inlined call a call of a function named "NAME (inlined)". Call paths are dropped,
 * since they do not record where in a function a call was made. */
void reshape_expand_inlines(struct profile *p);

/* Keeps only the stacks that hold a function marked in `focus` and none marked in `ignore`; either
 * may be NULL. Lines and instructions are dropped. Returns whether the result is an estimate. */
bool reshape_filter_stacks(struct profile *p, const bool *focus, const bool *ignore);

#endif
