/* From a thread's counts to a tally. They only grow; each harvest takes what they have gained on a
 * baseline, so that dumps add up to the whole. */
#include "agent/tracer/translate/harvest.h"

#include <errno.h>
#include <string.h>

#include "agent/tracer/translate/ledger.h"

/* Replaces each count by its gain. The baseline becomes the counts, unless it is needed no more. */
static void take_gains(count_list *counts, count_list *baseline, bool last)
{
    size_t known = baseline->count < counts->count ? baseline->count : counts->count;
    cost_subtract(counts->items, baseline->items, known);
    if (last)
        return;
    counts_extend(baseline, counts->count);
    cost_add(baseline->items, counts->items, counts->count);
}

static void move_baseline(struct snapshot *s, struct baseline *baseline, bool last)
{
    if (baseline->generation != s->generation)
        baseline->counters.count = baseline->meters.count = 0;
    if (baseline->tree_generation != s->tree_generation)
        baseline->sums.count = 0;
    baseline->generation = s->generation;
    baseline->tree_generation = s->tree_generation;
    baseline->sequence = s->sequence - s->torn;
    take_gains(&s->counters, &baseline->counters, last);
    take_gains(&s->meters, &baseline->meters, last);
    take_gains(&s->sums, &baseline->sums, last);
}

/* What the innermost call has run since it last made one was in a register. The counters have it.
 */
static void recover_running_count(struct harvest *h, struct baseline *baseline, bool last)
{
    struct snapshot *s = &h->snapshot;
    int64_t missing = harvest_instructions(h);
    for (uint32_t node = 1; node < s->node_count; node++)
        if (!snapshot_origin(s, node).caller)
            cost_subtract(&missing, snapshot_sums(s, h->layout, node) + 1, 1);
    for (size_t i = 0; missing > 0 && i < s->running.count; i++) {
        uint32_t node = s->running.items[i].node;
        int64_t *instructions = snapshot_sums(s, h->layout, node) + 1;
        cost_add(instructions, &missing, 1);
        if (!last)
            cost_add(baseline->sums.items + (instructions - s->sums.items), &missing, 1);
        if (!snapshot_origin(s, node).caller)
            break;
    }
}

static void add_list(count_list *sums, const count_list *gains)
{
    counts_extend(sums, gains->count);
    cost_add(sums->items, gains->items, gains->count);
}

static void end_part(struct harvest *h)
{
    if (h->part)
        harvest_code(h);
    h->counters.count = h->meters.count = 0;
    table_free(&h->stub_costs);
    h->part = NULL;
}

/* After a snapshot, every object that it can refer to has been numbered. */
static void update_objects(struct harvest *h)
{
    struct stay *stay = h->stay;
    pthread_mutex_lock(&stay->lock);
    while (h->objects.count < stay->objects.count)
        vector_push(&h->objects, stay->objects.items[h->objects.count].object->number);
    pthread_mutex_unlock(&stay->lock);
}

static struct tally_part *open_part(const struct harvest *h)
{
    const struct stay *stay = h->stay;
    if (h->of_predecessors)
        return tally_sum(h->tally, stay->program);
    pid_t tid = stay->config.separate_threads ? (pid_t)(h->snapshot.tid & INT32_MAX) : 0;
    struct tally_part *part = tally_part(h->tally, stay->host.pid, tid, stay->command);
    part->thread_ended = h->of_ended_thread && !stay->translator->file_for_each;
    if (stay->host.pid != stay->translator->root || part->thread_ended)
        tally_set_program(part, stay->program);
    return part;
}

static void copy_counts(count_list *to, const count_list *from, size_t count)
{
    to->count = 0;
    counts_extend(to, count);
    memcpy(to->items, from->items, (from->count < count ? from->count : count) * sizeof *to->items);
}

/* Puts in the snapshot the counts as they were when the stay began. */
static void wind_back(struct snapshot *s, const struct baseline *handover)
{
    copy_counts(&s->counters, &handover->counters, s->counters.count);
    copy_counts(&s->meters, &handover->meters, s->meters.count);
    copy_counts(&s->sums, &handover->sums, s->sums.count);
    s->sequence = handover->sequence;
    s->torn = false;
}

static void add_thread(struct harvest *h, struct baseline *baseline, bool last)
{
    const struct stay *stay = h->stay;
    const struct snapshot *s = &h->snapshot;
    if (s->torn)
        h->tally->flags |= PROFILE_RECOVERED;
    if (s->torn && h->layout->columns == 1)
        recover_running_count(h, baseline, last);
    if (!h->part)
        h->part = open_part(h);
    h->tally->seen |= stay->config.pins.level ? stay->header->pins.seen : SEEN_LAPSE;
    if (stay->header->callers_lost)
        h->tally->flags |= PROFILE_GRAPH_APPROXIMATE;
    add_list(&h->counters, &s->counters);
    add_list(&h->meters, &s->meters);
    harvest_calls(h);
    if (stay->config.separate_threads)
        end_part(h);
}

/* False if the agent has no room to read it. */
static bool harvest_area(struct harvest *h, uint32_t number, bool last)
{
    struct area_view *view = arena_area(h->stay, number);
    struct snapshot *s = &h->snapshot;
    bool ended = h->of_ended_thread = view->shared->awaits_harvest;
    if (h->of_predecessors ? view->handover.sequence == view->baseline.sequence
                           : !ended && view->shared->state != THREAD_RUNNING &&
                                 view->shared->sequence == view->baseline.sequence)
        return true;
    s->takes_measured = true;
    if (!snapshot_take(s, h->stay, number))
        return false;
    if (h->of_predecessors)
        wind_back(s, &view->handover);
    update_objects(h);
    move_baseline(s, &view->baseline, last);
    if (h->tally && h->objects.count && s->node_count)
        add_thread(h, &view->baseline, last);
    measure_harvest(&s->measured, h->stay, number, h->tally, s->tid);
    if (ended) {
        view->shared->awaits_harvest = false;
        view->shared->reusable = true;
    }
    return true;
}

static void harvest_areas(struct stay *stay, struct tally *tally, uint32_t first, uint32_t end,
                          bool last)
{
    struct harvest h = { .stay = stay, .layout = &stay->layout, .tally = tally };
    uint32_t mapped = arena_update_areas(stay);
    bool whole = mapped >= end;
    table_init(&h.stub_costs, sizeof(arena_place), h.layout->columns * sizeof(int64_t));
    if (tally)
        tally_set_columns(tally, NULL, 0, stay->config.events);
    h.of_predecessors = stay->has_predecessors;
    for (uint32_t number = 0; h.of_predecessors && number < mapped; number++)
        whole &= harvest_area(&h, number, false);
    end_part(&h);
    h.of_predecessors = false;
    stay->has_predecessors = false;
    for (uint32_t number = first; number < end && number < mapped; number++)
        whole &= harvest_area(&h, number, last);
    if (!whole && tally)
        tally_gap(
            tally,
            "livegrind's agent had no memory left to read all threads of process %d; raise its "
            "limit on address space (ulimit -v), or lower --max-memory",
            stay->host.pid);
    end_part(&h);
    measure_end_harvest(stay, tally);
    snapshot_free(&h.snapshot);
    vector_free(&h.objects);
    vector_free(&h.counters);
    vector_free(&h.meters);
}

void harvest_stay(struct stay *stay, struct tally *tally, bool last)
{
    harvest_areas(stay, tally, 0, stay->header->contents.areas % (RUNTIME_MAX_THREADS + 1), last);
    ledger_harvest(stay, tally);
}

void harvest_postpone(struct stay *stay)
{
    struct snapshot s = { 0 };
    bool whole = true;
    for (uint32_t number = 0, count = arena_update_areas(stay); number < count; number++) {
        struct baseline *handover = &arena_area(stay, number)->handover;
        s.counters = handover->counters, s.meters = handover->meters, s.sums = handover->sums;
        whole &= snapshot_count(&s, stay, number);
        *handover = (struct baseline){ s.counters, s.meters, s.sums, .sequence = s.sequence };
        s.counters = s.meters = s.sums = (count_list){ 0 };
    }
    snapshot_free(&s);
    stay->has_predecessors = whole;
}

void harvest_thread(struct stay *stay, struct tally *tally, uint32_t area_number)
{
    harvest_areas(stay, tally, area_number, area_number + 1, false);
}

void harvest_ended_threads(struct stay *stay)
{
    for (uint32_t number = 0, count = arena_update_areas(stay); number < count; number++)
        if (arena_area(stay, number)->shared->awaits_harvest)
            harvest_thread(stay, stay_keeping(stay), number);
    tally_fold_ended(&stay->translator->kept);
}
