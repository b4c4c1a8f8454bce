/* harvest.c - from a thread's counters to a tally. The counters only grow; each harvest takes what
 * they have gained on a baseline, so that dumps add up to the whole. */
#include <string.h>

#include "agent/tracer/translate/snapshot.h"

enum { MAX_PATH_DEPTH = 1024 };

struct harvest {
    struct stay *stay;
    const struct arena_layout *layout;
    struct snapshot snapshot;
    struct tally *tally;
    struct tally_part *part;
    VECTOR(uint64_t) objects;                 /* the symbols' numbers, by the arena's */
    VECTOR(int64_t) edge_counts;              /* of all the threads of the part so far */
    uint32_t *path_rows;                      /* of one thread's contexts, plus one */
    struct profile_inclusive *function_costs; /* the same, by function */
};

/* Replaces each word by its gain, and the baseline by the word. Unchanged pages stay untouched. */
static bool take_gains(int64_t *words, int64_t *baseline, size_t count)
{
    bool changed = false;
    for (size_t i = 0; i < count; i++) {
        int64_t value = words[i];
        words[i] -= baseline[i];
        if (words[i])
            baseline[i] = value;
        changed |= words[i] != 0;
    }
    return changed;
}

static int64_t *gains_at(struct harvest *h, const struct area_view *view, uint64_t offset,
                         size_t count)
{
    int64_t *words = (int64_t *)(h->snapshot.bytes + offset);
    return take_gains(words, (int64_t *)(view->baseline + offset), count) && h->tally ? words
                                                                                      : NULL;
}

static struct place unpack(const struct harvest *h, arena_place packed)
{
    size_t number = packed >> PLACE_OBJECT_SHIFT;
    return (struct place){ h->objects.items[number < h->objects.count ? number : 0],
                           packed & PLACE_ADDRESS_MASK };
}

static struct place last_place(const struct harvest *h, struct arena_edge edge)
{
    return unpack(h, h->snapshot.records.places[edge.first + edge.count - 1]);
}

static struct place function_place(const struct harvest *h, uint32_t function)
{
    return unpack(h, h->snapshot.records.functions[function].entry);
}

static void add_costs(const struct harvest *h, int64_t *to, const int64_t *costs)
{
    for (uint32_t column = 0; column < h->layout->columns; column++)
        to[column] += costs[column];
}

static void add_inclusive(const struct harvest *h, struct profile_inclusive *to, int64_t calls,
                          const int64_t *costs)
{
    to->calls += calls;
    add_costs(h, to->cost, costs);
}

static struct profile_inclusive *function_cost(const struct harvest *h, uint32_t function)
{
    return (struct profile_inclusive *)((int64_t *)h->function_costs +
                                        (size_t)function * (1 + h->layout->columns));
}

/* The row of the path that ends with a slot's call. */
static uint32_t path_row(struct harvest *h, uint32_t number, int depth) // NOLINT(misc-no-recursion)
{
    uint64_t key = snapshot_slot(&h->snapshot, h->layout, number)->key;
    uint32_t context = key_context(key);
    if (h->path_rows[number])
        return h->path_rows[number] - 1;
    struct tally_path path = {
        PROFILE_NO_PARENT, function_place(h, key_function(key) % h->snapshot.records.function_count)
    };
    if (context >= FIRST_SLOT && context < number && depth < MAX_PATH_DEPTH)
        path.parent = path_row(h, context, depth + 1);
    h->path_rows[number] = table_intern(&h->part->paths, &path) + 1;
    return h->path_rows[number] - 1;
}

static void add_slot(struct harvest *h, uint32_t number)
{
    const struct records *records = &h->snapshot.records;
    const struct slot *slot = snapshot_slot(&h->snapshot, h->layout, number);
    uint32_t function = key_function(slot->key), site = key_site(slot->key);
    struct arena_edge edge = records_edge(records, site);
    int64_t calls = edge.flags & EDGE_MUTED ? 0 : slot->calls;
    if (function >= records->function_count || (!calls && !slot->cost[0]))
        return;
    if (edge.flags & EDGE_CALL && !(slot->key & SITE_AGAIN))
        h->edge_counts.items[site] += calls;

    struct tally_call call = { .callee = function_place(h, function) };
    call.site = edge.count ? last_place(h, edge) : call.callee;
    if (records->functions[function].stub) {
        add_costs(h, table_at(&h->part->self, &call.site), slot->cost);
        return;
    }
    add_inclusive(h, function_cost(h, function), calls, slot->cost);
    if (edge.count)
        add_inclusive(h, table_at(&h->part->calls, &call), calls, slot->cost);
    if (key_context(slot->key) != slot->context) {
        uint32_t row = path_row(
            h, slot->context >= FIRST_SLOT && slot->context < number ? slot->context : number, 0);
        add_inclusive(h, table_value(&h->part->paths, row), calls, slot->cost);
    }
}

static void harvest_calls(struct harvest *h, const struct area_view *view)
{
    const struct arena_layout *l = h->layout;
    const struct snapshot *s = &h->snapshot;
    h->path_rows = xcalloc(s->slot_count, sizeof *h->path_rows);
    h->function_costs = xcalloc(s->records.function_count, (1 + l->columns) * sizeof(int64_t));
    for (uint32_t i = FIRST_SLOT; i < s->slot_count; i++)
        if (gains_at(h, view, l->slots + (uint64_t)i * l->slot_size + offsetof(struct slot, calls),
                     1 + l->columns))
            add_slot(h, i);

    for (uint32_t i = 1; i < s->records.function_count; i++) {
        struct profile_inclusive *sum = function_cost(h, i);
        const int64_t *nested =
            gains_at(h, view, l->cells + (uint64_t)i * l->cell_size + offsetof(struct cell, nested),
                     l->columns);
        for (uint32_t column = 0; nested && column < l->columns; column++)
            sum->cost[column] -= nested[column];
        if (h->tally && (sum->calls || sum->cost[0]) && !s->records.functions[i].stub) {
            struct place entry = function_place(h, i);
            add_inclusive(h, table_at(&h->part->inclusive, &entry), sum->calls, sum->cost);
        }
    }
    free(h->path_rows);
    free(h->function_costs);
}

static void harvest_meters(struct harvest *h, const struct area_view *view)
{
    const struct records *records = &h->snapshot.records;
    const int64_t *gains = gains_at(h, view, h->layout->meter_counts, records->meter_count);
    for (uint32_t i = 0; gains && i < records->meter_count; i++) {
        struct arena_meter meter = gains[i] ? records->meters[i] : (struct arena_meter){ 0 };
        if (!gains[i] || meter.insn >= records->insn_count || meter.event >= EVENT_COUNT ||
            h->layout->column_of[meter.event] < 0 || records->traits[meter.insn].stub)
            continue;
        struct place place = unpack(h, records->places[meter.insn]);
        ((int64_t *)table_at(&h->part->self, &place))[h->layout->column_of[meter.event]] +=
            gains[i];
    }
}

static void add_insn(struct harvest *h, uint32_t insn, int64_t count)
{
    struct arena_traits traits = h->snapshot.records.traits[insn];
    struct place place = unpack(h, h->snapshot.records.places[insn]);
    if (traits.stub)
        return;
    int64_t *costs = table_at(&h->part->self, &place);
    for (uint32_t events = h->stay->config.events; events; events &= events - 1)
        *costs++ += count * traits_cost(traits, __builtin_ctz(events));
}

/* A branch may have been translated more than once, and has then run as often as all its copies. */
static void add_jumps(struct harvest *h, const int64_t *insn_counts)
{
    const struct records *records = &h->snapshot.records;
    struct table executed, seen;
    table_init(&executed, sizeof(arena_place), sizeof(int64_t));
    table_init(&seen, sizeof(struct tally_jump), 0);
    for (uint32_t i = 0; i < records->insn_count; i++)
        if (insn_counts[i])
            *(int64_t *)table_at(&executed, &(arena_place){ records->places[i] }) += insn_counts[i];

    for (uint32_t i = 1; i < h->edge_counts.count; i++) {
        struct arena_edge edge = records_edge(records, i);
        if (!edge.count || !(edge.flags & (EDGE_JUMP | EDGE_BRANCH)) || !h->edge_counts.items[i])
            continue;
        struct tally_jump jump = { last_place(h, edge), unpack(h, edge.target) };
        struct profile_jump_counts *counts = table_at(&h->part->jumps, &jump);
        uint32_t seen_before = seen.count;
        counts->taken += h->edge_counts.items[i];
        if (edge.flags & EDGE_BRANCH && table_intern(&seen, &jump) == seen_before)
            counts->executed += *(int64_t *)table_at(
                &executed, &(arena_place){ records->places[edge.first + edge.count - 1] });
    }
    table_free(&executed);
    table_free(&seen);
}

/* Turns the edges' counts into those of instructions, which ends the part. */
static void flush_edges(struct harvest *h)
{
    const struct records *records = &h->snapshot.records;
    if (!h->part)
        return;
    int64_t *counts =
        xcalloc(records->insn_count + 1, sizeof *counts); /* at first, the steps between them */
    for (uint32_t i = 1; i < h->edge_counts.count; i++) {
        int64_t count = h->edge_counts.items[i];
        struct arena_edge edge = count ? records_edge(records, i) : (struct arena_edge){ 0 };
        if (!edge.count || edge.flags & (EDGE_SITE_ONLY | EDGE_MUTED))
            continue;
        counts[edge.first] += count;
        counts[edge.first + edge.count] -= count;
        if (edge.flags & EDGE_SELF_CALL) {
            struct tally_call call = { last_place(h, edge), unpack(h, edge.target) };
            ((struct profile_inclusive *)table_at(&h->part->calls, &call))->calls += count;
            ((struct profile_inclusive *)table_at(&h->part->inclusive, &call.callee))->calls +=
                count;
        }
    }
    for (uint32_t i = 0; i < records->insn_count; i++) {
        counts[i + 1] += counts[i];
        if (counts[i])
            add_insn(h, i, counts[i]);
    }
    if (h->stay->config.collect_jumps)
        add_jumps(h, counts);
    free(counts);
    h->edge_counts.count = 0;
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

static void harvest_area(struct harvest *h, uint32_t number)
{
    struct stay *stay = h->stay;
    struct area_view *view = arena_area(stay, number);
    struct snapshot *s = &h->snapshot;
    if (view->shared->state != THREAD_RUNNING && view->shared->sequence == view->harvested_sequence)
        return;
    snapshot_take(s, stay, number);
    snapshot_close_frames(s, h->layout);
    view->harvested_sequence = s->sequence - s->torn;
    update_objects(h);
    if (!h->objects.count || !s->records.function_count)
        return;

    if (h->tally && s->torn)
        h->tally->flags |= PROFILE_RECOVERED;
    if (h->tally && !h->part)
        h->part = tally_part(h->tally, stay->host.pid,
                             stay->config.separate_threads ? (pid_t)(s->tid & INT32_MAX) : 0,
                             stay->command);
    const int64_t *gains = gains_at(h, view, h->layout->edge_counts, s->records.edge_count);
    while (h->tally && h->edge_counts.count < s->records.edge_count)
        vector_push(&h->edge_counts, 0);
    for (uint32_t i = 0; gains && i < s->records.edge_count; i++)
        h->edge_counts.items[i] += gains[i];
    harvest_meters(h, view);
    harvest_calls(h, view);

    if (stay->config.separate_threads)
        flush_edges(h);
    if (stay->config.separate_threads && s->gone)
        view->shared->reusable = true;
}

void harvest_stay(struct stay *stay, struct tally *tally)
{
    struct harvest h = { .stay = stay, .layout = &stay->layout, .tally = tally };
    if (tally)
        tally_set_columns(tally, NULL, 0, stay->config.events);
    snapshot_init(&h.snapshot, stay);
    for (uint32_t i = 0, count = arena_update_areas(stay); i < count; i++)
        harvest_area(&h, i);
    if (tally && h.part)
        tally->flags |= (stay->header->paths_cut ? PROFILE_PATHS_CUT : 0) |
                        (stay->header->stacks_switched ? PROFILE_GRAPH_APPROXIMATE : 0);
    flush_edges(&h);
    snapshot_free(&h.snapshot);
    vector_free(&h.objects);
    vector_free(&h.edge_counts);
}
