/* findings.h - what a report opens with when it leads with an event of --heap, --locks or
 * --sharing: the paths that allocated, the locks, or the cache lines. */
#ifndef CTL_VIEW_FINDINGS_H
#define CTL_VIEW_FINDINGS_H

#include "ctl/view/view.h"

/* At most `limit` of them; 0 stands for all. Prints nothing for any other event. */
void findings_print(FILE *out, const struct view *v, size_t limit);
/* Adds "allocations" if a heap event leads; "locks" and "cache_lines" if the profile has their
 * events. */
void findings_add_json(cJSON *root, const struct view *v, size_t limit);

/* Between the two files. */
void allocations_print(FILE *out, const struct view *v, size_t limit);
void allocations_add_json(cJSON *root, const struct view *v, size_t limit);

#endif
