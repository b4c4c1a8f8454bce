/* stacks.c - each thread's stack, from its shadow stack, and the count of blocks run. */
#include <unistd.h>

#include "agent/tracer/translate/snapshot.h"

typedef VECTOR(struct engine_frame) frame_list;

static void list_shadow_frames(struct stay *stay, const struct snapshot *s, frame_list *frames)
{
    const struct arena_layout *l = &stay->layout;
    for (uint32_t offset = s->bottom - l->frame_size; offset >= s->top; offset -= l->frame_size) {
        const struct frame *frame = in_area(s->area, offset);
        struct arena_arc arc = snapshot_frame_arc(s, l, offset);
        struct engine_frame shown = { 0 };
        if (!arc.function ||
            !stay_place(stay, s->records.functions[arc.function].entry, &shown.place))
            continue;
        int64_t costs[EVENT_COUNT];
        ledger_frame_cost(s->area, l, frame, costs);
        for (int event = 0; event < EVENT_COUNT; event++)
            if (l->column_of[event] >= 0 && !s->torn)
                shown.cost[event] = costs[l->column_of[event]];
        shown.calls = ((const struct account *)in_area(s->area, frame->arc))->count;

        struct arena_edge site = records_edge(&s->records, site_edge(arc.site));
        if (site.count && frames->count)
            stay_place(stay, s->records.places[site.first + site.count - 1],
                       &frames->items[frames->count - 1].place);
        vector_push(frames, shown);
    }
}

/* A thread that has been blocked since the switch has no shadow stack yet. */
static void list_unwound_frames(struct stay *stay, const struct snapshot *s, frame_list *frames)
{
    struct unwound_frame unwound[ARENA_MAX_UNWOUND];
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
    struct snapshot s;
    frame_list frames = { 0 };
    snapshot_init(&s, stay);
    for (uint32_t i = 0, count = arena_update_areas(stay); i < count; i++) {
        snapshot_take(&s, stay, i);
        pid_t tid = s.gone ? 0 : arena_host_id(stay, s.tid);
        if (!tid)
            continue;
        frames.count = 0;
        (s.top == s.bottom ? list_unwound_frames : list_shadow_frames)(stay, &s, &frames);
        visit(context, &(struct engine_stack){ stay->host.pid, tid, frames.items, frames.count });
    }
    vector_free(&frames);
    snapshot_free(&s);
}

uint64_t harvest_block_count(struct stay *stay)
{
    struct records records;
    records_read(&records, stay);
    uint64_t total = 0, *counts = xcalloc(records.edge_count, sizeof *counts);
    for (uint32_t i = 0, count = arena_update_areas(stay); i < count; i++) {
        ssize_t size = pread(stay->arena_fd, counts, records.edge_count * sizeof *counts,
                             (off_t)(arena_area_offset(stay, i) + stay->layout.edge_counts));
        for (ssize_t edge = 1; edge < size / (ssize_t)sizeof *counts; edge++)
            total += counts[edge];
    }
    free(counts);
    return total;
}
