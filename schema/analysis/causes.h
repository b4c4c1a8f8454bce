/* causes.h - what the slow calls of a function did that a typical one does not. */
#ifndef SCHEMA_ANALYSIS_CAUSES_H
#define SCHEMA_ANALYSIS_CAUSES_H

#include "schema/analysis/kept.h"

struct cause {
    char *what;  /* follows a duration: "waiting in futex, under take_cache_lock" */
    char *stack; /* where it happened, or NULL */
    unsigned calls;
    uint64_t time_ns, ir; /* more than in a typical call, in all of those calls */
};

typedef VECTOR(struct cause) cause_list;

/* A call is slow if it takes half as long again as the median. */
bool call_is_slow(const struct measured *m, const struct kept_call *call);
/* Of one kept call or, with NULL, of all the slow ones. The largest comes first. */
cause_list causes_find(const struct profile *p, const struct measured *m,
                       const struct kept_call *only);
/* "20.1 ms waiting in futex, under take_cache_lock", for each of its calls. The caller frees it. */
char *cause_text(const struct cause *cause);
void causes_free(cause_list *list);

#endif
