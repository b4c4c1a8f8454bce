/* subtract.c - the tree of call paths says what each function and each arc loses, and the rows of
 * the other tables then give that up. Values are words: the calls, and then each event. */
#include "schema/analysis/subtract.h"

#include <string.h>
#include <sys/param.h>

#include "schema/analysis/cost.h"
#include "schema/analysis/tree.h"

struct subtraction {
    const bool *own, *whole;
    uint32_t event_count;
    struct tree *tree;
    bool *gone;              /* by node: it is in or under a function of `whole` */
    int64_t *lost;           /* by node: what it and its descendants lose */
    struct table self, arcs; /* a function, or a caller and a callee -> the words that it loses */
};

static bool is_marked(const bool *marks, uint64_t function)
{
    return marks && marks[function];
}

static uint64_t arc_key(uint64_t caller, uint64_t callee)
{
    return caller << 32 | callee;
}

static int64_t *lost_by(const struct subtraction *s, uint32_t node)
{
    return s->lost + (size_t)node * s->event_count;
}

static void find_losses(struct subtraction *s)
{
    const struct tree_node *nodes = s->tree->nodes.items;
    for (uint32_t node = 1; node < s->tree->nodes.count; node++) {
        uint64_t function = nodes[node].function;
        s->gone[node] = s->gone[nodes[node].parent] || is_marked(s->whole, function);
        if (!s->gone[node] && !is_marked(s->own, function))
            continue;
        tree_self(s->tree, node, lost_by(s, node));
        cost_add(table_at(&s->self, &function), lost_by(s, node), s->event_count);
    }
    for (uint32_t node = s->tree->nodes.count; --node;) {
        uint32_t parent = nodes[node].parent;
        cost_add(lost_by(s, parent), lost_by(s, node), s->event_count);
        uint64_t arc = arc_key(parent ? nodes[parent].function : UINT32_MAX, nodes[node].function);
        inclusive_add(table_at(&s->arcs, &arc), s->gone[node] ? nodes[node].calls : 0,
                      lost_by(s, node), s->event_count);
    }
}

/* What a row belongs to: the key of its losses, or DROPPED. */
#define DROPPED UINT64_MAX
typedef uint64_t row_owner(const struct subtraction *s, const void *key);

static uint64_t owner_of_place(const struct subtraction *s, const void *key)
{
    uint32_t function = ((const struct profile_position *)key)->function;
    return is_marked(s->own, function) || is_marked(s->whole, function) ? DROPPED : function;
}

static uint64_t owner_of_call(const struct subtraction *s, const void *key)
{
    const struct profile_call *call = key;
    return is_marked(s->whole, call->site.function) || is_marked(s->whole, call->callee)
               ? DROPPED
               : arc_key(call->site.function, call->callee);
}

static uint64_t owner_of_function(const struct subtraction *s, const void *key)
{
    return is_marked(s->whole, *(const uint64_t *)key) ? DROPPED : *(const uint64_t *)key;
}

/* Takes from a value its share of what is still owed. `held` is what it and the later rows have. */
static void pay(int64_t *value, int64_t *owed, int64_t *held)
{
    if (*value <= 0 || *owed <= 0 || *held < *value)
        return;
    int64_t share = (int64_t)((__int128)MIN(*owed, *held) * *value / *held);
    *owed -= share;
    *held -= *value;
    *value -= share;
}

/* The rows of one owner share its losses. Those with nothing left are dropped. */
static void take_from(const struct subtraction *s, struct table *t, row_owner *owner_of,
                      struct table *losses)
{
    static const int64_t zeroes[1 + PROFILE_MAX_EVENTS];
    size_t size = t->row_size - t->key_size, words = size / sizeof(int64_t);
    struct table old = *t, holdings;
    table_init(t, old.key_size, size);
    table_init(&holdings, sizeof(uint64_t), size);
    for (uint32_t row = 0; row < old.count; row++)
        cost_add(table_at(&holdings, &(uint64_t){ owner_of(s, table_key(&old, row)) }),
                 table_value(&old, row), words);
    for (uint32_t row = 0; row < old.count; row++) {
        uint64_t owner = owner_of(s, table_key(&old, row));
        if (owner == DROPPED)
            continue;
        int64_t *value = table_value(&old, row), *held = table_at(&holdings, &owner);
        int64_t *owed = losses ? table_at(losses, &owner) : NULL;
        for (size_t word = 0; owed && word < words; word++)
            pay(&value[word], &owed[word], &held[word]);
        if (memcmp(value, zeroes, size) != 0)
            memcpy(table_value(t, table_append(t, table_key(&old, row))), value, size);
    }
    table_free(&holdings);
    table_free(&old);
}

static void rewrite_paths(const struct subtraction *s, struct table *paths)
{
    uint32_t *rows = xcalloc(s->tree->nodes.count, sizeof *rows);
    rows[0] = PROFILE_NO_PARENT;
    table_free(paths);
    for (uint32_t node = 1; node < s->tree->nodes.count; node++) {
        const struct tree_node *at = &s->tree->nodes.items[node];
        if (s->gone[node])
            continue;
        rows[node] = table_append(paths, &(struct profile_path){ rows[at->parent], at->function });
        struct profile_inclusive *value = table_value(paths, rows[node]);
        inclusive_add(value, at->calls, tree_inclusive(s->tree, node), s->event_count);
        cost_subtract(value->cost, lost_by(s, node), s->event_count);
    }
    free(rows);
}

/* Leaves the tree with the losses in place of its costs. */
static void take_from_inclusive(struct subtraction *s, struct table *inclusive, size_t functions)
{
    uint32_t n = s->event_count;
    int64_t *outermost = xcalloc(functions * n, sizeof *outermost);
    struct table losses;
    table_init(&losses, sizeof(uint64_t), (1 + n) * sizeof(int64_t));
    memcpy(s->tree->costs.items, s->lost, s->tree->nodes.count * n * sizeof *s->lost);
    tree_sum_outermost(s->tree, NULL, functions, outermost);
    for (uint32_t row = 0; row < inclusive->count; row++) {
        const uint64_t *function = table_key(inclusive, row);
        inclusive_add(table_at(&losses, function), 0, outermost + *function * n, n);
    }
    for (uint32_t node = 1; node < s->tree->nodes.count; node++)
        if (s->gone[node])
            cost_add(table_at(&losses, &(uint64_t){ s->tree->nodes.items[node].function }),
                     &s->tree->nodes.items[node].calls, 1);
    take_from(s, inclusive, owner_of_function, &losses);
    table_free(&losses);
    free(outermost);
}

static bool subtract_in_part(struct profile *p, size_t index, struct subtraction s)
{
    struct profile_part *part = p->parts.items[index];
    s.tree = tree_of_part(p, index);
    s.gone = xcalloc(s.tree->nodes.count, sizeof *s.gone);
    s.lost = xcalloc(s.tree->nodes.count * s.event_count, sizeof *s.lost);
    table_init(&s.self, sizeof(uint64_t), s.event_count * sizeof(int64_t));
    table_init(&s.arcs, sizeof(uint64_t), (1 + s.event_count) * sizeof(int64_t));
    bool estimated = s.tree->estimated && part->calls.count;

    find_losses(&s);
    take_from(&s, &part->self, owner_of_place, &s.self);
    take_from(&s, &part->calls, owner_of_call, &s.arcs);
    take_from(&s, &part->jumps, owner_of_place, NULL);
    if (part->paths.count)
        rewrite_paths(&s, &part->paths);
    take_from_inclusive(&s, &part->inclusive, p->functions.count);

    table_free(&s.arcs);
    table_free(&s.self);
    free(s.lost);
    free(s.gone);
    tree_free(s.tree);
    return estimated;
}

bool subtract_functions(struct profile *p, const bool *own, const bool *whole)
{
    struct subtraction s = { .own = own, .whole = whole, .event_count = p->event_count };
    bool estimated = p->meta.flags & PROFILE_PATHS_CUT;
    int64_t before[PROFILE_MAX_EVENTS];
    profile_totals(p, before);
    for (size_t i = 0; i < p->parts.count; i++)
        estimated |= subtract_in_part(p, i, s);
    profile_recount_samples(p, before);
    return estimated;
}
