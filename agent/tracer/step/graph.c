#include "agent/tracer/step/graph.h"

#include <string.h>

void graph_init(struct graph *g, struct graph_home home)
{
    *g = (struct graph){ .home = home, .stack = xcalloc(1, sizeof(*g->stack)) };
    paths_init(&g->paths);
}

void graph_free(struct graph *g)
{
    if (!g->stack)
        return;
    graph_flush(g);
    stack_free(g->stack);
    paths_free(&g->paths);
    vector_free(&g->triggers);
    g->stack = NULL;
}

static struct tally_part *part_of(struct graph *g)
{
    if (!g->part)
        g->part = tally_part(g->home.tally, g->home.pid, g->home.tid, *g->home.command);
    return g->part;
}

static bool is_stub(const struct frame *frame)
{
    return frame->function.kind == EXTENT_PLT && frame->kind != FRAME_ROOT;
}

void graph_toggle(struct graph *g)
{
    g->toggled = !g->toggled;
}

static struct profile_inclusive *arc_of(struct graph *g, struct place site,
                                        const struct frame *callee)
{
    return table_at(&part_of(g)->calls, &(struct tally_call){ site, callee->function.entry });
}

static struct profile_inclusive *inclusive_of(struct graph *g, const struct frame *frame)
{
    return table_at(&part_of(g)->inclusive, &frame->function.entry);
}

static bool collects(const struct graph *g, const struct frame *frame)
{
    return g->home.options->collect_atstart ^ g->toggled ^ frame->toggled;
}

bool graph_is_collecting(const struct graph *g)
{
    return collects(g, graph_top(g));
}

void graph_count_call(struct graph *g, struct place site, const struct frame *callee, bool on_path)
{
    if (!collects(g, callee))
        return;
    arc_of(g, site, callee)->calls++;
    inclusive_of(g, callee)->calls++;
    paths_at(&g->paths, callee->path)->calls += on_path;
}

void graph_count_jump(struct graph *g, struct tally_jump jump, bool conditional, bool taken)
{
    struct profile_jump_counts *counts = table_at(&part_of(g)->jumps, &jump);
    counts->taken += taken;
    counts->executed += conditional;
}

/* Moves a frame's cost into its rows and the frame below. */
static void settle(struct graph *g, struct frame *frame)
{
    uint32_t events = g->home.tally->events;
    if (costs_are_zero(frame->cost))
        return;
    if (frame->kind != FRAME_ROOT && !is_stub(frame))
        columns_add(arc_of(g, frame->site, frame)->cost, events, frame->cost);
    if (frame->outermost)
        columns_add(inclusive_of(g, frame)->cost, events, frame->cost);
    if (frame->kind != FRAME_ROOT)
        costs_add(frame[-1].cost, frame->cost);
    costs_add(frame->flushed, frame->cost);
    memset(frame->cost, 0, sizeof(frame->cost));
}

static void settle_all(struct graph *g)
{
    for (size_t i = g->stack->frames.count; i-- > 0;)
        settle(g, &g->stack->frames.items[i]);
}

void graph_flush(struct graph *g)
{
    settle_all(g);
    if (g->part && g->home.options->call_paths)
        paths_move(&g->paths, &g->part->paths, g->home.tally->events);
    g->part = NULL;
}

static void find_path(struct graph *g, struct frame *frame)
{
    uint32_t parent = frame->kind == FRAME_ROOT ? NO_PATH : frame[-1].path;
    bool may_fold = frame->kind == FRAME_CALL && frame->function.kind != EXTENT_RESOLVER;
    frame->path =
        is_stub(frame) ? parent : paths_extend(&g->paths, parent, frame->function.entry, may_fold);
    frame->outermost = !is_stub(frame) && !paths_is_nested(&g->paths, frame->path);
}

static bool has_rule(const struct frame *frame, enum function_action action)
{
    return frame->outermost && frame->function.actions & action;
}

static void fire(struct graph *g, enum function_action action)
{
    if (has_rule(graph_top(g), action))
        vector_push(&g->triggers, (struct graph_trigger){ action, graph_top(g)->function.entry });
}

void graph_reopen(struct graph *g, const struct frame *wanted)
{
    struct frame fresh = {
        .kind = wanted->kind,
        .function = wanted->function,
        .site = wanted->site,
        .sp = wanted->sp,
        .return_pc = wanted->return_pc,
    };
    if (fresh.kind != FRAME_ROOT) {
        const struct frame *caller = graph_top(g);
        fresh.site = is_stub(caller) ? caller->site : fresh.site;
        fresh.toggled = caller->toggled;
        fresh.hops = frame_is_tail(&fresh) ? caller->hops + (fresh.kind == FRAME_COMPUTED_TAIL) : 0;
    }
    vector_push(&g->stack->frames, fresh);
    find_path(g, graph_top(g));
    graph_top(g)->toggled ^= has_rule(graph_top(g), FUNCTION_TOGGLE_COLLECT);
}

void graph_enter(struct graph *g, const struct frame *wanted)
{
    graph_reopen(g, wanted);
    if (wanted->kind != FRAME_ROOT && !is_stub(graph_top(g)))
        graph_count_call(g, graph_top(g)->site, graph_top(g), true);
    fire(g, FUNCTION_DUMP_BEFORE);
    fire(g, FUNCTION_ZERO_BEFORE);
}

void graph_close_to(struct graph *g, size_t depth)
{
    for (; g->stack->frames.count > depth; g->stack->frames.count--) {
        settle(g, graph_top(g));
        fire(g, FUNCTION_DUMP_AFTER);
    }
}

/* The paths of its frames may be those of another thread. */
struct stack *graph_switch(struct graph *g, struct stack *next)
{
    struct stack *last = g->stack;
    settle_all(g);
    g->stack = next;
    for (size_t i = 0; i < next->frames.count; i++)
        find_path(g, &next->frames.items[i]);
    return last;
}

void graph_inherit(struct graph *g, const struct graph *parent)
{
    for (size_t i = 0; i < parent->stack->frames.count; i++)
        graph_reopen(g, &parent->stack->frames.items[i]);
    g->stack->whole = parent->stack->whole;
    g->stack->handler = parent->stack->handler;
    g->toggled = parent->toggled;
}

const struct place *graph_payer(struct graph *g, const struct location *at)
{
    if (!graph_is_collecting(g))
        return NULL;
    return is_stub(graph_top(g)) ? &graph_top(g)->site : &at->place;
}

void graph_charge_self(struct graph *g, const struct place *place, const int64_t cost[EVENT_COUNT])
{
    columns_add(table_at(&part_of(g)->self, place), g->home.tally->events, cost);
}

void graph_charge(struct graph *g, const struct location *at, const int64_t cost[EVENT_COUNT])
{
    if (!graph_is_collecting(g))
        return;
    graph_charge_self(g, graph_payer(g, at), cost);
    if (!at->function.bounded)
        table_intern(&part_of(g)->stretches,
                     &(struct tally_stretch){ at->place, at->function.entry });
    costs_add(graph_top(g)->cost, cost);
    costs_add(paths_at(&g->paths, graph_top(g)->path)->cost, cost);
}

static int64_t calls_of(struct graph *g, const struct frame *frame)
{
    struct tally_call arc = { frame->site, frame->function.entry };
    uint32_t row = g->part ? table_find(&g->part->calls, &arc) : TABLE_NONE;
    if (row == TABLE_NONE)
        return 0;
    return ((const struct profile_inclusive *)table_value(&g->part->calls, row))->calls;
}

void graph_describe(struct graph *g, struct place now, struct engine_stack *stack)
{
    settle_all(g);
    stack->frames = xcalloc(g->stack->frames.count, sizeof(*stack->frames));
    stack->depth = 0;
    for (size_t i = 0; i < g->stack->frames.count; i++) {
        const struct frame *frame = &g->stack->frames.items[i];
        if (is_stub(frame))
            continue;
        struct engine_frame *out = &stack->frames[stack->depth++];
        out->place = frame == graph_top(g) ? now : frame[1].site;
        out->calls = calls_of(g, frame);
        memcpy(out->cost, frame->flushed, sizeof(out->cost));
    }
}
