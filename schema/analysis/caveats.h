/* caveats.h - what a reader must be told about a profile, in whole sentences of untrusted text. */
#ifndef SCHEMA_ANALYSIS_CAVEATS_H
#define SCHEMA_ANALYSIS_CAVEATS_H

#include "schema/analysis/metric.h"

/* The caller frees each, and the list. */
typedef VECTOR(char *) sentences;

/* "Incomplete: ...", with the reasons; NULL if the profile is complete. The caller frees it. */
char *caveats_incomplete(const struct profile *p);
/* That first. Then sampling with its margin of error, recovery, cut paths, and the profile's own
 * remarks. */
sentences caveats_of_counts(const struct profile *p);
/* Adds one if most of the time was not spent in counted code. */
void caveats_add_time(sentences *warnings, const struct profile *p);
/* The costly objects that lack symbols or lines, and how to get them. */
sentences caveats_of_names(const struct analysis *a, const struct metric *m);

#endif
