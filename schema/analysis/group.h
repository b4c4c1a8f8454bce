/* group.h - functions summed by what they have in common. */
#ifndef SCHEMA_ANALYSIS_GROUP_H
#define SCHEMA_ANALYSIS_GROUP_H

#include "schema/analysis/analysis.h"

enum group_kind { GROUP_OBJECT, GROUP_FILE, GROUP_CLASS, GROUP_CYCLE, GROUP_THREAD, GROUP_PROCESS };

struct group {
    char *name;
    int64_t *self, *inclusive; /* inclusive is an upper bound where there are no call paths */
    int64_t calls;             /* from outside the group */
    uint32_t members;          /* functions */
    int32_t pid, tid;          /* of a thread or process */
};

struct grouping {
    enum group_kind kind;
    VECTOR(struct group) groups; /* in no particular order */
    uint32_t *of_function;       /* each present function's group; NULL for threads and processes */
};

/* "object", "file", "class", "cycle", "thread" or "process". */
int group_kind_parse(const char *name, enum group_kind *out, struct error *err);
struct grouping *grouping_new(const struct analysis *a, enum group_kind kind);
/* Whether the inclusive costs of groups of functions are only upper bounds. */
bool grouping_is_bound(const struct analysis *a);
void grouping_free(struct grouping *g);

#endif
