/* harvest.c - from a thread's counters to a tally. The counters only grow; each harvest takes what
 * they have gained on a baseline, so that dumps add up to the whole. */
#include <string.h>

#include "agent/tracer/translate/ranks.h"
#include "agent/tracer/translate/snapshot.h"

enum { MAX_PATH_DEPTH = 1024 };

typedef VECTOR(int64_t) count_list;

/* The slots of one site and callee, added up. They are far fewer than the slots. */
struct arc {
    uint64_t key; /* of a slot, without its context */
    bool muted, stub;
    int64_t calls;
    int64_t cost[];
};

struct harvest {
    struct stay *stay;
    const struct arena_layout *layout;
    bool last; /* no later harvest needs a baseline */
    struct snapshot snapshot;
    struct tally *tally;
    struct tally_part *part;
    VECTOR(uint64_t) objects; /* the symbols' numbers, by the arena's */

    /* Of all the threads of the part so far. */
    count_list edge_counts, meter_counts;
    struct table stub_costs; /* arena_place of the call -> costs */
    struct ranks self_rows;  /* finds rows of part->self, until it must be searched */

    /* Of one thread. */
    struct table arcs;
    bool paths_are_new;  /* no context can have the path of another, or of an earlier harvest */
    uint32_t *path_rows; /* by context, plus one */
    struct profile_inclusive *function_costs; /* by function */
};

/* Replaces each word by its gain, and the baseline by the word. Unchanged pages stay untouched. */
static void take_gains(int64_t *words, int64_t *baseline, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int64_t value = words[i];
        words[i] -= baseline[i];
        if (words[i])
            baseline[i] = value;
    }
}

/* NULL if there are none to add. A run that is harvested only at its end touches no baseline. */
static int64_t *gains_at(struct harvest *h, const struct area_view *view, uint64_t offset,
                         size_t count)
{
    int64_t *words = (int64_t *)(h->snapshot.bytes + offset);
    if (view->has_baseline)
        take_gains(words, (int64_t *)(view->baseline + offset), count);
    for (size_t i = 0; h->tally && i < count; i++)
        if (words[i])
            return words;
    return NULL;
}

static void add_gains(struct harvest *h, const struct area_view *view, uint64_t offset,
                      size_t count, count_list *sums)
{
    const int64_t *gains = gains_at(h, view, offset, count);
    if (h->tally && sums->count < count) {
        vector_reserve(sums, count);
        memset(sums->items + sums->count, 0, (count - sums->count) * sizeof *sums->items);
        sums->count = count;
    }
    for (size_t i = 0; gains && i < count; i++)
        sums->items[i] += gains[i];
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
    else if (context != CONTEXT_ROOT)
        h->paths_are_new = false;
    uint32_t row = (h->paths_are_new ? table_append : table_intern)(&h->part->paths, &path);
    h->path_rows[number] = row + 1;
    return row;
}

/* A library that was loaded again has two numbers for each function. */
static bool functions_are_distinct(const struct records *records)
{
    struct ranks entries;
    ranks_init(&entries);
    for (uint32_t i = 1; i < records->function_count; i++)
        ranks_add(&entries, records->functions[i].entry);
    bool distinct = entries.count == records->function_count - 1;
    ranks_free(&entries);
    return distinct;
}

static struct arc *arc_of(struct harvest *h, const struct slot *slot)
{
    const struct records *records = &h->snapshot.records;
    uint64_t key = slot->key - slot_key(key_context(slot->key), 0, 0);
    uint32_t known = h->arcs.count, row = table_intern(&h->arcs, &key);
    struct arc *arc = table_key(&h->arcs, row);
    if (row == known) {
        arc->muted = records_edge(records, key_site(key)).flags & EDGE_MUTED;
        arc->stub = records->functions[key_function(key)].stub;
    }
    return arc;
}

static void add_slot(struct harvest *h, uint32_t number)
{
    const struct slot *slot = snapshot_slot(&h->snapshot, h->layout, number);
    if (key_function(slot->key) >= h->snapshot.records.function_count)
        return;
    struct arc *arc = arc_of(h, slot);
    int64_t calls = arc->muted ? 0 : slot->calls;
    if (!calls && !slot->cost[0])
        return;
    arc->calls += calls;
    add_costs(h, arc->cost, slot->cost);
    if (!arc->stub && key_context(slot->key) != slot->context) {
        uint32_t row = path_row(
            h, slot->context >= FIRST_SLOT && slot->context < number ? slot->context : number, 0);
        add_inclusive(h, table_value(&h->part->paths, row), calls, slot->cost);
    }
}

static void add_arc(struct harvest *h, const struct arc *arc)
{
    const struct records *records = &h->snapshot.records;
    uint32_t function = key_function(arc->key), site = key_site(arc->key);
    struct arena_edge edge = records_edge(records, site);
    if (!arc->calls && !arc->cost[0])
        return;
    if (edge.flags & EDGE_CALL && !(arc->key & SITE_AGAIN))
        h->edge_counts.items[site] += arc->calls;

    arena_place callee = records->functions[function].entry;
    arena_place from = edge.count ? records->places[edge.first + edge.count - 1] : callee;
    if (arc->stub) {
        add_costs(h, table_at(&h->stub_costs, &from), arc->cost);
        return;
    }
    struct tally_call call = { unpack(h, from), unpack(h, callee) };
    add_inclusive(h, function_cost(h, function), arc->calls, arc->cost);
    if (edge.count)
        add_inclusive(h, table_at(&h->part->calls, &call), arc->calls, arc->cost);
}

static void harvest_slots(struct harvest *h, const struct area_view *view)
{
    const struct arena_layout *l = h->layout;
    const struct snapshot *s = &h->snapshot;
    h->path_rows = xcalloc(s->slot_count, sizeof *h->path_rows);
    h->paths_are_new = h->part && !h->part->paths.count && h->stay->config.call_paths &&
                       functions_are_distinct(&s->records);
    if (h->paths_are_new)
        table_reserve(&h->part->paths, s->slot_count);
    table_init(&h->arcs, sizeof(uint64_t),
               sizeof(struct arc) - sizeof(uint64_t) + l->columns * sizeof(int64_t));
    for (uint32_t i = FIRST_SLOT; i < s->slot_count; i++)
        if (gains_at(h, view, l->slots + (uint64_t)i * l->slot_size + offsetof(struct slot, calls),
                     1 + l->columns))
            add_slot(h, i);
    for (uint32_t row = 0; row < h->arcs.count; row++)
        add_arc(h, table_key(&h->arcs, row));
    table_free(&h->arcs);
    free(h->path_rows);
}

static void harvest_calls(struct harvest *h, const struct area_view *view)
{
    const struct arena_layout *l = h->layout;
    const struct snapshot *s = &h->snapshot;
    h->function_costs = xcalloc(s->records.function_count, (1 + l->columns) * sizeof(int64_t));
    harvest_slots(h, view);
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
    free(h->function_costs);
}

static void append_self(void *context, uint64_t packed)
{
    struct harvest *h = context;
    struct place place = unpack(h, packed);
    table_append(&h->part->self, &place);
}

/* An empty table gets its rows in the order of their addresses. It then needs no index, and all
 * that follows, from naming to encoding, goes through the symbols and lines in one sweep. */
static void lay_out_self(struct harvest *h, const int64_t *insn_counts)
{
    const struct records *records = &h->snapshot.records;
    if (h->part->self.count)
        return;
    for (uint32_t i = 0; i < records->insn_count; i++)
        if (insn_counts[i] && !records->traits[i].stub)
            ranks_add(&h->self_rows, records->places[i]);
    table_reserve(&h->part->self, h->self_rows.count);
    ranks_assign(&h->self_rows, append_self, h);
}

static int64_t *self_costs(struct harvest *h, arena_place packed)
{
    uint32_t row = ranks_find(&h->self_rows, packed);
    if (row != TABLE_NONE)
        return table_value(&h->part->self, row);
    struct place place = unpack(h, packed);
    return table_at(&h->part->self, &place);
}

static void add_insn(struct harvest *h, uint32_t insn, int64_t count)
{
    struct arena_traits traits = h->snapshot.records.traits[insn];
    if (traits.stub)
        return;
    int64_t *costs = self_costs(h, h->snapshot.records.places[insn]);
    for (uint32_t events = h->stay->config.events; events; events &= events - 1)
        *costs++ += count * traits_cost(traits, __builtin_ctz(events));
}

static void add_meter(struct harvest *h, uint32_t number, int64_t count)
{
    const struct records *records = &h->snapshot.records;
    struct arena_meter meter = records->meters[number];
    if (meter.insn < records->insn_count && meter.event < EVENT_COUNT &&
        h->layout->column_of[meter.event] >= 0 && !records->traits[meter.insn].stub)
        self_costs(h, records->places[meter.insn])[h->layout->column_of[meter.event]] += count;
}

static void add_self(struct harvest *h, const int64_t *insn_counts)
{
    lay_out_self(h, insn_counts);
    for (uint32_t i = 0; i < h->snapshot.records.insn_count; i++)
        if (insn_counts[i])
            add_insn(h, i, insn_counts[i]);
    for (uint32_t i = 0; i < h->meter_counts.count && i < h->snapshot.records.meter_count; i++)
        if (h->meter_counts.items[i])
            add_meter(h, i, h->meter_counts.items[i]);
    for (uint32_t row = 0; row < h->stub_costs.count; row++)
        add_costs(h, self_costs(h, *(const arena_place *)table_key(&h->stub_costs, row)),
                  table_value(&h->stub_costs, row));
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

/* Turns the edges' counts into those of instructions. The caller frees them. */
static int64_t *count_instructions(struct harvest *h)
{
    const struct records *records = &h->snapshot.records;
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
    for (uint32_t i = 0; i < records->insn_count; i++)
        counts[i + 1] += counts[i];
    return counts;
}

static void end_part(struct harvest *h)
{
    if (!h->part)
        return;
    int64_t *counts = count_instructions(h);
    add_self(h, counts);
    if (h->stay->config.collect_jumps)
        add_jumps(h, counts);
    free(counts);
    h->edge_counts.count = h->meter_counts.count = 0;
    table_free(&h->stub_costs);
    ranks_free(&h->self_rows);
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
    view->has_baseline |= !h->last;
    add_gains(h, view, h->layout->edge_counts, s->records.edge_count, &h->edge_counts);
    add_gains(h, view, h->layout->meter_counts, s->records.meter_count, &h->meter_counts);
    harvest_calls(h, view);

    if (stay->config.separate_threads)
        end_part(h);
    if (stay->config.separate_threads && s->gone)
        view->shared->reusable = true;
}

void harvest_stay(struct stay *stay, struct tally *tally, bool last)
{
    struct harvest h = { .stay = stay, .layout = &stay->layout, .last = last, .tally = tally };
    table_init(&h.stub_costs, sizeof(arena_place), h.layout->columns * sizeof(int64_t));
    ranks_init(&h.self_rows);
    if (tally)
        tally_set_columns(tally, NULL, 0, stay->config.events);
    snapshot_init(&h.snapshot, stay);
    for (uint32_t i = 0, count = arena_update_areas(stay); i < count; i++)
        harvest_area(&h, i);
    if (tally && h.part)
        tally->flags |= (stay->header->paths_cut ? PROFILE_PATHS_CUT : 0) |
                        (stay->header->stacks_switched ? PROFILE_GRAPH_APPROXIMATE : 0);
    end_part(&h);
    snapshot_free(&h.snapshot);
    vector_free(&h.objects);
    vector_free(&h.edge_counts);
    vector_free(&h.meter_counts);
}
