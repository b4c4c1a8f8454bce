/* analysis.c - sums a profile by function and by arc. Inclusive costs come from the best source
 * there is: the engine's own table, else the call paths, else the arcs. */
#include "schema/analysis/analysis.h"

#include <math.h>
#include <string.h>

#include "schema/analysis/cost.h"
#include "schema/analysis/cycles.h"
#include "schema/analysis/tree.h"

/* The arcs of function f are items[starts[f]] up to items[starts[f + 1]]. */
struct arc_index {
    const struct arc **items;
    uint32_t *starts;
};

struct analysis_storage {
    int64_t *self, *inclusive;
    struct table arcs; /* arc_key -> profile_inclusive */
    struct arc_index by_caller, by_callee;
};

struct arc_key {
    uint32_t caller, callee;
};

static void sum_self(struct analysis *a, const struct profile_part *part)
{
    for (uint32_t row = 0; row < part->self.count; row++) {
        const struct profile_position *at = table_key(&part->self, row);
        const int64_t *cost = table_value(&part->self, row);
        cost_add(a->functions[at->function].self, cost, a->event_count);
        for (uint32_t e = 0; e < a->event_count; e++)
            a->magnitudes[e] = (int64_t)(a->magnitudes[e] + cost_magnitude(cost[e]));
    }
}

static void add_arc(struct analysis *a, struct arc_key key, const struct profile_inclusive *value)
{
    inclusive_add(table_at(&a->storage->arcs, &key), value->calls, value->cost, a->event_count);
}

static void sum_arcs(struct analysis *a, const struct profile_part *part)
{
    for (uint32_t row = 0; row < part->calls.count; row++) {
        const struct profile_call *call = table_key(&part->calls, row);
        add_arc(a, (struct arc_key){ call->site.function, (uint32_t)call->callee },
                table_value(&part->calls, row));
    }
    for (uint32_t row = 0; !part->calls.count && row < part->paths.count; row++) {
        const struct profile_path *path = table_key(&part->paths, row);
        if (path->parent == PROFILE_NO_PARENT)
            continue;
        const struct profile_path *parent = table_key(&part->paths, path->parent);
        add_arc(a, (struct arc_key){ parent->function, path->function },
                table_value(&part->paths, row));
    }
}

static void note_signs(struct analysis *a, const int64_t *cost)
{
    for (uint32_t i = 0; i < a->event_count; i++)
        a->signed_columns |= (uint64_t)(cost[i] < 0) << i;
}

static struct arc_index index_arcs(const struct analysis *a, bool by_caller)
{
    struct arc_index index = { xcalloc(a->arc_count, sizeof(const struct arc *)),
                               xcalloc(a->function_count + 1, sizeof *index.starts) };
    for (size_t i = 0; i < a->arc_count; i++)
        index.starts[by_caller ? a->arcs[i].caller : a->arcs[i].callee]++;
    for (uint32_t f = 0; f < a->function_count; f++)
        index.starts[f + 1] += index.starts[f];
    for (size_t i = a->arc_count; i--;)
        index.items[--index.starts[by_caller ? a->arcs[i].caller : a->arcs[i].callee]] =
            &a->arcs[i];
    return index;
}

static void list_arcs(struct analysis *a)
{
    struct table *sums = &a->storage->arcs;
    a->arc_count = sums->count;
    a->arcs = xcalloc(a->arc_count, sizeof *a->arcs);
    for (uint32_t row = 0; row < sums->count; row++) {
        const struct arc_key *key = table_key(sums, row);
        struct profile_inclusive *sum = table_value(sums, row);
        a->arcs[row] = (struct arc){ key->caller, key->callee, sum->calls, sum->cost, false };
        cost_add(&a->functions[key->callee].calls, &sum->calls, 1);
        if (sum->calls || !cost_is_zero(sum->cost, a->event_count))
            a->functions[key->caller].present = a->functions[key->callee].present = true;
        note_signs(a, sum->cost);
    }
    a->storage->by_caller = index_arcs(a, true);
    a->storage->by_callee = index_arcs(a, false);
}

static void inclusive_from_engine(struct analysis *a)
{
    int64_t *entries = xcalloc(a->function_count, sizeof *entries);
    for (size_t i = 0; i < a->parts.count; i++) {
        const struct table *t = &a->parts.items[i]->inclusive;
        for (uint32_t row = 0; row < t->count; row++) {
            uint64_t function = *(const uint64_t *)table_key(t, row);
            const struct profile_inclusive *value = table_value(t, row);
            cost_add(a->functions[function].inclusive, value->cost, a->event_count);
            cost_add(&entries[function], &value->calls, 1);
        }
    }
    /* No arc leads to a signal handler or a thread's start. */
    for (uint32_t f = 0; f < a->function_count; f++)
        cost_at_least(&a->functions[f].calls, &entries[f], 1, 0);
    free(entries);
}

static void inclusive_from_paths(struct analysis *a)
{
    struct tree *t = tree_of_parts(a->parts.items, a->parts.count, a->event_count);
    tree_sum_outermost(t, NULL, a->function_count, a->storage->inclusive);
    tree_free(t);
}

/* Self cost plus calls to others is exact unless the function is entered again through another.
 * Then it is too much, and the cost of the whole cycle is a better bound. */
static void inclusive_from_arcs(struct analysis *a)
{
    size_t n = a->event_count;
    int64_t *cycles = xcalloc((a->cycle_count + 1) * n, sizeof *cycles);
    for (uint32_t f = 0; f < a->function_count; f++) {
        cost_add(a->functions[f].inclusive, a->functions[f].self, n);
        cost_add(cycles + a->functions[f].cycle * n, a->functions[f].self, n);
    }
    for (const struct arc *arc = a->arcs; arc < a->arcs + a->arc_count; arc++) {
        if (arc->caller != arc->callee)
            cost_add(a->functions[arc->caller].inclusive, arc->cost, n);
        if (!arc->recursive)
            cost_add(cycles + a->functions[arc->caller].cycle * n, arc->cost, n);
    }
    for (struct function_cost *f = a->functions; f < a->functions + a->function_count; f++)
        if (f->cycle)
            cost_at_most(f->inclusive, cycles + f->cycle * n, n, a->signed_columns);
    free(cycles);
}

static void find_inclusive(struct analysis *a)
{
    bool recorded = true;
    a->has_paths = true;
    for (size_t i = 0; i < a->parts.count; i++) {
        const struct profile_part *part = a->parts.items[i];
        bool empty = !part->self.count && !part->calls.count;
        recorded &= part->inclusive.count || (empty && !part->paths.count);
        a->has_paths &= part->paths.count || empty;
    }
    if (recorded)
        inclusive_from_engine(a);
    else if (a->has_paths && !(a->profile->meta.flags & PROFILE_PATHS_CUT))
        inclusive_from_paths(a);
    else
        inclusive_from_arcs(a);
    for (struct function_cost *f = a->functions; f < a->functions + a->function_count; f++) {
        cost_at_least(f->inclusive, f->self, a->event_count, a->signed_columns);
        cost_at_most(f->inclusive, a->totals, a->event_count, a->signed_columns);
        f->present |= f->calls || !cost_is_zero(f->inclusive, a->event_count) ||
                      !cost_is_zero(f->self, a->event_count);
    }
}

static bool calls_can_nest(const struct analysis *a, uint32_t caller, uint32_t callee)
{
    uint32_t cycle = a->functions[caller].cycle;
    return caller == callee || (cycle && cycle == a->functions[callee].cycle);
}

void analysis_bound_call(const struct analysis *a, uint32_t caller, uint32_t callee, int64_t *cost)
{
    cost_at_most(cost, a->functions[caller].inclusive, a->event_count, a->signed_columns);
    if (calls_can_nest(a, caller, callee))
        cost_at_most(cost, a->functions[callee].inclusive, a->event_count, a->signed_columns);
}

static struct analysis *allocate(const struct profile *p)
{
    struct analysis *a = xcalloc(1, sizeof *a);
    struct analysis_storage *s = a->storage = xcalloc(1, sizeof *s);
    size_t n = a->event_count = p->event_count;
    a->profile = p;
    a->function_count = p->functions.count;
    a->functions = xcalloc(a->function_count, sizeof *a->functions);
    s->self = xcalloc(a->function_count * n, sizeof *s->self);
    s->inclusive = xcalloc(a->function_count * n, sizeof *s->inclusive);
    for (uint32_t f = 0; f < a->function_count; f++)
        a->functions[f] =
            (struct function_cost){ .self = s->self + f * n, .inclusive = s->inclusive + f * n };
    table_init(&s->arcs, sizeof(struct arc_key), (1 + n) * sizeof(int64_t));
    return a;
}

struct analysis *analysis_new(const struct profile *p, int32_t pid, int32_t tid)
{
    struct analysis *a = allocate(p);
    for (size_t i = 0; i < p->parts.count; i++) {
        const struct profile_part *part = p->parts.items[i];
        if ((pid && part->pid != pid) || (tid && part->tid != tid))
            continue;
        vector_push(&a->parts, part);
        sum_self(a, part);
        sum_arcs(a, part);
    }
    for (uint32_t f = 0; f < a->function_count; f++) {
        cost_add(a->totals, a->functions[f].self, a->event_count);
        note_signs(a, a->functions[f].self);
    }
    list_arcs(a);
    cycles_find(a);
    for (size_t i = 0; i < a->arc_count; i++)
        a->arcs[i].recursive = calls_can_nest(a, a->arcs[i].caller, a->arcs[i].callee);
    find_inclusive(a);
    for (size_t i = 0; i < a->arc_count; i++)
        analysis_bound_call(a, a->arcs[i].caller, a->arcs[i].callee, a->arcs[i].cost);
    return a;
}

void analysis_free(struct analysis *a)
{
    if (!a)
        return;
    struct analysis_storage *s = a->storage;
    free(s->by_caller.items);
    free(s->by_caller.starts);
    free(s->by_callee.items);
    free(s->by_callee.starts);
    table_free(&s->arcs);
    free(s->self);
    free(s->inclusive);
    free(s);
    vector_free(&a->parts);
    free(a->functions);
    free(a->arcs);
    free(a);
}

static struct arc_list arcs_of(const struct arc_index *index, uint32_t function)
{
    return (struct arc_list){ index->items + index->starts[function],
                              index->starts[function + 1] - index->starts[function] };
}

struct arc_list analysis_callers(const struct analysis *a, uint32_t function)
{
    return arcs_of(&a->storage->by_callee, function);
}

struct arc_list analysis_callees(const struct analysis *a, uint32_t function)
{
    return arcs_of(&a->storage->by_caller, function);
}

/* Agresti and Coull's interval, which does not shrink to nothing near 0 and 1. */
double analysis_margin(const struct profile *p, double share)
{
    const double z = 1.96, samples = fmax((double)p->meta.samples, 0), count = samples + z * z;
    double middle = (fmin(fmax(share, 0), 1) * samples + z * z / 2) / count;
    return z * sqrt(middle * (1 - middle) / count);
}
