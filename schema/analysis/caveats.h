/* caveats.h - what a reader must be told about a profile, in whole sentences of untrusted text. */
#ifndef SCHEMA_ANALYSIS_CAVEATS_H
#define SCHEMA_ANALYSIS_CAVEATS_H

#include "common/json.h"
#include "schema/analysis/metric.h"

/* The caller frees each, and the list. */
typedef VECTOR(char *) sentences;

/* "Incomplete: ...", with the reasons; NULL if the profile is complete. The caller frees it. */
char *caveats_incomplete(const struct profile *p);
/* That first. Then all else that bears on the counts, whatever is shown of them: sampling with its
 * margin of error, recovery, cut paths, and the profile's own remarks. */
sentences caveats_of_counts(const struct profile *p);

/* The caveats of a table of functions, in two parts. Those above it change what its reader should
 * believe; the gravest is first. Those below it say how to learn more. */
sentences caveats_above(const struct analysis *a, const struct metric *m);
sentences caveats_below(const struct analysis *a, const struct metric *m);

/* For a source file that is not the one that was profiled. The caller frees it. */
char *caveats_changed_source(const char *path);

/* These free the list. */
void sentences_add_json(cJSON *array, sentences list);
void sentences_free(sentences list);

#endif
