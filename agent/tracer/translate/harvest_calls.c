/* The sums over a thread's nodes: see agent/abi/tree.h. A context's own cost is what came in by its
 * nodes, less what went out. That holds under folded recursion too, where a path's inclusive cost
 * can only be had by adding those up again. */
#include <string.h>

#include "agent/tracer/translate/harvest.h"

enum { MAX_PATHS = 1 << 20, MAX_PATH_DEPTH = 1024 };

/* For each context, its calls and then its cost. */
struct context_sums {
    int64_t *words;
    size_t width;
};

static int64_t *sums_of(struct context_sums sums, uint32_t context)
{
    return sums.words + context * sums.width;
}

/* The sums of a torn snapshot are only nearly right. */
static void clamp(int64_t *sums, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sums[i] = sums[i] > 0 ? sums[i] : 0;
}

static void add_stub_cost(struct harvest *h, arena_place site, const int64_t *cost, bool outwards)
{
    if (!cost_is_zero(cost, h->layout->columns))
        (outwards ? cost_subtract : cost_add)(table_at(&h->stub_costs, &site), cost,
                                              h->layout->columns);
}

/* The function whose code a context runs: for a script's, the interpreter's. */
static arena_place code_place(const struct harvest *h, struct context context)
{
    while (context.flags & CONTEXT_SCRIPT && context.parent)
        context = snapshot_context(&h->snapshot, context.parent);
    return context.place;
}

/* A stub has one way in. */
static arena_place site_of_stub(const struct harvest *h, struct context stub)
{
    const struct snapshot *s = &h->snapshot;
    uint32_t node = node_number(h->layout, stub.first_in);
    struct origin origin = node < s->node_count ? snapshot_origin(s, node) : (struct origin){ 0 };
    return origin.caller ? code_place(h, snapshot_context(s, origin.caller)) + origin.site
                         : stub.place;
}

/* A JIT has replaced a running function by better code for it, which is no call. */
static bool continues(struct context caller, struct context callee)
{
    return (callee.flags & (CONTEXT_TAIL | CONTEXT_SCRIPT)) == CONTEXT_TAIL &&
           callee.place == caller.place && callee.function != caller.function;
}

/* A script has no instructions of its own. All that it costs, apart from the scripts that it calls
 * directly, lies under the interpreter's function, in an arc without calls and in a path. */
static int64_t *interpreted_by(struct harvest *h, struct table *arcs, struct context script)
{
    struct tally_call call = { harvest_place(h, script.place),
                               harvest_place(h, code_place(h, script)) };
    return table_at(arcs, &call);
}

static void note_interpreted(struct harvest *h, struct table *arcs, struct origin origin,
                             const int64_t *cost)
{
    struct context caller = snapshot_context(&h->snapshot, origin.caller);
    struct context callee = snapshot_context(&h->snapshot, origin.callee);
    if (!(callee.flags & CONTEXT_SCRIPT))
        return;
    cost_add(interpreted_by(h, arcs, callee), cost, h->layout->columns);
    if (caller.flags & CONTEXT_SCRIPT)
        cost_subtract(interpreted_by(h, arcs, caller), cost, h->layout->columns);
}

static void add_interpreted(struct harvest *h, const struct table *arcs)
{
    for (uint32_t row = 0; row < arcs->count; row++) {
        int64_t *cost = table_value(arcs, row);
        clamp(cost, h->layout->columns);
        if (!cost_is_zero(cost, h->layout->columns))
            cost_add((int64_t *)table_at(&h->part->calls, table_key(arcs, row)) + 1, cost,
                     h->layout->columns);
    }
}

static void add_node(struct harvest *h, struct context_sums own, struct origin origin,
                     int64_t *sums)
{
    struct context caller = snapshot_context(&h->snapshot, origin.caller);
    struct context callee = snapshot_context(&h->snapshot, origin.callee);
    arena_place site =
        callee.flags & CONTEXT_SCRIPT ? caller.place : code_place(h, caller) + origin.site;
    if (callee.flags & CONTEXT_MUTED)
        sums[0] = 0;
    if (caller.flags & CONTEXT_STUB)
        add_stub_cost(h, site = site_of_stub(h, caller), sums + 1, true);
    cost_subtract(sums_of(own, origin.caller) + 1, sums + 1, own.width - 1);
    cost_add(sums_of(own, origin.callee), sums, own.width);
    if (callee.flags & CONTEXT_STUB) {
        add_stub_cost(h, site_of_stub(h, callee), sums + 1, false);
        return;
    }
    if (cost_is_zero(sums, own.width) || continues(caller, callee))
        return;
    struct tally_call call = { harvest_place(h, site), harvest_place(h, callee.place) };
    if (origin.caller)
        cost_add(table_at(&h->part->calls, &call), sums, own.width);
    cost_add(table_at(&h->part->inclusive, &call.callee), sums,
             callee.flags & CONTEXT_NESTED ? 1 : own.width);
}

/* Makes each context's cost inclusive, and marks those that are to have a path. */
static void sum_up(const struct harvest *h, struct context_sums sums, uint32_t *rows)
{
    for (uint32_t number = h->snapshot.context_count; number-- > 1;) {
        int64_t *own = sums_of(sums, number);
        uint32_t parent = snapshot_context(&h->snapshot, number).parent;
        clamp(own, sums.width);
        rows[number] |= !cost_is_zero(own, sums.width);
        rows[parent] |= rows[number];
        cost_add(sums_of(sums, parent) + 1, own + 1, sums.width - 1);
    }
}

static uint32_t path_row(struct harvest *h, uint32_t parent_row, struct context context)
{
    struct table *paths = &h->part->paths;
    struct tally_path path = { context.parent && parent_row != TABLE_NONE ? parent_row
                                                                          : PROFILE_NO_PARENT,
                               harvest_place(h, context.place) };
    uint32_t row = context.depth > MAX_PATH_DEPTH ? TABLE_NONE
                   : paths->count < MAX_PATHS     ? table_intern(paths, &path)
                                                  : table_find(paths, &path);
    if (row == TABLE_NONE)
        h->tally->flags |= PROFILE_PATHS_CUT;
    return row;
}

/* With this, paths add up to self costs. */
static uint32_t add_interpreter(struct harvest *h, uint32_t script_row, struct context context,
                                const int64_t *sums)
{
    context.place = code_place(h, context);
    uint32_t row = path_row(h, script_row, context);
    if (row != TABLE_NONE)
        cost_add((int64_t *)table_value(&h->part->paths, row) + 1, sums + 1, h->layout->columns);
    return row;
}

static void add_paths(struct harvest *h, struct context_sums sums)
{
    const struct snapshot *s = &h->snapshot;
    struct table *paths = &h->part->paths;
    uint32_t *rows = xcalloc(s->context_count, sizeof *rows);
    bool *cut = xcalloc(s->context_count, sizeof *cut);
    sum_up(h, sums, rows);
    rows[0] = TABLE_NONE;
    if (!paths->count)
        table_reserve(paths, s->context_count);
    for (uint32_t number = 1; number < s->context_count; number++) {
        struct context context = snapshot_context(s, number);
        struct context parent = snapshot_context(s, context.parent);
        const int64_t *own = sums_of(sums, number);
        uint32_t row = rows[context.parent];
        cut[number] = !rows[number] || cut[context.parent];
        rows[number] = row;
        if (cut[number] || context.flags & CONTEXT_STUB || continues(parent, context))
            continue;
        if (context.flags & parent.flags & CONTEXT_SCRIPT && row != TABLE_NONE) {
            cost_subtract((int64_t *)table_value(paths, row) + 1, own + 1, sums.width - 1);
            row = ((const struct tally_path *)table_key(paths, row))->parent;
        }
        if ((row = path_row(h, row, context)) != TABLE_NONE)
            cost_add(table_value(paths, row), own, sums.width);
        if (context.flags & CONTEXT_SCRIPT && row != TABLE_NONE)
            row = add_interpreter(h, row, context, own);
        rows[number] = row;
        cut[number] = row == TABLE_NONE;
    }
    free(cut);
    free(rows);
}

void harvest_calls(struct harvest *h)
{
    const struct snapshot *s = &h->snapshot;
    struct context_sums own = { .width = 1 + h->layout->columns };
    own.words = xcalloc(s->context_count, own.width * sizeof *own.words);
    struct table interpreted; /* struct tally_call -> its cost */
    table_init(&interpreted, sizeof(struct tally_call), h->layout->columns * sizeof(int64_t));
    for (uint32_t node = 1; node < s->node_count; node++) {
        int64_t *sums = snapshot_sums(s, h->layout, node);
        if (cost_is_zero(sums, own.width))
            continue;
        clamp(sums, own.width);
        struct origin origin = snapshot_origin(s, node);
        if (!origin.callee)
            continue;
        add_node(h, own, origin, sums);
        note_interpreted(h, &interpreted, origin, sums + 1);
    }
    add_interpreted(h, &interpreted);
    table_free(&interpreted);
    if (h->stay->config.call_paths)
        add_paths(h, own);
    free(own.words);
}
