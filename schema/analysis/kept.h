/* kept.h - finding a measured function and its kept calls, and looking inside one. */
#ifndef SCHEMA_ANALYSIS_KEPT_H
#define SCHEMA_ANALYSIS_KEPT_H

#include "schema/profile/measured.h"

/* Fails, with the remedy, if the profile was recorded without --each-call. */
int measured_require(const struct profile *p, struct error *err);
/* The one that `typed` names or, if that is NULL, the only one. */
int measured_find(const struct profile *p, const char *typed, const struct measured **out,
                  struct error *err);
/* Adds the distributions of a function, under whatever name this build gave it. A piece that the
 * compiler split off (f.part.0) is left out if the function itself is there. */
void measured_gather(const struct profile *p, const char *name, struct distribution *time_ns,
                     struct distribution *ir);
/* Of the calls that were drawn at random, the nearest to the median; or NULL. */
const struct kept_call *measured_typical(const struct measured *m);

struct kept_choice {
    const struct measured *measured;
    const struct kept_call *call;
    unsigned rank; /* 1 for the slowest; 0 for the typical one */
};

#define KEPT_CHOICE_SYNTAX "[FUNCTION:]N|typical"
int kept_find(const struct profile *p, const char *typed, struct kept_choice *out,
              struct error *err);
/* "Slow call 3 of handle_request". The caller frees it. */
char *kept_title(struct kept_choice choice);
/* Replaces *p by a profile of that call alone, whose events are Ir and Wait. */
int kept_narrow(struct profile **p, const char *typed, struct error *err);

/* What a path did itself, without its callees. */
struct own_cost {
    uint64_t ir, wait_ns;
    uint64_t
        busy_ns; /* the rest of its time: measured with a whole timeline, else shared out by Ir */
};

bool kept_has_whole_timeline(const struct kept_call *call);
uint64_t kept_wait_ns(const struct kept_call *call);
/* The time for which it had a processor, outside system calls. */
uint64_t kept_busy_ns(const struct kept_call *call);
/* One for each path. The caller frees them. */
struct own_cost *kept_own_costs(const struct kept_call *call);
/* Adds the call's paths to a table of profile_path, in which the sites make no difference. Returns
 * the row of each path. The caller frees them. */
uint32_t *kept_merge_paths(const struct kept_call *call, struct table *paths);
/* "main → f → g", down to a path. The caller frees it. */
char *kept_stack_text(const struct profile *p, const struct kept_call *call, uint32_t path);
/* "waiting in futex", "in write", "switched out". The caller frees it. */
char *wait_words(const struct call_wait *wait);

#endif
