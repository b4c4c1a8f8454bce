#include "agent/runtime/count/landing.h"

#include "agent/model/paths.h"
#include "agent/runtime/cache/code.h"
#include "agent/runtime/count/links.h"
#include "agent/runtime/count/scripts.h"
#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/sys/ask.h"

enum { SAME_KEY_BYTES = 256, LOOSE_RETURN_BYTES = 4096, MAX_TRIES = 1000 };

struct landing {
    uint64_t app_pc, sp;
    struct label *label;
    struct transfer jump; /* what it is, if it is none of the others */
    bool by_return, sp_loaded;
};

static bool is_within(uint64_t a, uint64_t b, uint64_t distance)
{
    return a - b + distance < 2 * distance;
}

/* Whether sp lies in the frame of a function, which made its call in progress (if any) at
 * callee_sp. A root's frame has no known top, and a callee may be on another stack. */
static bool fits(uint64_t sp, uint64_t frame_sp, uint64_t callee_sp, bool root, bool strictly)
{
    uint64_t reach = strictly ? PATHS_NEAR_BYTES : PATHS_FRAME_BYTES;
    if (root)
        return callee_sp ? sp - callee_sp < reach : is_within(sp, frame_sp, reach);
    return sp < frame_sp && (sp - callee_sp < reach || frame_sp - sp < reach) &&
           (sp >= callee_sp || frame_sp - callee_sp > PATHS_FRAME_BYTES);
}

/* The frame that runs a function's code, from `top` down to `call`; or 0. Those of scripts run the
 * code of the frame below them. */
static uint32_t find_in_chain(const struct thread_area *owner, uint32_t top, uint32_t call,
                              arena_place function)
{
    const struct arena_layout *l = &process.layout;
    for (uint32_t offset = top; offset >= call; offset -= l->frame_size) {
        const struct context *context =
            context_of(owner, frame_at(owner, offset)->node ?: l->nodes);
        if (context->place == function)
            return top;
        top = context->flags & CONTEXT_SCRIPT ? top : offset - l->frame_size;
    }
    return 0;
}

/* The frame of a call stack that the thread has landed in, or 0. */
static uint32_t find_frame(const struct call_stack *stack, const struct landing *at, bool strictly)
{
    const struct arena_layout *l = &process.layout;
    const struct thread_area *owner = process.areas[stack->area_number];
    uint64_t callee_sp = 0;
    for (uint32_t top = stack->top, call = top, bottom = stack->bottom; call > bottom;
         call -= l->frame_size) {
        uint32_t offset = frame_at(owner, call)->node;
        if (node_number(l, offset) >= owner->node_count)
            return 0; /* its owner has taken it up again */
        const struct node *node = node_at(owner, offset);
        if (node->flags & NODE_TAIL)
            continue;
        uint64_t sp = frame_sp(frame_at(owner, call));
        if (fits(at->sp, sp, callee_sp, !node->return_pc, strictly) &&
            (top = find_in_chain(owner, top, call, at->label->function->place)))
            return top;
        top = call - l->frame_size;
        if (node->return_pc == at->app_pc && (strictly ? at->sp - sp < PATHS_POPPED_BYTES
                                                       : is_within(at->sp, sp, LOOSE_RETURN_BYTES)))
            return top;
        callee_sp = sp;
    }
    return 0;
}

/* Handlers that are left without a return end, down to the call stack that is to run. */
static void leave_running(struct thread_area *area, const struct call_stack *next)
{
    struct call_stack *stack = stack_running(area);
    if (!stack->transient && !stack_is_empty(stack)) {
        stack_suspend(area);
        return;
    }
    do {
        uint32_t interrupted = stack->interrupted;
        stack_close(area, stack);
        stack = interrupted ? in_area(area, interrupted) : NULL;
    } while (stack && stack != next && stack->transient && stack->state == STACK_SUSPENDED);
}

static void resume(struct thread_area *area, struct call_stack *stack, uint32_t kept)
{
    leave_running(area, stack);
    stack_resume(area, stack);
    if (area->stack != offset_in_area(area, stack))
        return;
    calls_close_to(area, kept);
    if (stack->variant != area->variant && !stack->transient)
        calls_change_variant(area);
}

/* The frame under the call that returns to where the thread stands, if that is on top; else 0. */
static uint32_t returned_from_top(const struct thread_area *area, const struct call_stack *stack)
{
    uint32_t call = frame_of_call(area, stack->top);
    const struct frame *frame = frame_at(area, call);
    bool returned = frame_sp(frame) == area->live->general[RSP] &&
                    node_at(area, frame->node)->return_pc == area->live->app_pc;
    return returned ? call - process.layout.frame_size : 0;
}

/* The usual return, and the usual switch of stacks, need no label. */
static bool land_at_once(struct thread_area *area)
{
    uint32_t kept = returned_from_top(area, stack_running(area));
    struct call_stack *other = kept ? NULL : stacks_recall(area, area->live->general[RSP]);
    if (kept)
        calls_close_to(area, kept);
    else if (other && (kept = returned_from_top(area, other)))
        resume(area, other, kept);
    return kept;
}

static bool resume_own(struct thread_area *area, uint32_t offset, const struct landing *at)
{
    struct call_stack *stack = in_area(area, offset);
    uint32_t kept = offset && stack->state == STACK_SUSPENDED ? find_frame(stack, at, true) : 0;
    if (kept)
        resume(area, stack, kept);
    return kept;
}

static bool resume_any(struct thread_area *area, const struct landing *at)
{
    if (resume_own(area, stack_running(area)->interrupted, at) ||
        resume_own(area, area->previous_stack, at))
        return true;
    struct call_stack *near[STACK_NEIGHBOURS], *found = NULL;
    struct frame_list list = { 0 };
    uint32_t kept = 0;
    process_lock(area);
    for (unsigned i = 0, count = stacks_near(at->sp, near); i < count && !kept; i++)
        kept = find_frame(found = near[i], at, true);
    bool foreign = kept && found->area_number != area->number;
    if (foreign) {
        list = calls_list(area, found, kept, 0);
        stack_discard(found);
    }
    process_unlock();
    if (foreign) {
        leave_running(area, NULL);
        calls_restore(area, list);
    } else if (kept) {
        resume(area, found, kept);
    }
    return kept;
}

/* What was on the same memory before has been abandoned. */
static void discard_predecessors(struct thread_area *area)
{
    struct call_stack *near[STACK_NEIGHBOURS];
    const struct call_stack *stack = stack_running(area);
    if (!area->stack || stack_is_empty(stack))
        return;
    uint64_t key = frame_sp(frame_at(area, stack->bottom + process.layout.frame_size));
    process_lock(area);
    for (unsigned i = stacks_near(key, near); i-- > 0;)
        if (is_within(near[i]->key, key, SAME_KEY_BYTES))
            stack_discard(near[i]);
    process_unlock();
}

/* The frame under a call that returns to the landing, if the program's stack now holds the return
 * addresses of all its callers, at a distance of *moved; else 0. */
static uint32_t find_moved(const struct thread_area *area, const struct call_stack *stack,
                           const struct landing *at, int64_t *moved)
{
    uint32_t size = process.layout.frame_size, kept = 0;
    uint64_t readable_page = 0;
    for (uint32_t offset = stack->top; offset > stack->bottom; offset -= size) {
        const struct frame *frame = frame_at(area, offset);
        const struct node *node = node_at(area, frame->node);
        if (node->flags & NODE_TAIL || !node->return_pc)
            continue;
        if (!kept) {
            kept = node->return_pc == at->app_pc ? offset - size : 0;
            *moved = (int64_t)(at->sp - frame_sp(frame));
            continue;
        }
        uint64_t slot = frame_sp(frame) + *moved - sizeof slot;
        if (slot % sizeof slot ||
            (slot / PAGE_BYTES != readable_page && !app_readable(slot, sizeof slot)) ||
            *(const uint64_t *)slot != node->return_pc)
            return 0;
        readable_page = slot / PAGE_BYTES;
    }
    return kept > stack->bottom + size ? kept : 0;
}

/* Go moves a stack that must grow. A fiber that has the same callers as the last one looks alike,
 * so the old call stack stays. */
static bool copy_moved(struct thread_area *area, const struct landing *at)
{
    struct call_stack *stack = stack_running(area);
    if (stack->transient && area->previous_stack)
        stack = in_area(area, area->previous_stack);
    int64_t moved = 0;
    uint32_t kept = stack->state == STACK_FREE ? 0 : find_moved(area, stack, at, &moved);
    if (!kept)
        return false;
    struct frame_list list = calls_list(area, stack, kept, moved);
    leave_running(area, NULL);
    calls_restore(area, list);
    discard_predecessors(area);
    return true;
}

static struct label *label_for(struct thread_area *area, uint64_t app_pc)
{
    struct function *from = calls_function(area);
    enum variant variant = from ? from->variant : stack_running(area)->variant;
    return label_resolve(area, (struct label_query){ app_pc, variant, false, from });
}

/* A return address may lie just past its function, so the byte before it stands in. */
static void unwind(struct thread_area *area)
{
    struct transfer call = { 0 };
    if (!agent_ask(area, ASK_STACK, 0))
        return;
    stack_running(area)->whole = area->unwound_whole;
    const struct unwound_script *script = area->unwound_scripts + area->unwound_script_count;
    if (area->unwound_script_count)
        scripts_adopt(area, area->unwound_state, area->unwound[script[-1].runner].sp);
    for (uint32_t i = area->unwound_count; i-- > 0;) {
        uint64_t inside = area->unwound[i].app_pc - (i > 0);
        const struct label *label =
            label_resolve(area, (struct label_query){ .app_pc = inside,
                                                      .variant = stack_running(area)->variant });
        if (!label)
            continue;
        call.target = label->function->app_pc;
        calls_reopen(area, call, area->unwound[i].sp ?: area->unwound[i - (i > 0)].sp ?: area->live->general[RSP]);
        for (; script > area->unwound_scripts && script[-1].runner >= i; script--)
            if (script[-1].runner == i && script[-1].place)
                calls_reopen(area, script_transfer(script[-1].place, script[-1].actions),
                             script[-1].frame);
        call = (struct transfer){ .return_pc = area->unwound[i].app_pc,
                                  .site = (int32_t)(inside - call.target),
                                  .kind = TRANSFER_CALL };
    }
}

static void make_root(struct thread_area *area)
{
    if (!stack_running(area)->whole)
        unwind(area);
    const struct label *label =
        stack_is_empty(stack_running(area)) ? label_for(area, area->live->app_pc) : NULL;
    if (!label)
        return;
    calls_reopen(area, (struct transfer){ .target = label->function->app_pc },
                 area->live->general[RSP]);
    if (label->app_pc == label->function->app_pc && !stack_is_empty(stack_running(area)) &&
        node_at(area, frame_top(area)->node)->flags & NODE_ATTENDED)
        call_hooks->enter(area, calls_function(area));
}

static void begin_stack(struct thread_area *area, const struct landing *at)
{
    bool fresh = at->app_pc == at->label->function->app_pc || at->label->uses & LABEL_ROOT;
    if (!fresh && copy_moved(area, at))
        return;
    leave_running(area, NULL);
    if (!stack_begin(area, area->variant, fresh))
        return;
    make_root(area);
    if (!fresh && area->unwound_count == 1)
        at->label->uses |= LABEL_ROOT;
    discard_predecessors(area);
}

/* The thread is still on its stack, in a function that has no frame. Returns whether that was no
 * more than a tail call. */
static bool go_on(struct thread_area *area, const struct landing *at)
{
    struct call_stack *stack = stack_running(area);
    uint32_t call = frame_of_call(area, stack->top),
             root = stack->bottom + process.layout.frame_size;
    bool closed = false;
    for (; call > root && frame_sp(frame_at(area, call)) <= at->sp; closed = true) {
        calls_close_to(area, call - process.layout.frame_size);
        call = frame_of_call(area, stack->top);
    }
    bool to_other_object =
        (calls_function(area)->place ^ at->label->function->place) >> PLACE_OBJECT_SHIFT;
    if (call == root && !closed && (at->by_return || (to_other_object && at->sp_loaded))) {
        stack->whole |= at->app_pc == at->label->function->app_pc;
        calls_close_to(area, stack->bottom);
    } else if (calls_function(area)->place != at->label->function->place) {
        struct transfer jump = at->jump;
        jump.site = closed ? 0 : jump.site;
        calls_follow(area, jump, 0);
        return !closed;
    }
    return false;
}

/* Whether rsp points to the return address of a call in progress, as it does where .NET replaces a
 * running function by a faster one. No fiber can begin there. */
static bool takes_over_call(const struct thread_area *area, uint64_t sp)
{
    const struct call_stack *stack = stack_running(area);
    for (uint32_t at = stack->top; at > stack->bottom; at -= process.layout.frame_size) {
        const struct node *node = node_at(area, frame_at(area, at)->node);
        if (!(node->flags & NODE_TAIL) && frame_sp(frame_at(area, at)) > sp)
            return node->return_pc && frame_sp(frame_at(area, at)) == sp + sizeof sp;
    }
    return false;
}

static void move_frames(struct thread_area *area, const struct call_stack *stack, int64_t moved)
{
    for (uint32_t at = stack->top; moved && at > stack->bottom; at -= process.layout.frame_size)
        if (!(node_at(area, frame_at(area, at)->node)->flags & NODE_TAIL))
            frame_at(area, at)->sp += moved;
}

/* The collector may shrink a goroutine's stack while that helps it, on the scheduler's. */
static void follow_shrinking(struct thread_area *area, const struct landing *at)
{
    const struct call_stack *stack = stack_running(area);
    const struct frame *call = frame_at(area, frame_of_call(area, stack->top));
    if (at->by_return && stack->key >= goroutine_key(0) &&
        node_at(area, call->node)->return_pc == at->app_pc)
        move_frames(area, stack, (int64_t)(at->sp - frame_sp(call)));
}

/* Returns whether it was no more than a tail call, or a way back in the top chain, and would be so
 * again at the same depth in the frame, whatever waits: another call stack, or a call that is to
 * return to a landing. */
static bool land(struct thread_area *area, struct landing at)
{
    struct call_stack *stack = stack_running(area);
    at.app_pc = at.jump.target = area->live->app_pc;
    at.sp = area->live->general[RSP];
    follow_shrinking(area, &at);
    if (stack_is_empty(stack) || land_at_once(area) || !(at.label = label_for(area, at.app_pc)))
        return false;
    uint32_t call = frame_of_call(area, stack->top);
    bool at_entry = at.app_pc == at.label->function->app_pc, in_chain = false;
    bool nearby = is_within(at.sp, frame_sp(frame_at(area, call)), PATHS_NEAR_BYTES);
    bool may_switch = at.sp_loaded || (!nearby && at.by_return);
    /* A jump to an entry is a call, even of a function that has a frame already. */
    uint32_t kept = at_entry && at.label->function->size ? 0 : find_frame(stack, &at, true);
    bool looks_around = !kept && may_switch && !at_entry;
    if (looks_around && resume_any(area, &at))
        return false;
    if (kept || (!at_entry && (kept = find_frame(stack, &at, false)))) {
        calls_close_to(area, kept);
        in_chain = kept >= call && !at_entry && calls_function(area) == at.label->function;
    } else if (at.sp_loaded && !nearby && !takes_over_call(area, at.sp)) {
        begin_stack(area, &at);
    } else {
        in_chain = go_on(area, &at);
    }
    return in_chain && !looks_around && !(at.label->uses & LABEL_LANDING);
}

uint64_t landing_switch_quickly(struct thread_area *area, uint64_t sp, uint64_t app_pc)
{
    const struct call_stack *running = stack_running(area);
    struct call_stack *other = stacks_recall(area, sp);
    if (!other || running->transient || !running->key || stack_is_empty(running) ||
        other->variant != area->variant)
        return 0;
    uint32_t call = frame_of_call(area, other->top);
    for (uint32_t offset = other->top; offset > call; offset -= process.layout.frame_size)
        if (node_at(area, frame_at(area, offset)->node)->flags & NODE_ATTENDED)
            return 0;
    const struct node *node = node_at(area, frame_at(area, call)->node);
    if (frame_at(area, call)->sp != sp || node->return_pc != app_pc ||
        node->landing == code.routines.landing_miss || !stack_claim(other))
        return 0;
    stack_suspend(area);
    area->stack = offset_in_area(area, other);
    while (other->top >= call)
        stack_pop(area);
    return node->landing;
}

void landing_after_return(struct thread_area *area)
{
    const struct function *from = calls_function(area);
    land(area, (struct landing){ .jump = { .kind = TRANSFER_TAIL },
                                 .by_return = true,
                                 .sp_loaded = from && from->loads_sp });
}

/* The frame under the innermost call that returns to the landing, however far the stack has moved.
 */
static uint32_t find_return(const struct call_stack *stack, const struct landing *at,
                            int64_t *moved)
{
    const struct thread_area *owner = process.areas[stack->area_number];
    for (uint32_t offset = stack->top; offset > stack->bottom;
         offset -= process.layout.frame_size) {
        const struct frame *frame = frame_at(owner, offset);
        const struct node *node = node_at(owner, frame->node);
        if (!(node->flags & NODE_TAIL) && node->return_pc == at->app_pc) {
            *moved = (int64_t)(at->sp - frame_sp(frame));
            return offset - process.layout.frame_size;
        }
    }
    return 0;
}

/* False if the goroutine is new, or has not run since the attach. */
static bool resume_goroutine(struct thread_area *area, struct landing at, uint64_t key)
{
    struct frame_list list = { 0 };
    int64_t moved = 0;
    process_lock(area);
    struct call_stack *stack = stacks_find(key);
    bool begun = stack && at.app_pc != at.label->function->app_pc;
    uint32_t kept = begun ? find_return(stack, &at, &moved) ?: find_frame(stack, &at, true) : 0;
    bool own = kept && stack->area_number == area->number;
    if (kept && !own)
        list = calls_list(area, stack, kept, moved);
    if (stack && !own)
        stack_discard(stack);
    process_unlock();
    if (own) {
        move_frames(area, stack, moved);
        resume(area, stack, kept);
    } else if (kept) {
        leave_running(area, NULL);
        calls_restore(area, list);
    }
    return kept;
}

/* Another goroutine's call stack is never this one's, however alike they look. */
static void land_on_goroutine(struct thread_area *area)
{
    struct landing at = { .app_pc = area->live->app_pc, .sp = area->live->general[RSP] };
    uint64_t key = goroutine_key(area->live->general[R14]);
    if (!(at.label = label_for(area, at.app_pc)))
        return;
    if (!resume_goroutine(area, at, key)) {
        const struct call_stack *previous = in_area(area, area->previous_stack);
        if (area->previous_stack && previous->key >= goroutine_key(0))
            area->previous_stack = 0;
        if (at.app_pc == at.label->function->app_pc || !resume_any(area, &at))
            begin_stack(area, &at);
    }
    if (!area->stack || stack_running(area)->key == key)
        return;
    process_lock(area);
    stack_set_key(stack_running(area), key);
    process_unlock();
}

/* Whether translated code looks for the site's targets in its slot, and the top chain is as long
 * whenever the thread is in this context: scripts that recurse are folded. */
static bool may_take_shortcut(const struct thread_area *area, const struct site *site,
                              uint32_t call)
{
    for (uint32_t at = stack_running(area)->top; at > call; at -= process.layout.frame_size)
        if (node_at(area, frame_at(area, at)->node)->flags & NODE_SCRIPT)
            return false;
    return !process.config.collect_jumps && site->function->kind != CODE_PLT &&
           site->function->kind != CODE_RESOLVER;
}

/* JITs and threaded code jump into the middle of other functions all the time. */
void landing_after_jump(struct thread_area *area, const struct site *site)
{
    if (site->function->actions & ACTION_GOGO) {
        land_on_goroutine(area);
        return;
    }
    struct transfer jump = { .target = area->live->app_pc,
                             .site = (int32_t)(site->app_pc - site->function->app_pc),
                             .kind = TRANSFER_INDIRECT };
    uint32_t caller = calls_context(area), top = stack_running(area)->top;
    uint32_t call = frame_of_call(area, top);
    uint64_t sp_below = frame_at(area, call)->sp - area->live->general[RSP];
    bool may_repeat = may_take_shortcut(area, site, call);
    if (land(area, (struct landing){ .jump = jump, .sp_loaded = site->function->loads_sp }) &&
        may_repeat)
        tree_attach_shortcut(area, caller, jump, site, (int32_t)(call - top), sp_below);
}

void landing_on_scheduler(struct thread_area *area)
{
    leave_running(area, NULL);
    if (stack_begin(area, area->variant, true))
        stack_running(area)->transient = true;
}

void landing_in_handler(struct thread_area *area, enum variant variant, uint64_t interrupted_pc,
                        uint64_t interrupted_sp)
{
    uint32_t interrupted = area->stack, previous = area->previous_stack;
    stack_suspend(area);
    area->previous_stack = previous;
    if (!stack_begin(area, variant, true))
        return;
    struct call_stack *stack = stack_running(area);
    stack->transient = true;
    stack->interrupted = interrupted;
    stack->interrupted_pc = interrupted_pc;
    stack->interrupted_sp = interrupted_sp;
}

/* A handler may have the interrupted code call a function, as Go's does to preempt it. */
void landing_after_handler(struct thread_area *area)
{
    const struct registers *now = area->live;
    struct call_stack handler = *stack_running(area);
    struct call_stack *interrupted = in_area(area, handler.interrupted);
    uint64_t sp = now->general[RSP], pushed = 0;
    if (handler.interrupted && interrupted->state == STACK_SUSPENDED) {
        resume(area, interrupted, interrupted->top);
        if (!area->stack || stack_is_empty(stack_running(area)) ||
            (now->app_pc == handler.interrupted_pc && sp == handler.interrupted_sp))
            return;
    }
    if (handler.interrupted && sp + sizeof sp == handler.interrupted_sp &&
        app_read(&pushed, sp, sizeof pushed) && pushed == handler.interrupted_pc &&
        calls_function(area)) {
        int32_t site = (int32_t)(pushed - calls_function(area)->app_pc);
        calls_follow(area, (struct transfer){ now->app_pc, pushed, site, TRANSFER_CALL, 0 },
                     handler.interrupted_sp);
    } else if (handler.interrupted) {
        land(area, (struct landing){ .jump = { .kind = TRANSFER_TAIL }, .sp_loaded = true });
    } else { /* the handler began before its frames did */
        stack_close(area, stack_running(area));
        stack_begin(area, area->variant, false);
    }
}

struct label *landing_here(struct thread_area *area)
{
    uint64_t app_pc = area->live->app_pc;
    for (int tries = 0; area->stack && !process_is_leaving(); tries++) {
        if (stack_is_empty(stack_running(area)))
            make_root(area);
        const struct function *top = calls_function(area);
        struct label *label = label_for(area, app_pc);
        if (!label || label->function == top)
            return label;
        if (tries > MAX_TRIES)
            process_leave(LEAVE_BOUNDS, app_pc);
        if (!top)
            continue;
        if (tries > 1) {
            function_settle_overlap(area, label->function);
            calls_close_to(area, stack_running(area)->bottom);
            stack_running(area)->whole = true;
        } else if (top->state == FUNCTION_DEAD) {
            calls_replace_top(area, label);
        } else {
            calls_follow(area, (struct transfer){ .target = app_pc, .kind = TRANSFER_TAIL }, 0);
        }
    }
    return NULL;
}
