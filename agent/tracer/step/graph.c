/* graph.c - the shadow stack: its bookkeeping first, then what each transfer of control does. */
#include "agent/tracer/step/graph.h"

#include <string.h>

#define NEVER_RETURNS UINT64_MAX

struct open_key {
    struct place function;
    uint64_t root;
};

void graph_init(struct graph *g, const struct options *options, struct tally *tally,
                struct tally_part *part)
{
    *g = (struct graph){
        .options = options,
        .tally = tally,
        .part = part,
        .collecting = options->collect_atstart,
    };
    table_init(&g->open, sizeof(struct open_key), sizeof(uint64_t));
}

static struct frame *top(const struct graph *g)
{
    return &g->frames.items[g->frames.count - 1];
}

static bool is_root(const struct frame *frame)
{
    return frame->kind == FRAME_ROOT || frame->kind == FRAME_HANDLER;
}

static void add_columns(const struct graph *g, int64_t *columns, const int64_t *cost)
{
    for (int event = 0; event < EVENT_COUNT; event++)
        if (g->tally->events & EVENT_BIT(event))
            *columns++ += cost[event];
}

static void add_events(int64_t *sum, const int64_t *cost)
{
    for (int event = 0; event < EVENT_COUNT; event++)
        sum[event] += cost[event];
}

static void add_to_row(const struct graph *g, struct profile_inclusive *row, int64_t calls,
                       const int64_t *cost)
{
    row->calls += calls;
    add_columns(g, row->cost, cost);
}

/* Moves a frame's cost into its rows and the frame below, and adds `calls` to the rows. */
static void settle(struct graph *g, struct frame *frame, int64_t calls)
{
    if (frame->kind == FRAME_CALL) {
        struct tally_call arc = { frame->site, frame->entry.place };
        add_to_row(g, table_at(&g->part->calls, &arc), calls, frame->cost);
    }
    if (frame->kind != FRAME_SKIPPED && g->options->call_paths)
        add_to_row(g, table_value(&g->part->paths, frame->path), calls, frame->cost);
    if (frame->kind != FRAME_SKIPPED && frame->outermost)
        add_to_row(g, table_at(&g->part->inclusive, &frame->entry.place), calls, frame->cost);
    if (!is_root(frame))
        add_events(frame[-1].cost, frame->cost);
    add_events(frame->flushed, frame->cost);
    memset(frame->cost, 0, sizeof(frame->cost));
}

static void find_path(struct graph *g, struct frame *frame)
{
    struct tally_path path = { is_root(frame) ? PROFILE_NO_PARENT : frame[-1].path,
                               frame->entry.place };
    if (frame->kind == FRAME_SKIPPED)
        frame->path = frame[-1].path;
    else if (g->options->call_paths)
        frame->path = table_intern(&g->part->paths, &path);
}

static uint64_t *open_count(struct graph *g, const struct frame *frame)
{
    return table_at(&g->open, &(struct open_key){ frame->entry.place, frame->root });
}

static void apply_rules(struct graph *g, const struct frame *frame, unsigned which)
{
    unsigned actions = frame->outermost ? frame->entry.actions & which : 0;
    if (actions & FUNCTION_TOGGLE_COLLECT)
        g->collecting = !g->collecting;
    for (unsigned action = FUNCTION_DUMP_BEFORE; action <= FUNCTION_ZERO_BEFORE; action *= 2)
        if (actions & action)
            vector_push(&g->triggers, (struct graph_trigger){ action, frame->entry });
}

/* Takes the kind, entry, site, sp and return_pc of `wanted`. */
static void open_frame(struct graph *g, const struct frame *wanted, bool entered_now)
{
    struct frame fresh = {
        .kind = wanted->kind,
        .entry = wanted->entry,
        .site = wanted->site,
        .sp = wanted->sp,
        .return_pc = wanted->return_pc,
        .root = is_root(wanted) ? g->frames.count : top(g)->root,
        .was_collecting = g->collecting,
    };
    if (!is_root(wanted) && top(g)->kind == FRAME_SKIPPED)
        fresh.site = top(g)->site;
    fresh.outermost = (*open_count(g, &fresh))++ == 0;
    vector_push(&g->frames, fresh);
    find_path(g, top(g));
    if (fresh.kind == FRAME_HANDLER)
        g->collecting = g->options->collect_atstart;
    unsigned on_entry = entered_now ? FUNCTION_DUMP_BEFORE | FUNCTION_ZERO_BEFORE : 0;
    apply_rules(g, top(g), FUNCTION_TOGGLE_COLLECT | on_entry);
    if (entered_now && g->collecting && !is_root(&fresh))
        settle(g, top(g), 1);
}

static void close_frame(struct graph *g)
{
    static const int64_t nothing[EVENT_COUNT];
    struct frame *frame = top(g);
    if (memcmp(frame->cost, nothing, sizeof(nothing)) != 0)
        settle(g, frame, 0);
    apply_rules(g, frame, FUNCTION_TOGGLE_COLLECT | FUNCTION_DUMP_AFTER);
    if (frame->kind == FRAME_HANDLER)
        g->collecting = frame->was_collecting;
    --*open_count(g, frame);
    g->frames.count--;
}

static void close_down_to(struct graph *g, size_t depth)
{
    while (g->frames.count > depth)
        close_frame(g);
}

void graph_close_all(struct graph *g)
{
    close_down_to(g, 0);
    g->triggers.count = 0;
}

void graph_free(struct graph *g)
{
    graph_close_all(g);
    vector_free(&g->frames);
    vector_free(&g->triggers);
    table_free(&g->open);
}

void graph_flush(struct graph *g)
{
    bool has_cost = false;
    for (size_t i = g->frames.count; i-- > 0;) {
        struct frame *frame = &g->frames.items[i];
        for (int event = 0; event < EVENT_COUNT; event++)
            has_cost |= frame->cost[event] != 0;
        if (has_cost)
            settle(g, frame, 0);
        has_cost &= !is_root(frame);
    }
}

void graph_rebind(struct graph *g, struct tally_part *part)
{
    g->part = part;
    for (size_t i = 0; i < g->frames.count; i++)
        find_path(g, &g->frames.items[i]);
}

static int64_t calls_of(struct graph *g, const struct frame *frame)
{
    uint32_t row =
        table_find(&g->part->calls, &(struct tally_call){ frame->site, frame->entry.place });
    if (row == TABLE_NONE)
        return 0;
    return ((const struct profile_inclusive *)table_value(&g->part->calls, row))->calls;
}

void graph_describe(struct graph *g, struct place now, struct engine_stack *stack)
{
    graph_flush(g);
    stack->frames = xcalloc(g->frames.count, sizeof(*stack->frames));
    stack->depth = 0;
    for (size_t i = 0; i < g->frames.count; i++) {
        const struct frame *frame = &g->frames.items[i];
        if (frame->kind == FRAME_SKIPPED)
            continue;
        struct engine_frame *out = &stack->frames[stack->depth++];
        out->place = frame == top(g)      ? now
                     : is_root(frame + 1) ? frame->entry.place
                                          : frame[1].site;
        out->calls = calls_of(g, frame);
        memcpy(out->cost, frame->flushed, sizeof(out->cost));
    }
}

const struct place *graph_payer(struct graph *g, const struct location *at)
{
    if (!g->collecting)
        return NULL;
    return top(g)->kind == FRAME_SKIPPED ? &top(g)->site : &at->place;
}

void graph_charge_self(struct graph *g, const struct place *place, const int64_t cost[EVENT_COUNT])
{
    add_columns(g, table_at(&g->part->self, place), cost);
}

void graph_charge(struct graph *g, const struct location *at, const int64_t cost[EVENT_COUNT])
{
    if (!g->collecting)
        return;
    graph_charge_self(g, graph_payer(g, at), cost);
    add_events(top(g)->cost, cost);
}

static bool lies_in(const struct location *at, enum extent_kind kind)
{
    return at->extent && at->extent->kind == kind;
}

static bool is_entry(const struct location *at)
{
    return (lies_in(at, EXTENT_FUNCTION) || lies_in(at, EXTENT_RESOLVER)) &&
           at->extent->start == at->place.address;
}

static struct location function_of(const struct location *inside)
{
    struct location entry = *inside;
    entry.place.address = object_function_start(inside->object, inside->place.address);
    entry.app_pc += entry.place.address - inside->place.address;
    entry.extent = object_find_extent(entry.object, entry.place.address);
    return entry;
}

static bool is_skipped(const struct location *callee)
{
    return lies_in(callee, EXTENT_PLT) || (callee->actions & FUNCTION_SKIP);
}

void graph_seed(struct graph *g, enum frame_kind kind, const struct location *inside,
                struct place site, uint64_t sp, uint64_t return_pc)
{
    struct frame frame = { kind, function_of(inside), site, sp, .return_pc = return_pc };
    if (kind == FRAME_ROOT)
        frame.sp = NEVER_RETURNS;
    else if (kind == FRAME_CALL && is_skipped(inside))
        frame.kind = FRAME_SKIPPED;
    open_frame(g, &frame, false);
}

void graph_inherit(struct graph *g, const struct graph *parent)
{
    for (size_t i = 0; i < parent->frames.count; i++)
        open_frame(g, &parent->frames.items[i], false);
    g->collecting = parent->collecting;
}

static void enter(struct graph *g, const struct location *from, const struct location *to,
                  uint64_t sp, uint64_t return_pc)
{
    enum frame_kind kind = is_skipped(to) ? FRAME_SKIPPED : FRAME_CALL;
    open_frame(g, &(struct frame){ kind, *to, from->place, sp, .return_pc = return_pc }, true);
}

/* Closes the frames that the stack pointer has risen above. True if one returns to app_pc. */
static bool unwind(struct graph *g, uint64_t sp, uint64_t app_pc)
{
    bool returned = false;
    while (top(g)->sp < sp) {
        returned |= top(g)->return_pc == app_pc;
        close_frame(g);
    }
    return returned;
}

static bool belongs_to_top(const struct graph *g, const struct location *at)
{
    return !at->extent || lies_in(at, EXTENT_FRAGMENT) ||
           function_of(at).extent == top(g)->entry.extent;
}

/* Control has come to the middle of a function by other means than the return of a known call. A
 * longjmp or an exception lands in the frame that is now on top, or has left a handler whose stack
 * lies higher. Anything else is a switch of stacks, or a return from the outermost known frame. */
static void land(struct graph *g, const struct location *to, uint64_t sp)
{
    while (!belongs_to_top(g, to) && top(g)->root > 0) {
        close_down_to(g, top(g)->root);
        unwind(g, sp, 0);
    }
    if (belongs_to_top(g, to))
        return;
    close_down_to(g, 0);
    graph_seed(g, FRAME_ROOT, to, to->place, sp, 0);
    g->tally->flags |= PROFILE_GRAPH_APPROXIMATE;
}

void graph_call(struct graph *g, const struct location *from, const struct location *to,
                uint64_t sp, uint64_t return_pc)
{
    if (to->app_pc == return_pc) /* only a way to read rip */
        return;
    unwind(g, sp + 1, 0);
    enter(g, from, to, sp, return_pc);
}

void graph_return(struct graph *g, const struct location *to, uint64_t sp)
{
    if (unwind(g, sp, to->app_pc))
        return;
    const struct frame *root = &g->frames.items[top(g)->root];
    bool to_trampoline = root->kind == FRAME_HANDLER && root->sp == sp;
    if (!to_trampoline) {
        land(g, to, sp);
        return;
    }
    close_down_to(g, top(g)->root);
    graph_seed(g, FRAME_HANDLER, to, to->place, sp, 0);
}

static void count_loop_to_entry(struct graph *g, const struct location *from,
                                const struct location *to)
{
    if (g->collecting && top(g)->kind != FRAME_SKIPPED) {
        struct tally_call arc = { from->place, to->place };
        ((struct profile_inclusive *)table_at(&g->part->calls, &arc))->calls++;
    }
}

bool graph_jump(struct graph *g, const struct location *from, const struct location *to,
                uint64_t sp, bool indirect)
{
    size_t depth = g->frames.count;
    if (indirect)
        unwind(g, sp, 0);
    bool from_stub = lies_in(from, EXTENT_PLT), to_stub = lies_in(to, EXTENT_PLT);
    if (from_stub == to_stub && !is_entry(to)) {
        if (indirect && to->extent != from->extent)
            land(g, to, sp);
        return g->frames.count == depth;
    }
    if (to->extent && to->extent == function_of(from).extent) {
        count_loop_to_entry(g, from, to);
        return true;
    }
    if (g->frames.count == 1 && from->object != to->object) { /* the loader starts the program */
        close_frame(g);
        graph_seed(g, FRAME_ROOT, to, to->place, sp, 0);
        return false;
    }
    struct location site = *from;
    if (lies_in(from, EXTENT_RESOLVER) && top(g)->kind == FRAME_CALL &&
        top(g)->entry.extent == from->extent && top(g)[-1].sp == top(g)->sp) {
        site.place = top(g)->site; /* the function that it found is its sibling */
        close_frame(g);
    }
    enter(g, &site, to, top(g)->sp, 0);
    return false;
}

/* The frame's sp is that after the handler's return, where the signal trampoline takes its place.
 */
void graph_enter_handler(struct graph *g, const struct location *handler, uint64_t sp)
{
    open_frame(g, &(struct frame){ FRAME_HANDLER, *handler, .sp = sp + sizeof(uint64_t) }, true);
}

void graph_leave_handler(struct graph *g, const struct location *to, uint64_t sp)
{
    if (top(g)->root > 0)
        close_down_to(g, top(g)->root);
    else
        land(g, to, sp);
}
