/* flow.c - tail calls first, then changes of stack, then the landings that may be either. */
#include "agent/tracer/step/flow.h"

#include "agent/model/paths.h"

static size_t depth_of(const struct graph *g)
{
    return g->stack->frames.count;
}

/* The call, or the root, that the top chain begins with. */
static const struct frame *last_call(const struct graph *g)
{
    return &g->stack->frames.items[stack_chain_start(g->stack, depth_of(g))];
}

static bool is_in_top(const struct graph *g, const struct location *at)
{
    return is_same_function(&graph_top(g)->function, &at->function);
}

/* Stubs and the resolver only find the function that was meant. The handlers of a threaded
 * interpreter follow one another, and do not call each other. */
static bool gives_way(const struct frame *frame, enum frame_kind jump)
{
    if (frame->function.kind == EXTENT_PLT)
        return true;
    return jump == FRAME_COMPUTED_TAIL &&
           (frame->function.kind == EXTENT_RESOLVER || frame->hops >= PATHS_MAX_HOPS);
}

/* Returns false if the top chain has not come through the function. */
static bool go_back_in_chain(struct graph *g, struct place site, const struct location *to)
{
    for (size_t i = stack_chain_start(g->stack, depth_of(g)); i < depth_of(g); i++) {
        const struct frame *frame = &g->stack->frames.items[i];
        if (!is_same_function(&frame->function, &to->function))
            continue;
        if (is_entry(to))
            graph_count_call(g, site, frame, true);
        graph_close_to(g, i + 1);
        return true;
    }
    return false;
}

static void tail_call(struct graph *g, enum frame_kind kind, struct place site,
                      const struct location *to)
{
    struct frame callee = { .kind = kind, .site = site };
    while (frame_is_tail(&callee) && !is_in_top(g, to) && gives_way(graph_top(g), callee.kind)) {
        callee = *graph_top(g);
        graph_close_to(g, depth_of(g) - 1);
    }
    callee.function = to->function;
    if (!frame_is_tail(&callee) || !go_back_in_chain(g, callee.site, to))
        graph_enter(g, &callee);
}

static void open_root(struct graph *g, struct transition t)
{
    struct frame root = { .kind = FRAME_ROOT, .function = t.to->function, .sp = t.sp };
    g->stack->whole |= is_entry(t.to);
    if (is_entry(t.to))
        graph_enter(g, &root);
    else if (g->stack->whole)
        graph_reopen(g, &root);
}

/* Goes back to the stack that the running handler has interrupted, or else to an empty one. */
static void end_handler(struct graph *g)
{
    struct stack *handler = g->stack;
    graph_close_to(g, 0);
    if (handler->handler) /* else it began before counting did */
        g->toggled = handler->was_toggled;
    graph_switch(g, handler->interrupted ?: xcalloc(1, sizeof(*handler)));
    handler->interrupted = NULL;
    stack_free(handler);
}

/* `next` is not one that a handler has interrupted. The stack that is left waits in the pool. */
static void change_stack(struct graph *g, struct stack *next)
{
    while (g->stack->handler)
        end_handler(g);
    struct stack *left = graph_switch(g, next);
    if (left->frames.count)
        stack_pool_add(g->home.pool, left);
    else
        stack_free(left);
}

static void begin_stack(struct graph *g, struct transition t)
{
    change_stack(g, xcalloc(1, sizeof(struct stack)));
    stack_pool_supersede(g->home.pool, t.sp);
    open_root(g, t);
}

/* No frame is resumed at its function's entry: to come there is to call it anew. */
static size_t find_close_by(const struct stack *stack, struct transition t)
{
    size_t depth = stack_find_return(stack, t.to->app_pc, t.sp, 1);
    return depth || is_entry(t.to) ? depth : stack_find_frame(stack, t.to, t.sp, PATHS_NEAR_BYTES);
}

static bool resume_interrupted(struct graph *g, struct transition t)
{
    for (struct stack *stack = g->stack->interrupted; stack; stack = stack->interrupted) {
        size_t depth = find_close_by(stack, t);
        if (!depth)
            continue;
        while (g->stack != stack)
            end_handler(g);
        graph_close_to(g, depth);
        return true;
    }
    return false;
}

static bool resume_waiting(struct graph *g, struct transition t)
{
    for (size_t i = g->home.pool->stacks.count; i-- > 0;) {
        size_t depth = find_close_by(g->home.pool->stacks.items[i], t);
        if (!depth)
            continue;
        change_stack(g, stack_pool_take(g->home.pool, i));
        graph_close_to(g, depth);
        return true;
    }
    return false;
}

struct landing {
    struct transition t;
    enum frame_kind kind; /* if it turns out to be a tail call */
    bool by_return, loaded_sp;
};

/* The thread is on its own stack, where no frame awaits it. The calls that rsp has risen above are
 * over. A root has nothing to return to, and is replaced; so is the loader by the program. */
static void enter_unawaited(struct graph *g, struct landing l)
{
    size_t depth = depth_of(g);
    while (last_call(g)->kind == FRAME_CALL && last_call(g)->sp <= l.t.sp)
        graph_close_to(g, stack_chain_start(g->stack, depth_of(g)));
    bool unwound = depth_of(g) < depth;
    bool starts_program =
        l.loaded_sp && graph_top(g)->function.entry.object != l.t.to->function.entry.object;
    if (last_call(g)->kind == FRAME_ROOT && !unwound && (l.by_return || starts_program)) {
        graph_close_to(g, 0);
        open_root(g, l.t);
    } else if (!is_in_top(g, l.t.to)) {
        tail_call(g, l.kind, unwound ? graph_top(g)->function.entry : l.t.from, l.t.to);
    }
}

/* A frame that is close by is preferred to one that is merely on the running stack, for the stacks
 * of fibers lie side by side. */
static void land(struct graph *g, struct landing l)
{
    bool far = !is_closer_than(PATHS_NEAR_BYTES, l.t.sp, last_call(g)->sp);
    bool may_switch = l.loaded_sp || (far && l.by_return);
    size_t depth = find_close_by(g->stack, l.t);
    if (!depth && may_switch && (resume_interrupted(g, l.t) || resume_waiting(g, l.t)))
        return;
    if (!depth && !is_entry(l.t.to))
        depth = stack_find_frame(g->stack, l.t.to, l.t.sp, PATHS_FRAME_BYTES);
    if (!depth)
        depth = stack_find_return(g->stack, l.t.to->app_pc, l.t.sp, PATHS_NEAR_BYTES);
    if (depth)
        graph_close_to(g, depth);
    else if (far && l.loaded_sp && !stack_has_return_address_at(g->stack, l.t.sp))
        begin_stack(g, l.t);
    else
        enter_unawaited(g, l);
}

void flow_load_sp(struct graph *g)
{
    g->just_loaded = graph_top(g)->loaded_sp = true;
}

void flow_call(struct graph *g, struct transition t, uint64_t return_pc)
{
    g->just_loaded = false;
    graph_enter(g, &(struct frame){ .kind = FRAME_CALL,
                                    .function = t.to->function,
                                    .site = t.from,
                                    .sp = t.sp + sizeof(return_pc),
                                    .return_pc = return_pc });
}

/* A thunk returns from a frame of its own making, so the site is the entry of the one below. */
void flow_return(struct graph *g, struct transition t)
{
    g->just_loaded = false;
    t.from = graph_top(g)->function.entry;
    land(g, (struct landing){ t, FRAME_TAIL, true, graph_top(g)->loaded_sp });
}

/* A loop that begins at the entry is a call for each round, which the paths do not count. */
static bool jump_directly(struct graph *g, struct transition t, bool within)
{
    if (within)
        return true;
    if (is_in_top(g, t.to))
        graph_count_call(g, t.from, graph_top(g), false);
    else
        tail_call(g, FRAME_TAIL, t.from, t.to);
    return false;
}

bool flow_jump(struct graph *g, struct transition t, bool indirect)
{
    const struct frame *top = graph_top(g);
    const struct stepped_function *target = &t.to->function;
    bool stub = top->function.kind == EXTENT_PLT || target->kind == EXTENT_PLT;
    bool within = is_in_top(g, t.to) && (!is_entry(t.to) || !target->bounded || stub);
    bool just_loaded = g->just_loaded;
    g->just_loaded = false;
    if (!indirect)
        return jump_directly(g, t, within);
    if (within && !just_loaded)
        return true;
    if (!top->loaded_sp && (is_entry(t.to) || stub))
        tail_call(g, FRAME_COMPUTED_TAIL, t.from, t.to);
    else
        land(g, (struct landing){ t, FRAME_COMPUTED_TAIL, false, top->loaded_sp });
    return false;
}

void flow_run_on(struct graph *g, struct transition t)
{
    if (!is_in_top(g, t.to))
        tail_call(g, FRAME_TAIL, t.from, t.to);
}

void flow_enter_handler(struct graph *g, struct transition t, uint64_t interrupted_pc,
                        uint64_t interrupted_sp)
{
    struct stack *stack = xcalloc(1, sizeof(*stack));
    *stack = (struct stack){
        .whole = true,
        .handler = true,
        .interrupted_pc = interrupted_pc,
        .interrupted_sp = interrupted_sp,
        .was_toggled = g->toggled,
    };
    stack->interrupted = graph_switch(g, stack);
    g->toggled = g->just_loaded = false;
    open_root(g, t);
}

/* A handler may have changed the context: to go on elsewhere, or to have the interrupted code call
 * a function, as Go's does to preempt it. */
void flow_leave_handler(struct graph *g, struct transition t, uint64_t word)
{
    uint64_t app_pc = g->stack->interrupted_pc, sp = g->stack->interrupted_sp;
    end_handler(g);
    if (!graph_is_open(g)) {
        resume_waiting(g, t);
        return;
    }
    const struct stepped_function *function = &graph_top(g)->function;
    t.from = function->entry;
    if (t.sp + sizeof(word) == sp && word == app_pc) {
        t.from.address += app_pc - function->app_pc;
        flow_call(g, t, app_pc);
    } else if (t.to->app_pc != app_pc || t.sp != sp) {
        land(g, (struct landing){ t, FRAME_TAIL, false, true });
    }
}
