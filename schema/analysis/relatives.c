/* relatives.c - all the callers and all the callees of a function, from the tree of call paths. */
#include "schema/analysis/cost.h"
#include "schema/analysis/tree.h"

/* Lists the functions that have a cost, with their distance by a breadth-first search of the arcs.
 */
static struct relatives collect(const struct analysis *a, uint32_t start, int64_t *costs, bool up)
{
    struct relatives r = { .costs = costs };
    uint32_t *distance = xcalloc(a->function_count, sizeof *distance);
    uint32_t *queue = xcalloc(a->function_count, sizeof *queue), queued = 0;
    queue[queued++] = start;
    for (uint32_t at = 0; at < queued; at++) {
        uint32_t from = queue[at];
        struct arc_list arcs = up ? analysis_callers(a, from) : analysis_callees(a, from);
        for (size_t i = 0; i < arcs.count; i++) {
            uint32_t f = up ? arcs.items[i]->caller : arcs.items[i]->callee;
            if (f == start || distance[f])
                continue;
            distance[queue[queued++] = f] = distance[from] + 1;
            const int64_t *cost = costs + (size_t)f * a->event_count;
            if (!cost_is_zero(cost, a->event_count))
                vector_push(&r.list, (struct relative){ f, distance[f], cost });
        }
    }
    free(queue);
    free(distance);
    return r;
}

struct relatives tree_all_callees(const struct tree *t, const struct analysis *a, uint32_t function)
{
    size_t n = t->event_count;
    int64_t *costs = xcalloc(a->function_count * n, sizeof *costs);
    uint32_t *active = xcalloc(a->function_count, sizeof *active);
    for (struct tree_walk w = { 0 }; tree_next(t, &w);) {
        uint32_t f = t->nodes.items[w.node].function;
        if (f != function && !active[function])
            continue;
        if (w.leaving)
            active[f]--;
        else if (!active[f]++)
            cost_add(costs + f * n, tree_inclusive(t, w.node), n);
    }
    free(active);
    return collect(a, function, costs, false);
}

struct relatives tree_all_callers(const struct tree *t, const struct analysis *a, uint32_t function)
{
    size_t n = t->event_count;
    /* For each node, what is spent in `function` at or below it. */
    int64_t *below = xcalloc(t->nodes.count * n, sizeof *below);
    for (size_t node = t->nodes.count; --node;) {
        const struct tree_node *at = &t->nodes.items[node];
        cost_add(below + at->parent * n,
                 at->function == function ? tree_inclusive(t, node) : below + node * n, n);
    }
    struct tree shares = *t;
    shares.costs.items = below;
    int64_t *costs = xcalloc(a->function_count * n, sizeof *costs);
    tree_sum_outermost(&shares, NULL, a->function_count, costs);
    free(below);
    return collect(a, function, costs, true);
}

void relatives_free(struct relatives *r)
{
    vector_free(&r->list);
    free(r->costs);
    r->costs = NULL;
}
