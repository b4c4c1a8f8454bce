/* stacks.c - each thread's stack, from its frames, and the count of blocks run. */
#include "agent/tracer/translate/snapshot.h"

typedef VECTOR(struct engine_frame) frame_list;

static void list_open_calls(struct stay *stay, const struct snapshot *s, frame_list *frames)
{
    const struct arena_layout *l = &stay->layout;
    for (size_t i = s->running.count; i-- > 0;) {
        const struct open_call *call = &s->running.items[i];
        struct origin origin = snapshot_origin(s, call->node);
        struct engine_frame shown = { .calls = snapshot_sums(s, l, call->node)[0] };
        if (!stay_place(stay, snapshot_context(s, origin.callee).place, &shown.place))
            continue;
        for (int event = 0; event < EVENT_COUNT; event++)
            if (l->column_of[event] >= 0 && !s->torn)
                shown.cost[event] = call->cost[l->column_of[event]];
        unsigned flags =
            snapshot_context(s, origin.caller).flags | snapshot_context(s, origin.callee).flags;
        if (origin.caller && frames->count && !(flags & CONTEXT_SCRIPT))
            stay_place(stay, snapshot_context(s, origin.caller).place + origin.site,
                       &frames->items[frames->count - 1].place);
        vector_push(frames, shown);
    }
    const struct object *object;
    pthread_mutex_lock(&stay->lock);
    if (s->asking && frames->count)
        unwinder_place(stay->unwinder, s->registers.app_pc - 1, &object,
                       &frames->items[frames->count - 1].place);
    pthread_mutex_unlock(&stay->lock);
}

/* A thread that has been blocked since the switch has no frames yet. */
static void list_unwound_frames(struct stay *stay, const struct snapshot *s, frame_list *frames)
{
    struct unwound_frame unwound[AREA_MAX_UNWOUND];
    bool whole;
    for (size_t i = serve_unwind(stay, &s->registers, unwound, COUNT_OF(unwound), &whole);
         i-- > 0;) {
        struct engine_frame shown = { 0 };
        const struct object *object;
        pthread_mutex_lock(&stay->lock);
        if (unwinder_place(stay->unwinder, unwound[i].pc - 1, &object, &shown.place))
            vector_push(frames, shown);
        pthread_mutex_unlock(&stay->lock);
    }
}

void harvest_stacks(struct stay *stay,
                    void (*visit)(void *context, const struct engine_stack *stack), void *context)
{
    struct snapshot s = { 0 };
    frame_list frames = { 0 };
    for (uint32_t i = 0, count = arena_update_areas(stay); i < count; i++) {
        pid_t tid = snapshot_take(&s, stay, i) && !s.gone ? arena_host_id(stay, s.tid) : 0;
        if (!tid)
            continue;
        frames.count = 0;
        (s.running.count ? list_open_calls : list_unwound_frames)(stay, &s, &frames);
        visit(context, &(struct engine_stack){ stay->host.pid, tid, frames.items, frames.count });
    }
    vector_free(&frames);
    snapshot_free(&s);
}

uint64_t harvest_block_count(struct stay *stay)
{
    struct records records;
    count_list counters = { 0 };
    uint64_t total = stay->blocks_flushed;
    records_read(&records, stay);
    for (uint32_t i = 0, count = arena_update_areas(stay); i < count; i++) {
        if (arena_area(stay, i)->shared->generation != stay->header->contents.generation)
            continue;
        counts_read(&counters, stay, i, stay->layout.counters, records.counter_count);
        for (size_t counter = 0; counter < counters.count; counter++)
            total += counters.items[counter];
    }
    vector_free(&counters);
    return total;
}
