/* analysis.h - the function table and call graph of a profile, from which every view starts.
 *
 * A cost is an array of event_count counts. Everything in this folder prints nothing and keeps no
 * globals; results borrow the profile, which must stay unchanged while they live; and every
 * release accepts NULL. Recursion never takes an inclusive cost above the total. */
#ifndef SCHEMA_ANALYSIS_ANALYSIS_H
#define SCHEMA_ANALYSIS_ANALYSIS_H

#include "schema/profile/profile.h"

#define ANALYSIS_ANY UINT32_MAX

struct function_cost {
    int64_t *self, *inclusive;
    int64_t calls;  /* all of them, recursive ones too */
    uint32_t cycle; /* from 1 if it and other functions call each other, else 0 */
    bool present;   /* it has a cost or takes part in a call; leave the others out */
};

/* All the calls from one function to another. */
struct arc {
    uint32_t caller, callee;
    int64_t calls;
    int64_t *cost;
    bool recursive; /* activations may nest, so the cost is an upper bound */
};

/* Arcs in no particular order. */
struct arc_list {
    const struct arc *const *items;
    size_t count;
};

struct analysis {
    const struct profile *profile;
    VECTOR(const struct profile_part *) parts; /* the chosen ones */
    uint32_t event_count, function_count, cycle_count;
    int64_t totals[PROFILE_MAX_EVENTS];
    int64_t magnitudes[PROFILE_MAX_EVENTS]; /* the totals, with negative costs taken as positive */
    struct function_cost *functions;        /* by the profile's function number */
    struct arc *arcs;
    size_t arc_count;
    bool has_paths;          /* real call paths were recorded in every part */
    uint64_t signed_columns; /* a bit for each event that has negative costs */
    struct analysis_storage *storage;
};

/* Sums the parts of this process and thread; 0 stands for all. Linear in their size. */
struct analysis *analysis_new(const struct profile *p, int32_t pid, int32_t tid);
void analysis_free(struct analysis *a);

struct arc_list analysis_callers(const struct analysis *a, uint32_t function);
struct arc_list analysis_callees(const struct analysis *a, uint32_t function);

/* Lowers the cost of calls between two functions to what both of them cost. */
void analysis_bound_call(const struct analysis *a, uint32_t caller, uint32_t callee, int64_t *cost);

/* Half the width of the 95% confidence interval of a share (0 to 1) of a sampled profile. */
double analysis_margin(const struct profile *p, double share);

#endif
