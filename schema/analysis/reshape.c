/* reshape.c - rewrites the parts of a profile; its names keep their numbers. */
#include "schema/analysis/reshape.h"

#include "schema/analysis/cost.h"
#include "schema/analysis/tree.h"

/* Empties a table, and returns what it held. */
static struct table take(struct table *t)
{
    struct table taken = *t;
    table_init(t, t->key_size, t->row_size - t->key_size);
    return taken;
}

static struct profile_inclusive *inclusive_of(struct profile_part *part, uint64_t function)
{
    return table_at(&part->inclusive, &function);
}

struct expansion {
    struct profile *profile;
    struct profile_part *part;
    uint32_t *frames;  /* by inline entry: the function that stands for it */
    uint32_t *charged; /* by function: the last charge that it took part in */
    uint32_t charge;
};

static uint32_t add_frame(struct profile *p, uint32_t function)
{
    struct profile_function inlined = p->functions.items[function];
    char *name = xasprintf("%s (inlined)", inlined.name);
    uint32_t frame = profile_function(p, name, inlined.object, inlined.file);
    p->functions.items[frame].line = inlined.line;
    free(name);
    return frame;
}

/* Moves a position into its innermost inlined function. */
static struct profile_position lift(struct expansion *x, struct profile_position at)
{
    if (at.inlined)
        at.function = x->frames[at.inlined];
    at.inlined = 0;
    return at;
}

/* Adds a cost at a position to each inlined call that holds it. */
static void charge_frames(struct expansion *x, const struct profile_position *at,
                          const int64_t *cost)
{
    const struct profile *p = x->profile;
    x->charge++;
    for (uint32_t entry = at->inlined; entry;) {
        const struct profile_inline *call = table_key(&p->inlines, entry);
        uint32_t frame = x->frames[entry];
        struct profile_call key = { .callee = frame };
        key.site.function = call->parent ? x->frames[call->parent] : at->function;
        key.site.file = call->file;
        key.site.line = call->line;
        inclusive_add(table_at(&x->part->calls, &key), 0, cost, p->event_count);
        if (x->charged[frame] != x->charge)
            inclusive_add(inclusive_of(x->part, frame), 0, cost, p->event_count);
        x->charged[frame] = x->charge;
        entry = call->parent;
    }
}

static void expand_part(struct expansion *x)
{
    struct profile_part *part = x->part;
    uint32_t n = x->profile->event_count;
    bool recorded = part->inclusive.count > 0;
    struct table self = take(&part->self), calls = take(&part->calls), jumps = take(&part->jumps);
    for (uint32_t row = 0; row < self.count; row++) {
        const struct profile_position *at = table_key(&self, row), key = lift(x, *at);
        cost_add(table_at(&part->self, &key), table_value(&self, row), n);
        charge_frames(x, at, table_value(&self, row));
    }
    for (uint32_t row = 0; row < calls.count; row++) {
        const struct profile_call *call = table_key(&calls, row);
        const struct profile_inclusive *value = table_value(&calls, row);
        struct profile_call key = { lift(x, call->site), call->callee };
        inclusive_add(table_at(&part->calls, &key), value->calls, value->cost, n);
        charge_frames(x, &call->site, value->cost);
    }
    for (uint32_t row = 0; row < jumps.count; row++) {
        const struct profile_jump *jump = table_key(&jumps, row);
        struct profile_jump key = { lift(x, jump->from), lift(x, jump->to) };
        cost_add(table_at(&part->jumps, &key), table_value(&jumps, row), 2);
    }
    if (!recorded)
        table_free(&part->inclusive);
    table_free(&part->paths);
    table_free(&self);
    table_free(&calls);
    table_free(&jumps);
}

void reshape_expand_inlines(struct profile *p)
{
    if (p->inlines.count <= 1)
        return;
    struct expansion x = { .profile = p, .frames = xcalloc(p->inlines.count, sizeof *x.frames) };
    for (uint32_t entry = 1; entry < p->inlines.count; entry++) {
        const struct profile_inline *call = table_key(&p->inlines, entry);
        x.frames[entry] = add_frame(p, call->function);
    }
    x.charged = xcalloc(p->functions.count, sizeof *x.charged);
    for (size_t i = 0; i < p->parts.count; i++) {
        x.part = p->parts.items[i];
        expand_part(&x);
    }
    free(x.charged);
    free(x.frames);
}

enum stack_state { STACK_OUTSIDE, STACK_FOCUSED, STACK_IGNORED };

/* Leaves each node only the cost of the stacks that are kept. Returns the nodes' states. */
static uint8_t *prune(struct tree *t, const bool *focus, const bool *ignore)
{
    uint8_t *states = xcalloc(t->nodes.count, sizeof *states);
    states[0] = focus ? STACK_OUTSIDE : STACK_FOCUSED;
    for (uint32_t node = 1; node < t->nodes.count; node++) {
        const struct tree_node *at = &t->nodes.items[node];
        states[node] = ignore && ignore[at->function] ? STACK_IGNORED : states[at->parent];
        if (states[node] == STACK_OUTSIDE && focus && focus[at->function])
            states[node] = STACK_FOCUSED;
        int64_t self[PROFILE_MAX_EVENTS] = { 0 };
        if (states[node] == STACK_FOCUSED)
            tree_self(t, node, self);
        for (uint32_t e = 0; e < t->event_count; e++)
            tree_inclusive(t, node)[e] = self[e];
    }
    return states;
}

/* Fills a part from a tree whose nodes hold their self costs. */
static void rebuild_part(const struct profile *p, struct profile_part *part, struct tree *t,
                         const uint8_t *states)
{
    uint32_t n = t->event_count, *rows = xcalloc(t->nodes.count, sizeof *rows);
    for (uint32_t node = t->nodes.count; --node;)
        if (states[node] == STACK_FOCUSED) {
            uint32_t f = t->nodes.items[node].function;
            struct profile_position at = { .function = f, .file = p->functions.items[f].file };
            cost_add(table_at(&part->self, &at), tree_inclusive(t, node), n);
        }
    for (uint32_t node = t->nodes.count; --node;) {
        uint32_t parent = t->nodes.items[node].parent;
        cost_add(tree_inclusive(t, parent), tree_inclusive(t, node), n);
        rows[parent] |= rows[node] |= states[node] == STACK_FOCUSED;
    }
    rows[0] = PROFILE_NO_PARENT;
    for (uint32_t node = 1; node < t->nodes.count; node++) {
        const struct tree_node *at = &t->nodes.items[node];
        if (!rows[node])
            continue;
        rows[node] =
            table_append(&part->paths, &(struct profile_path){ rows[at->parent], at->function });
        inclusive_add(table_value(&part->paths, rows[node]), at->calls, tree_inclusive(t, node), n);
    }
    free(rows);
}

static bool filter_part(struct profile *p, size_t index, const bool *focus, const bool *ignore)
{
    struct profile_part *part = p->parts.items[index];
    struct tree *t = tree_of_part(p, index);
    uint8_t *states = prune(t, focus, ignore);
    struct table *tables[] = { &part->self, &part->calls, &part->paths, &part->jumps,
                               &part->inclusive };
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        table_free(tables[i]);
    rebuild_part(p, part, t, states);
    bool estimated = t->estimated;
    free(states);
    tree_free(t);
    return estimated;
}

bool reshape_filter_stacks(struct profile *p, const bool *focus, const bool *ignore)
{
    bool estimated = p->meta.flags & PROFILE_PATHS_CUT;
    int64_t before[PROFILE_MAX_EVENTS];
    profile_totals(p, before);
    for (size_t i = 0; i < p->parts.count; i++)
        estimated |= filter_part(p, i, focus, ignore);
    p->meta.flags &= ~PROFILE_PATHS_CUT;
    profile_recount_samples(p, before);
    return estimated;
}
