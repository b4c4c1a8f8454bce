#include "agent/runtime/ledger/trails.h"

static uint32_t above_roots(const struct thread_area *area)
{
    return process.config.separate_threads ? row_for(row_head(ROW_THREAD, 0), area->tid, 0) : 0;
}

static uint32_t anchor_of(uint32_t trail)
{
    return row_at(trail)->anchor ?: trail;
}

static uint32_t add(uint32_t caller, int32_t site, arena_place function, bool nested)
{
    return row_add(&(struct ledger_row){ .head = row_head(ROW_TRAIL, caller),
                                         .detail = nested ? 0 : site,
                                         .subject = function,
                                         .site = site,
                                         .anchor = nested ? anchor_of(caller) : 0 });
}

/* When rows run short, a new call gives up its callers. What is charged still has its line. */
static uint32_t extend(const struct thread_area *area, uint32_t caller, int32_t site,
                       const struct context *callee)
{
    bool nested = callee->flags & CONTEXT_NESTED;
    uint32_t trail = row_find(row_head(ROW_TRAIL, caller), nested ? 0 : site, callee->place);
    if (trail || !rows_exceed(5) || callee->flags & CONTEXT_ALLOCATOR)
        return trail ?: add(caller, site, callee->place, nested);
    ledger()->trails_cut = true;
    return row_for(row_head(ROW_TRAIL, above_roots(area)), 0, callee->place);
}

/* The trail of a context that recursion has led back to, down from that of its anchor. */
static uint32_t retrace(const struct thread_area *area, uint32_t trail, uint32_t wanted)
{
    for (uint32_t reached = context_numbered(area, wanted)->anchor; reached != wanted;) {
        uint32_t next = wanted;
        while (context_numbered(area, next)->parent != reached)
            next = context_numbered(area, next)->parent;
        const struct origin *origin = origin_of(area, context_numbered(area, next)->first_in);
        while (origin->caller != reached && origin->next_in)
            origin = origin_of(area, origin->next_in);
        trail = extend(area, trail, origin->site, context_numbered(area, next));
        reached = next;
    }
    return trail;
}

static uint32_t follow(const struct thread_area *area, uint32_t caller, uint32_t node)
{
    const struct origin *origin = origin_of(area, node);
    const struct context *callee = context_numbered(area, origin->callee);
    if (callee->flags & CONTEXT_STUB)
        return caller;
    if (callee->parent != origin->caller)
        return retrace(area, anchor_of(caller), origin->callee);
    return extend(area, caller, origin->caller ? origin->site : 0, callee);
}

static struct node_trail *memory_of(const struct thread_area *area, uint32_t node)
{
    return (struct node_trail *)in_area(area, process.layout.node_trails) +
           (node - process.layout.nodes) / NODE_TRAIL_STEP;
}

static struct frame *beside(struct frame *frame, ptrdiff_t steps)
{
    return (struct frame *)((char *)frame + steps * process.layout.frame_size);
}

uint32_t trail_of(struct thread_area *area, struct frame *top)
{
    struct frame *frame = top;
    while (frame->node != process.layout.nodes && !frame->trail)
        frame = beside(frame, -1);
    uint32_t trail = frame->node == process.layout.nodes ? above_roots(area) : frame->trail;
    while (frame != top) {
        frame = beside(frame, 1);
        struct node_trail *known = memory_of(area, frame->node);
        if (known->caller != trail || !known->trail)
            *known = (struct node_trail){ trail, follow(area, trail, frame->node), 0 };
        frame->trail = trail = known->trail;
    }
    return trail;
}

uint32_t trail_to(struct thread_area *area, struct frame *frame, arena_place instruction)
{
    uint32_t trail = trail_of(area, frame);
    int32_t site = (int32_t)(instruction - row_at(trail)->subject);
    return row_find(row_head(ROW_TRAIL, trail), site, 0) ?: add(trail, site, 0, false);
}

uint32_t trail_account(struct thread_area *area, struct frame *frame)
{
    uint32_t trail = trail_of(area, frame);
    struct node_trail *known = memory_of(area, frame->node);
    if (known->trail != trail)
        return row_for(row_head(ROW_ACCOUNT, trail), 0, area->number);
    if (!known->account)
        known->account = row_for(row_head(ROW_ACCOUNT, trail), 0, area->number);
    return known->account;
}
