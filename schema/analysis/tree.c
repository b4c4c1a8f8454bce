/* tree.c - builds the tree of call paths, and walks it without recursion. */
#include "schema/analysis/tree.h"

#include <math.h>
#include <string.h>

#include "schema/analysis/cost.h"

enum { MAX_ESTIMATED_NODES = 200000, COARSENING = 8 };
#define FINEST_SHARE 1e-7
#define DISCREPANCY 1e-4

static uint32_t add_node(struct tree *t, uint32_t parent, uint32_t function)
{
    uint32_t node = t->nodes.count;
    vector_push(&t->nodes, (struct tree_node){ .function = function, .parent = parent });
    t->costs.count += t->event_count;
    vector_reserve(&t->costs, t->costs.count + 1);
    memset(tree_inclusive(t, node), 0, t->event_count * sizeof(int64_t));
    if (node) {
        t->nodes.items[node].next_sibling = t->nodes.items[parent].first_child;
        t->nodes.items[parent].first_child = node;
    }
    return node;
}

static struct tree *new_root(uint32_t event_count)
{
    struct tree *t = xcalloc(1, sizeof *t);
    t->event_count = event_count;
    add_node(t, 0, 0);
    return t;
}

/* `known` numbers the nodes from 1 by parent and function; NULL if no path can come twice. */
static void add_paths(struct tree *t, const struct table *paths, struct table *known)
{
    uint32_t *node_of = xcalloc(paths->count, sizeof *node_of);
    for (uint32_t row = 0; row < paths->count; row++) {
        struct profile_path key = *(const struct profile_path *)table_key(paths, row);
        const struct profile_inclusive *value = table_value(paths, row);
        key.parent = key.parent == PROFILE_NO_PARENT ? 0 : node_of[key.parent];
        uint32_t node = node_of[row] = known ? table_intern(known, &key) + 1 : row + 1;
        if (node == t->nodes.count)
            add_node(t, key.parent, key.function);
        cost_add(&t->nodes.items[node].calls, &value->calls, 1);
        cost_add(tree_inclusive(t, node), value->cost, t->event_count);
        if (!key.parent)
            cost_add(tree_inclusive(t, 0), value->cost, t->event_count);
    }
    free(node_of);
}

struct tree *tree_of_parts(const struct profile_part *const *parts, size_t count,
                           uint32_t event_count)
{
    struct tree *t = new_root(event_count);
    struct table known;
    table_init(&known, sizeof(struct profile_path), 0);
    for (size_t i = 0; i < count; i++)
        add_paths(t, &parts[i]->paths, count > 1 ? &known : NULL);
    table_free(&known);
    return t;
}

/* What no caller accounts for starts a path. A cycle that nothing enters starts at its costliest
 * member, so only the calls between its other members count. */
static void add_roots(struct tree *t, const struct analysis *a)
{
    uint32_t *heads = xcalloc(a->cycle_count + 1, sizeof *heads); /* function + 1, or ANY */
    for (const struct arc *arc = a->arcs; arc < a->arcs + a->arc_count; arc++)
        if (!arc->recursive)
            heads[a->functions[arc->callee].cycle] = ANALYSIS_ANY;
    heads[0] = ANALYSIS_ANY;
    for (uint32_t f = 0; f < a->function_count; f++) {
        uint32_t *head = &heads[a->functions[f].cycle];
        if (!*head || (*head != ANALYSIS_ANY &&
                       a->functions[f].inclusive[0] > a->functions[*head - 1].inclusive[0]))
            *head = f + 1;
    }
    static const int64_t nothing[PROFILE_MAX_EVENTS];
    for (uint32_t f = 0; f < a->function_count; f++) {
        int64_t rest[PROFILE_MAX_EVENTS], calls = a->functions[f].calls;
        memcpy(rest, a->functions[f].inclusive, a->event_count * sizeof *rest);
        struct arc_list callers = analysis_callers(a, f);
        for (size_t i = 0; i < callers.count; i++) {
            cost_subtract(&calls, &callers.items[i]->calls, 1);
            if (callers.items[i]->caller != f && heads[a->functions[f].cycle] != f + 1)
                cost_subtract(rest, callers.items[i]->cost, a->event_count);
        }
        cost_at_least(rest, nothing, a->event_count, a->signed_columns);
        if (cost_is_zero(rest, a->event_count))
            continue;
        uint32_t node = add_node(t, 0, f);
        t->nodes.items[node].calls = calls;
        cost_add(tree_inclusive(t, node), rest, a->event_count);
    }
    free(heads);
}

static int64_t scale(int64_t count, long double factor, long double rounding)
{
    long double scaled = (long double)count * factor + rounding;
    return fabsl(scaled) < 0x1p62L ? (int64_t)scaled : count;
}

/* Writers' arcs and self costs disagree by a few counts, such as Callgrind's last block. The node's
 * self cost absorbs that, so that what has only one path keeps its exact cost. */
static long double share_of(int64_t cost, int64_t whole, int64_t self)
{
    long double lacking = (long double)whole - cost;
    if (fabsl(lacking) <= DISCREPANCY * whole && lacking <= self)
        return 1;
    return whole ? (long double)cost / whole : 0;
}

/* Shares a node's cost among its function's own work and its calls, in their overall proportions.
 * A call back into the path is folded into the others. */
static void add_children(struct tree *t, const struct analysis *a, uint32_t node,
                         const bool *on_path, double least)
{
    uint32_t function = t->nodes.items[node].function, n = a->event_count;
    struct arc_list arcs = analysis_callees(a, function);
    int64_t whole[PROFILE_MAX_EVENTS];
    long double share[PROFILE_MAX_EVENTS] = { 0 };
    memcpy(whole, a->functions[function].self, n * sizeof *whole);
    for (size_t i = 0; i < arcs.count; i++)
        if (!on_path[arcs.items[i]->callee])
            cost_add(whole, arcs.items[i]->cost, n);
    for (uint32_t e = 0; e < n; e++)
        share[e] = share_of(tree_inclusive(t, node)[e], whole[e], a->functions[function].self[e]);
    for (size_t i = 0; i < arcs.count; i++) {
        const struct arc *arc = arcs.items[i];
        if (on_path[arc->callee] || fabsl(arc->cost[0] * share[0]) <= least)
            continue;
        uint32_t child = add_node(t, node, arc->callee);
        t->nodes.items[child].calls = scale(arc->calls, share[0], 0.5L);
        for (uint32_t e = 0; e < n; e++)
            tree_inclusive(t, child)[e] = scale(arc->cost[e], share[e], 0);
    }
}

/* NULL if there are too many paths that cost more than `least`. */
static struct tree *estimate(const struct analysis *a, double least)
{
    struct tree *t = new_root(a->event_count);
    bool *on_path = xcalloc(a->function_count, sizeof *on_path);
    add_roots(t, a);
    size_t limit = MAX_ESTIMATED_NODES + (size_t)a->function_count;
    for (struct tree_walk w = { 0 }; t->nodes.count <= limit && tree_next(t, &w);) {
        on_path[t->nodes.items[w.node].function] = !w.leaving;
        if (!w.leaving)
            add_children(t, a, w.node, on_path, least);
    }
    free(on_path);
    t->estimated = a->arc_count > 0;
    if (t->nodes.count <= limit)
        return t;
    tree_free(t);
    return NULL;
}

struct tree *tree_new(const struct analysis *a)
{
    struct tree *t = NULL;
    if (a->has_paths || !a->event_count)
        t = tree_of_parts(a->parts.items, a->parts.count, a->event_count);
    double least = FINEST_SHARE * fmax(fabs((double)a->totals[0]), 1);
    while (!t) {
        t = estimate(a, least);
        least *= COARSENING;
    }
    memcpy(tree_inclusive(t, 0), a->totals, a->event_count * sizeof(int64_t));
    return t;
}

struct tree *tree_of_part(const struct profile *p, size_t index)
{
    struct profile alone = *p;
    alone.parts.items += index;
    alone.parts.count = 1;
    struct analysis *a = analysis_new(&alone, 0, 0);
    struct tree *t = tree_new(a);
    analysis_free(a);
    return t;
}

void tree_free(struct tree *t)
{
    if (!t)
        return;
    vector_free(&t->nodes);
    vector_free(&t->costs);
    free(t);
}

void tree_self(const struct tree *t, uint32_t node, int64_t *self)
{
    memcpy(self, tree_inclusive(t, node), t->event_count * sizeof *self);
    for (uint32_t c = t->nodes.items[node].first_child; c; c = t->nodes.items[c].next_sibling)
        cost_subtract(self, tree_inclusive(t, c), t->event_count);
}

bool tree_next(const struct tree *t, struct tree_walk *walk)
{
    const struct tree_node *at = &t->nodes.items[walk->node];
    if (!walk->leaving)
        *walk =
            (struct tree_walk){ at->first_child ? at->first_child : walk->node, !at->first_child };
    else
        *walk = (struct tree_walk){ at->next_sibling ? at->next_sibling : at->parent,
                                    !at->next_sibling };
    return walk->node != 0;
}

void tree_sum_outermost(const struct tree *t, const uint32_t *keys, uint32_t key_count,
                        int64_t *costs)
{
    uint32_t *active = xcalloc(key_count, sizeof *active);
    for (struct tree_walk w = { 0 }; tree_next(t, &w);) {
        uint32_t function = t->nodes.items[w.node].function;
        size_t key = keys ? keys[function] : function;
        if (w.leaving)
            active[key]--;
        else if (!active[key]++)
            cost_add(costs + key * t->event_count, tree_inclusive(t, w.node), t->event_count);
    }
    free(active);
}
