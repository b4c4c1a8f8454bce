/* pprof_weights.c - the sample type from which Go's compiler learns which calls are hot.
 *
 * The compiler reads only a type named "samples", and only the two innermost locations of each
 * sample. It knows a call by its caller, its callee and its line, counted from the caller's first.
 * So a function's self cost is shared among the places that call it, and code that is already
 * inlined is listed with the calls that it came from, so that the next build inlines it again. */
#include <string.h>

#include "schema/formats/pprof_pack.h"

struct callee {
    double self, entered;
};

bool pprof_wants_weights(const struct profile *p)
{
    if (profile_find_event(p, "samples") >= 0 || p->event_count == PROFILE_MAX_EVENTS)
        return false;
    for (size_t i = 0; i < p->files.count; i++)
        if (strcmp(strrchr(p->files.items[i].path, '.') ?: "", ".go") == 0)
            return true;
    return false;
}

/* Samples count no calls. */
static double how_often(const struct profile *p, const struct profile_inclusive *call)
{
    return (double)(p->meta.flags & PROFILE_SAMPLED ? call->cost[0] : call->calls);
}

static void put_weight(struct pprof_pack *w, const uint64_t *locations, size_t depth, double weight)
{
    int64_t values[PROFILE_MAX_EVENTS] = { 0 };
    values[w->type_count - 1] = weight > 0 && weight < 0x1p63 ? (int64_t)weight : 0;
    pprof_pack_sample(w, locations, depth, values);
}

static void weigh_functions(struct pprof_pack *w, const struct profile_part *part,
                            struct callee *callees)
{
    for (uint32_t row = 0; row < part->self.count; row++) {
        const struct profile_position *at = table_key(&part->self, row);
        double cost = (double)*(const int64_t *)table_value(&part->self, row);
        callees[at->function].self += cost;
        if (at->inlined)
            put_weight(w, (uint64_t[]){ pprof_pack_location(w, *at) }, 1, cost);
    }
    for (uint32_t row = 0; row < part->calls.count; row++)
        callees[((const struct profile_call *)table_key(&part->calls, row))->callee].entered +=
            how_often(w->p, table_value(&part->calls, row));
}

static void put_calls(struct pprof_pack *w, const struct table *calls, const struct callee *callees)
{
    for (uint32_t row = 0; row < calls->count; row++) {
        const struct profile_call *call = table_key(calls, row);
        const struct callee *callee = &callees[call->callee];
        const struct profile_function *f = &w->p->functions.items[call->callee];
        struct profile_position entry = { 0, call->callee, f->file, f->line, 0 };
        uint64_t stack[] = { pprof_pack_location(w, entry), pprof_pack_location(w, call->site) };
        if (callee->entered > 0)
            put_weight(w, stack, COUNT_OF(stack),
                       callee->self * how_often(w->p, table_value(calls, row)) / callee->entered);
    }
}

void pprof_pack_weights(struct pprof_pack *w)
{
    const struct profile *p = w->p;
    struct callee *callees = xcalloc(p->functions.count, sizeof *callees);
    pprof_pack_comment(w, "The type 'samples' weighs calls for Go's compiler. It is no count.");
    for (size_t i = 0; i < p->parts.count; i++)
        weigh_functions(w, p->parts.items[i], callees);
    for (size_t i = 0; i < p->parts.count; i++)
        put_calls(w, &p->parts.items[i]->calls, callees);
    free(callees);
}
