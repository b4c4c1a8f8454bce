/* From counters to the flow through each unit, and from that to what each instruction has cost: see
 * agent/abi/records.h. */
#include <string.h>

#include "agent/tracer/translate/harvest.h"
#include "agent/tracer/translate/ranks.h"

struct flow {
    struct harvest *harvest;
    const struct records *records;
    const count_list *counters, *meters;
    bool with_edges;     /* jumps, and the calls that are jumps, go to the part */
    int64_t *departures; /* for each vertex of each block */
    struct block_runs {
        int64_t count;
        bool in_stub;
    } * blocks;
    struct ranks self_rows; /* finds rows of part->self, until it must be searched */
    struct table executed;  /* arena_place of a branch -> its runs, in all its translations */
    struct table branches;  /* tally_jump -> arena_place, of the conditional ones */
};

/* A copy, with no instructions if they do not lie within the records. */
static struct arena_block block_numbered(const struct records *records, uint32_t number)
{
    if (number >= records->block_count)
        return (struct arena_block){ 0 };
    struct arena_block block = ((const volatile struct arena_block *)records->blocks)[number];
    if (block.insn_count > UINT8_MAX ||
        (uint64_t)block.first_insn + block.insn_count > records->insn_count)
        block.insn_count = 0;
    return block;
}

static arena_place insn_place(const struct records *records, struct arena_block block,
                              unsigned insn)
{
    for (unsigned i = 0; i < insn && i + 1 < block.insn_count; i++)
        block.place += records->insns[block.first_insn + i].advance;
    return block.place;
}

static void add_jump(struct flow *f, arena_place from, arena_place to, int64_t count,
                     bool conditional)
{
    struct harvest *h = f->harvest;
    struct tally_jump jump = { harvest_place(h, from), harvest_place(h, to) };
    struct profile_jump_counts *counts = table_at(&h->part->jumps, &jump);
    cost_add(&counts->taken, &count, 1);
    if (conditional)
        *(arena_place *)table_at(&f->branches, &jump) = from;
}

static void add_edge(struct flow *f, struct arena_unit unit, struct arena_edge edge, int64_t count)
{
    struct harvest *h = f->harvest;
    uint32_t number = unit.first_block + vertex_block(edge.from);
    struct arena_block block = block_numbered(f->records, number);
    arena_place from = insn_place(f->records, block, UINT8_MAX), to = block.place + edge.target;
    if (edge.kind == EDGE_BRANCH && h->stay->config.collect_jumps) {
        int64_t *executed = table_at(&f->executed, &from);
        cost_add(executed, &f->blocks[number].count, 1);
        cost_subtract(executed, &f->departures[2ul * number + 1], 1);
    }
    if (count <= 0)
        return;
    /* A Go function begins again when its stack has grown, or it has been preempted. */
    edge.to_entry = edge.to_entry && !stay_is_in_go(h->stay, to);
    if (edge.to_entry) {
        struct tally_call call = { harvest_place(h, from), harvest_place(h, to) };
        cost_add(table_at(&h->part->calls, &call), &count, 1);
        cost_add(table_at(&h->part->inclusive, &call.callee), &count, 1);
    }
    if (h->stay->config.collect_jumps && (edge.kind == EDGE_BRANCH || !edge.to_entry))
        add_jump(f, from, to, count, edge.kind == EDGE_BRANCH);
}

static bool lies_within(struct arena_unit unit, const struct flow *f)
{
    return unit.block_count <= UNIT_MAX_BLOCKS && unit.edge_count <= UNIT_MAX_EDGES &&
           unit.chord_count <= unit.edge_count &&
           (uint64_t)unit.first_block + unit.block_count <= f->records->block_count &&
           (uint64_t)unit.first_edge + unit.edge_count <= f->records->edge_count &&
           (uint64_t)unit.first_counter + unit.chord_count <= f->counters->count;
}

static void add_stretches(struct flow *f, struct arena_unit unit)
{
    struct harvest *h = f->harvest;
    for (uint32_t number = unit.first_block; number < unit.first_block + unit.block_count;
         number++) {
        struct tally_stretch stretch = { harvest_place(h, block_numbered(f->records, number).place),
                                         harvest_place(h, unit.boundless) };
        if (f->blocks[number].count)
            table_intern(&h->part->stretches, &stretch);
    }
}

struct solution {
    struct arena_edge edges[UNIT_MAX_EDGES];
    int64_t flows[UNIT_MAX_EDGES], excess[2 * UNIT_MAX_BLOCKS + 1];
};

static void solve_unit(struct flow *f, struct arena_unit unit, struct solution *s)
{
    const int64_t *chords = f->counters->items + unit.first_counter;
    const int64_t *departures = f->departures + 2ul * unit.first_block;
    for (uint32_t i = 0; unit.stub && i < unit.block_count; i++)
        f->blocks[unit.first_block + i].in_stub = true;
    if (cost_is_zero(chords, unit.chord_count) && cost_is_zero(departures, 2ul * unit.block_count))
        return;
    memcpy(s->edges, f->records->edges + unit.first_edge, unit.edge_count * sizeof *s->edges);
    memset(s->excess, 0, vertex_in(unit.block_count) * sizeof *s->excess);
    cost_subtract(s->excess + vertex_in(0), departures, 2ul * unit.block_count);
    if (!flow_solve(unit, s->edges, chords, s->excess, s->flows))
        return;
    for (unsigned i = 0; i < unit.edge_count; i++)
        if (s->edges[i].kind == EDGE_BLOCK && s->edges[i].from && s->flows[i] > 0)
            f->blocks[unit.first_block + vertex_block(s->edges[i].from)].count = s->flows[i];
    if (f->with_edges && unit.boundless)
        add_stretches(f, unit);
    bool jumps = f->harvest->stay->config.collect_jumps;
    for (unsigned i = 0; f->with_edges && !unit.stub && i < unit.edge_count; i++)
        if (s->edges[i].from &&
            (s->edges[i].to_entry || (jumps && s->edges[i].kind >= EDGE_BRANCH)))
            add_edge(f, unit, s->edges[i], s->flows[i]);
}

/* NULL unless it has gained, at a block that is there. */
static const int64_t *meter_numbered(const struct flow *f, uint32_t number,
                                     struct arena_meter *meter)
{
    if (number >= f->records->meter_count || !f->meters->items[number])
        return NULL;
    *meter = ((const volatile struct arena_meter *)f->records->meters)[number];
    return meter->block < f->records->block_count ? &f->meters->items[number] : NULL;
}

static void solve(struct flow *f)
{
    const struct records *records = f->records;
    struct solution *solution = xrealloc(NULL, 1, sizeof *solution);
    f->blocks = xcalloc(records->block_count, sizeof *f->blocks);
    f->departures = xcalloc(records->block_count, 2 * sizeof *f->departures);
    for (uint32_t i = 0; i < f->meters->count; i++) {
        struct arena_meter meter;
        const int64_t *count = meter_numbered(f, i, &meter);
        if (count && (meter.what == METER_LEFT_IN || meter.what == METER_LEFT_OUT))
            cost_add(&f->departures[2ul * meter.block + (meter.what == METER_LEFT_OUT)], count, 1);
    }
    for (uint32_t i = 0; i < records->unit_count; i++) {
        struct arena_unit unit = ((const volatile struct arena_unit *)records->units)[i];
        if (!unit.muted && lies_within(unit, f))
            solve_unit(f, unit, solution);
    }
    free(f->departures);
    free(solution);
}

int64_t harvest_instructions(struct harvest *h)
{
    const struct snapshot *s = &h->snapshot;
    struct flow f = { h, &s->records, &s->counters, &s->meters, .with_edges = false };
    uint64_t total = 0;
    solve(&f);
    for (uint32_t number = 0; number < s->records.block_count; number++) {
        struct arena_block block = block_numbered(&s->records, number);
        for (unsigned i = 0; f.blocks[number].count && i < block.insn_count; i++)
            total += (uint64_t)f.blocks[number].count *
                     insn_cost(s->records.insns[block.first_insn + i], EVENT_IR);
    }
    for (uint32_t i = 0; i < s->meters.count; i++) {
        struct arena_meter meter;
        const int64_t *count = meter_numbered(&f, i, &meter);
        total += count && meter.what == METER_RUNS ? *count : 0;
    }
    free(f.blocks);
    return (int64_t)total;
}

static int64_t *self_costs(struct flow *f, arena_place packed)
{
    struct harvest *h = f->harvest;
    uint32_t row = ranks_find(&f->self_rows, packed);
    if (row != TABLE_NONE)
        return table_value(&h->part->self, row);
    struct place place = harvest_place(h, packed);
    return table_at(&h->part->self, &place);
}

static void rank_insn(struct flow *f, arena_place place, struct arena_insn insn, int64_t count)
{
    (void)insn, (void)count;
    ranks_add(&f->self_rows, place);
}

static void add_insn(struct flow *f, arena_place place, struct arena_insn insn, int64_t count)
{
    uint64_t *costs = (uint64_t *)self_costs(f, place);
    for (uint32_t events = f->harvest->stay->config.events & ~EVENTS_WATCHED; events;
         events &= events - 1)
        *costs++ += (uint64_t)count * insn_cost(insn, __builtin_ctz(events));
}

static inline void each_insn_run(struct flow *f, void (*visit)(struct flow *, arena_place,
                                                               struct arena_insn, int64_t))
{
    for (uint32_t number = 0; number < f->records->block_count; number++) {
        if (!f->blocks[number].count || f->blocks[number].in_stub)
            continue;
        struct arena_block block = block_numbered(f->records, number);
        for (unsigned i = 0; i < block.insn_count; i++) {
            struct arena_insn insn = f->records->insns[block.first_insn + i];
            visit(f, block.place, insn, f->blocks[number].count);
            block.place += insn.advance;
        }
    }
}

static void append_self(void *context, uint64_t packed)
{
    struct harvest *h = context;
    struct place place = harvest_place(h, packed);
    table_append(&h->part->self, &place);
}

/* An empty table gets its rows in the order of their addresses. It then needs no index, and all
 * that follows, from naming to encoding, goes through the symbols and lines in one sweep. */
static void lay_out_self(struct flow *f)
{
    struct table *self = &f->harvest->part->self;
    if (self->count)
        return;
    each_insn_run(f, rank_insn);
    table_reserve(self, f->self_rows.count);
    ranks_assign(&f->self_rows, append_self, f->harvest);
}

static void add_meter(struct flow *f, uint32_t number)
{
    const struct records *records = f->records;
    const int8_t *column_of = f->harvest->layout->column_of;
    struct arena_meter meter;
    const int64_t *count = meter_numbered(f, number, &meter);
    struct arena_block block =
        count ? block_numbered(records, meter.block) : (struct arena_block){ 0 };
    if (!count || meter.insn >= block.insn_count || f->blocks[meter.block].in_stub)
        return;
    arena_place place = insn_place(records, block, meter.insn);
    if (meter.what == METER_RUNS)
        add_insn(f, place, records->insns[block.first_insn + meter.insn], *count);
    else if (meter.what == METER_JUMP && number + 1 < records->meter_count)
        add_jump(f, place, block_numbered(records, records->meters[number + 1].block).place, *count,
                 false);
    else if (meter.what < EVENT_COUNT && column_of[meter.what] >= 0)
        cost_add(self_costs(f, place) + column_of[meter.what], count, 1);
}

/* An instruction is counted before it runs, and taken back if it does not: perhaps in a later dump.
 */
static void drop_debts(struct table *self, unsigned columns)
{
    for (uint32_t row = 0; row < self->count; row++) {
        int64_t *costs = table_value(self, row);
        for (unsigned column = 0; column < columns; column++)
            costs[column] = costs[column] > 0 ? costs[column] : 0;
    }
}

void harvest_code(struct harvest *h)
{
    struct flow f = { h, &h->snapshot.records, &h->counters, &h->meters, .with_edges = true };
    ranks_init(&f.self_rows);
    table_init(&f.executed, sizeof(arena_place), sizeof(int64_t));
    table_init(&f.branches, sizeof(struct tally_jump), sizeof(arena_place));
    solve(&f);
    lay_out_self(&f);
    each_insn_run(&f, add_insn);
    for (uint32_t i = 0; i < h->meters.count; i++)
        add_meter(&f, i);
    for (uint32_t row = 0; row < h->stub_costs.count; row++)
        cost_add(self_costs(&f, *(const arena_place *)table_key(&h->stub_costs, row)),
                 table_value(&h->stub_costs, row), h->layout->columns);
    drop_debts(&h->part->self, h->layout->columns);
    for (uint32_t row = 0; row < f.branches.count; row++) {
        struct profile_jump_counts *counts = table_at(&h->part->jumps, table_key(&f.branches, row));
        cost_add(&counts->executed, table_at(&f.executed, table_value(&f.branches, row)), 1);
    }
    table_free(&f.executed);
    table_free(&f.branches);
    ranks_free(&f.self_rows);
    free(f.blocks);
}
