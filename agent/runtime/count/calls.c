#include "agent/runtime/count/calls.h"

const struct call_hooks *call_hooks;

static void call_hook(struct thread_area *area,
                      void (*hook)(struct thread_area *, const struct function *))
{
    uint32_t node = frame_top(area)->node;
    if (node_at(area, node)->flags & NODE_SCRIPT) {
        struct function script = script_function(calls_function(area), tree_describe(area, node));
        hook(area, &script);
    } else {
        hook(area, calls_function(area));
    }
}

static void close_top(struct thread_area *area)
{
    if (node_at(area, frame_top(area)->node)->flags & NODE_ATTENDED)
        call_hook(area, call_hooks->leave);
    stack_pop(area);
}

void calls_close_to(struct thread_area *area, uint32_t kept)
{
    while (stack_running(area)->top > kept)
        close_top(area);
}

/* With no room for a frame, the callers are given up and the callee becomes a root. */
static bool push(struct thread_area *area, uint32_t node, uint64_t sp)
{
    if (stack_push(area, node,
                   node_at(area, node)->flags & NODE_ATTENDED ? sp | FRAME_WATCHED : sp))
        return true;
    process.header->callers_lost = true;
    calls_close_to(area, stack_running(area)->bottom);
    stack_running(area)->whole = true;
    return false;
}

void calls_enter(struct thread_area *area, uint32_t offset, uint64_t sp)
{
    while (offset && node_at(area, offset)->flags & NODE_HOP) {
        struct node *hop = node_at(area, offset);
        hop->calls++;
        for (uint32_t pops = hop->pops; pops > 0; pops--) {
            sp = frame_sp(frame_top(area));
            close_top(area);
        }
        offset = hop->onward == offset ? 0 : tree_revalidate(area, hop->onward);
    }
    if (offset && push(area, offset, sp) && node_at(area, offset)->flags & NODE_ATTENDED)
        call_hook(area, call_hooks->enter);
}

void calls_follow(struct thread_area *area, struct transfer transfer, uint64_t sp)
{
    calls_enter(area, tree_follow(area, calls_context(area), transfer), sp);
}

/* A call is counted as its frame closes. */
void calls_reopen(struct thread_area *area, struct transfer transfer, uint64_t sp)
{
    if (stack_is_empty(stack_running(area)) && transfer.kind == TRANSFER_SCRIPT)
        return;
    if (stack_is_empty(stack_running(area)))
        transfer =
            (struct transfer){ .target = transfer.target, .variant = stack_running(area)->variant };
    else if (transfer.kind == TRANSFER_ROOT)
        return;
    uint32_t node = tree_follow(area, calls_context(area), transfer);
    if (node && !(node_at(area, node)->flags & NODE_HOP) && push(area, node, sp))
        node_at(area, node)->calls--;
}

/* If the old function has not run yet, the call was the new one's. */
void calls_replace_top(struct thread_area *area, const struct label *label)
{
    while (node_at(area, frame_top(area)->node)->flags & NODE_SCRIPT)
        close_top(area);
    const struct frame *top = frame_top(area);
    struct node *old = node_at(area, top->node);
    struct transfer transfer = tree_describe(area, top->node);
    bool just_called =
        !top->cost[0] && transfer.target == label->app_pc && transfer.kind != TRANSFER_ROOT;
    uint64_t sp = frame_sp(top);
    if (!just_called)
        stack_put_down_calls(area);
    stack_pop(area);
    old->calls -= just_called;
    transfer.target = label->function->app_pc;
    (just_called ? calls_follow : calls_reopen)(area, transfer, sp);
    stack_take_up_calls(area);
}

struct listed_frame {
    struct transfer transfer;
    uint64_t sp;
};

static uint64_t list_bytes(struct frame_list list)
{
    return list.count * sizeof(struct listed_frame);
}

struct frame_list calls_list(struct thread_area *area, struct call_stack *stack, uint32_t top,
                             int64_t moved)
{
    const struct arena_layout *l = &process.layout;
    const struct thread_area *owner = process.areas[stack->area_number];
    uint32_t bottom = stack->bottom;
    struct frame_list list = { 0, (top - bottom) / l->frame_size, stack->whole, stack->transient,
                               NULL };
    if (!list.count || !(list.offset = stacks_lend(area, list_bytes(list))))
        return (struct frame_list){ .whole = !list.count && list.whole,
                                    .transient = list.transient };
    if (stack == stack_running(area))
        stack_put_down_calls(area);
    list.measured = atomic_exchange(&stack->measured, NULL);
    struct listed_frame *listed = in_area(area, list.offset);
    for (uint32_t i = 0; i < list.count; i++) {
        const struct frame *frame = frame_at(owner, bottom + (i + 1) * l->frame_size);
        uint32_t node = frame->node;
        if (node_number(l, node) < owner->node_count)
            listed[i] =
                (struct listed_frame){ tree_describe(owner, node), frame_sp(frame) + moved };
        else
            listed[i] = (struct listed_frame){ 0 };
    }
    return list;
}

void calls_restore(struct thread_area *area, struct frame_list list)
{
    const struct listed_frame *listed = in_area(area, list.offset);
    if (stack_begin(area, area->variant, list.whole)) {
        stack_running(area)->transient = list.transient;
        for (uint32_t i = 0; i < list.count && !process_is_leaving(); i++)
            if (listed[i].transfer.target)
                calls_reopen(area, listed[i].transfer, listed[i].sp);
        stack_running(area)->measured = list.measured;
        stack_take_up_calls(area);
    }
    if (list.count)
        stacks_take_back(area, list.offset, list_bytes(list));
}

static struct frame_list take_running(struct thread_area *area)
{
    struct call_stack *stack = stack_running(area);
    struct frame_list list = calls_list(area, stack, stack->top, 0);
    stack_close(area, stack);
    return list;
}

void calls_change_variant(struct thread_area *area)
{
    struct call_stack old = *stack_running(area);
    calls_restore(area, take_running(area));
    if (!area->stack)
        return;
    stack_running(area)->interrupted = old.interrupted;
    stack_running(area)->interrupted_pc = old.interrupted_pc;
    stack_running(area)->interrupted_sp = old.interrupted_sp;
}

void calls_begin_again(struct thread_area *area, bool with_code)
{
    stacks_close_others(area);
    struct frame_list list =
        area->stack ? take_running(area) : (struct frame_list){ .whole = area->is_new_thread };
    tree_open(area, with_code);
    calls_restore(area, list);
}
