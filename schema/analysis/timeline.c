#include "schema/analysis/timeline.h"

#include <sys/param.h>

static int compare_slices(const void *left, const void *right)
{
    const struct slice *a = left, *b = right;
    if (a->start_ns != b->start_ns)
        return a->start_ns < b->start_ns ? -1 : 1;
    if (a->end_ns != b->end_ns)
        return a->end_ns > b->end_ns ? -1 : 1;
    return !b->wait - !a->wait ?: (a->path > b->path) - (a->path < b->path);
}

static struct slice slice_within(const struct kept_call *call, uint32_t path, uint64_t start_ns,
                                 uint64_t time_ns)
{
    start_ns = MIN(start_ns, call->time_ns);
    return (struct slice){ start_ns, start_ns + MIN(time_ns, call->time_ns - start_ns),
                           .path = path };
}

static void nest(timeline *slices)
{
    VECTOR(uint64_t) ends = { 0 };
    for (size_t i = 0; i < slices->count; i++) {
        struct slice *slice = &slices->items[i];
        while (ends.count > 1 && ends.items[ends.count - 1] <= slice->start_ns)
            ends.count--;
        if (ends.count)
            slice->end_ns = MIN(slice->end_ns, ends.items[ends.count - 1]);
        slice->depth = ends.count;
        vector_push(&ends, slice->end_ns);
    }
    vector_free(&ends);
}

timeline timeline_of(const struct kept_call *call)
{
    timeline slices = { 0 };
    vector_push(&slices, slice_within(call, 0, 0, call->time_ns));
    for (size_t i = 0; i < call->spans.count; i++) {
        const struct call_span *span = &call->spans.items[i];
        if (span->path)
            vector_push(&slices, slice_within(call, span->path, span->start_ns, span->time_ns));
    }
    for (size_t i = 0; i < call->waits.count; i++) {
        const struct call_wait *wait = &call->waits.items[i];
        if (wait->count != 1 || wait->kind == WAIT_STALLED) /* when it happened is unknown */
            continue;
        vector_push(&slices, slice_within(call, wait->path, wait->start_ns, wait->time_ns));
        slices.items[slices.count - 1].wait = wait;
    }
    qsort(slices.items, slices.count, sizeof *slices.items, compare_slices);
    nest(&slices);
    return slices;
}
