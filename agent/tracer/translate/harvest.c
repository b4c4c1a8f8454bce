/* harvest.c - from a thread's counters to a tally. The counters only grow; each harvest takes what
 * they have gained on a baseline, so that dumps add up to the whole. */
#include <string.h>

#include "agent/tracer/translate/ranks.h"
#include "agent/tracer/translate/snapshot.h"

enum { MAX_PATH_DEPTH = 1024 };

typedef VECTOR(int64_t) count_list;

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
    bool paths_are_new;  /* no path can be the same as another, or as one of an earlier harvest */
    uint32_t *path_rows; /* by number, plus one */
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
static int64_t *gains_of(struct harvest *h, const struct area_view *view, uint32_t offset,
                         int64_t *words, size_t count)
{
    if (view->has_baseline)
        take_gains(words, (int64_t *)(view->baseline + baseline_offset(h->layout, offset)), count);
    for (size_t i = 0; h->tally && i < count; i++)
        if (words[i])
            return words;
    return NULL;
}

struct account_gains {
    int64_t count, cost[EVENT_COUNT];
};

static bool account_gains(struct harvest *h, const struct area_view *view, uint32_t offset,
                          struct account_gains *gains)
{
    const struct account *account = in_area(h->snapshot.area, offset);
    gains->count = account->count;
    ledger_account_cost(h->snapshot.area, h->layout, account, gains->cost);
    return gains_of(h, view, offset, (int64_t *)gains, 1 + h->layout->columns);
}

static void add_gains(struct harvest *h, const struct area_view *view, uint64_t offset,
                      size_t count, count_list *sums)
{
    const int64_t *gains = gains_of(h, view, offset, in_area(h->snapshot.area, offset), count);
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

static const struct path *path_numbered(const struct harvest *h, uint32_t number)
{
    return in_area(h->snapshot.area, path_offset(h->layout, number));
}

static uint32_t path_row(struct harvest *h, uint32_t number, int depth) // NOLINT(misc-no-recursion)
{
    const struct path *found = path_numbered(h, number);
    if (h->path_rows[number])
        return h->path_rows[number] - 1;
    struct tally_path path = {
        PROFILE_NO_PARENT, function_place(h, found->function % h->snapshot.records.function_count)
    };
    if (found->parent >= FIRST_PATH && found->parent < number && depth < MAX_PATH_DEPTH)
        path.parent = path_row(h, found->parent, depth + 1);
    else if (found->parent != PATH_ROOT)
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

static void harvest_paths(struct harvest *h, const struct area_view *view)
{
    const struct snapshot *s = &h->snapshot;
    h->path_rows = xcalloc(s->path_count, sizeof *h->path_rows);
    h->paths_are_new = h->part && !h->part->paths.count && functions_are_distinct(&s->records);
    if (h->paths_are_new)
        table_reserve(&h->part->paths, s->path_count);
    for (uint32_t i = FIRST_PATH; i < s->path_count; i++) {
        const struct path *path = path_numbered(h, i);
        struct account_gains gains;
        if (path->folded || path->function >= s->records.function_count ||
            s->records.functions[path->function].stub ||
            !account_gains(h, view, path_offset(h->layout, i) + sizeof *path, &gains))
            continue;
        uint32_t row = path_row(h, i, 0);
        add_inclusive(h, table_value(&h->part->paths, row), gains.count, gains.cost);
    }
    free(h->path_rows);
}

static void add_arc(struct harvest *h, struct arena_arc arc, const struct account_gains *gains)
{
    const struct records *records = &h->snapshot.records;
    struct arena_edge edge = records_edge(records, site_edge(arc.site));
    int64_t calls = edge.flags & EDGE_MUTED ? 0 : gains->count;
    if (!arc.function || (!calls && !gains->cost[0]))
        return;
    if (edge.flags & EDGE_CALL && !(arc.site & SITE_AGAIN))
        h->edge_counts.items[arc.site] += calls;

    arena_place callee = records->functions[arc.function].entry;
    arena_place from = edge.count ? records->places[edge.first + edge.count - 1] : callee;
    if (records->functions[arc.function].stub) {
        add_costs(h, table_at(&h->stub_costs, &from), gains->cost);
        return;
    }
    struct tally_call call = { unpack(h, from), unpack(h, callee) };
    add_inclusive(h, function_cost(h, arc.function), calls, gains->cost);
    if (edge.count)
        add_inclusive(h, table_at(&h->part->calls, &call), calls, gains->cost);
}

static void harvest_calls(struct harvest *h, const struct area_view *view)
{
    const struct arena_layout *l = h->layout;
    const struct records *records = &h->snapshot.records;
    struct account_gains gains;
    h->function_costs = xcalloc(records->function_count, (1 + l->columns) * sizeof(int64_t));
    for (uint32_t i = 1; i < records->arc_count; i++)
        if (account_gains(h, view, arc_account(l, i), &gains))
            add_arc(h, records_arc(records, i), &gains);
    for (uint32_t i = 1; i < records->function_count; i++) {
        struct profile_inclusive *sum = function_cost(h, i);
        bool nested = account_gains(h, view, function_account(l, i), &gains);
        for (uint32_t column = 0; nested && column < l->columns; column++)
            sum->cost[column] -= gains.cost[column];
        if (h->tally && (sum->calls || sum->cost[0]) && !records->functions[i].stub) {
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
    if (stay->config.call_paths)
        harvest_paths(h, view);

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
