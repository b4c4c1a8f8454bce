#include "agent/runtime/count/progress.h"

#include "agent/runtime/count/stacks.h"

static bool is_counted(const struct unit *unit)
{
    return unit->function->variant == VARIANT_COUNT;
}

static void add_to_meter(struct thread_area *area, uint32_t block, unsigned insn, unsigned what,
                         int64_t amount)
{
    process_lock(area);
    uint32_t meter = meter_at(block, insn, what);
    process_unlock();
    *(int64_t *)in_area(area, meter) += amount;
}

static void charge(struct thread_area *area, uint32_t first_insn, unsigned count, int64_t times)
{
    int64_t *cost = frame_top(area)->cost;
    for (uint32_t events = process.config.events & EVENTS_STATIC; events; events &= events - 1) {
        enum event event = __builtin_ctz(events);
        for (unsigned i = 0; i < count; i++)
            cost[process.layout.column_of[event]] +=
                times * insn_cost(*insn_record(first_insn + i), event);
    }
}

void progress_add_runs(struct thread_area *area, uint32_t block, unsigned insn, int64_t runs)
{
    if (!is_counted(unit_of_block(block)))
        return;
    add_to_meter(area, block, insn, METER_RUNS, runs);
    charge(area, block_record(block)->first_insn + insn, 1, runs);
}

/* Makes up what the running counts lag at a vertex: see cache/chords.c. */
static void charge_potential(struct thread_area *area, const struct unit *unit, unsigned vertex)
{
    const struct arena_unit *record = unit_record(unit);
    const struct arena_edge *edges = unit_edges(unit);
    for (unsigned i = record->chord_count; i < record->edge_count && vertex != OUTSIDE; i++) {
        struct arena_edge edge = edges[i];
        if ((edge.from_is_leaf ? edge.from : edge.to) != vertex)
            continue;
        vertex ^= edge.from ^ edge.to;
        if (edge.kind != EDGE_BLOCK)
            continue;
        const struct arena_block *block =
            block_record(record->first_block + vertex_block(edge.from));
        charge(area, block->first_insn, block->insn_count, edge.from_is_leaf ? -1 : 1);
    }
}

uint64_t progress_leave_at(struct thread_area *area, struct point point)
{
    const struct unit *unit = unit_of_block(point.block);
    unsigned block = point.block - unit_record(unit)->first_block;
    if (is_counted(unit)) {
        add_to_meter(area, point.block, 0, point.counted ? METER_LEFT_OUT : METER_LEFT_IN, 1);
        charge_potential(area, unit, point.counted ? vertex_out(block) : vertex_in(block));
    }
    for (unsigned i = 0; i < block_record(point.block)->insn_count; i++)
        if ((i < point.completed) != point.counted)
            progress_add_runs(area, point.block, i, point.counted ? -1 : 1);
    return block_insn_pc(point.block, point.completed);
}

void progress_add_event(struct thread_area *area, uint32_t block, enum event event, int64_t amount)
{
    if (!is_counted(unit_of_block(block)))
        return;
    add_to_meter(area, block, block_record(block)->insn_count - 1, event, amount);
    frame_top(area)->cost[process.layout.column_of[event]] += amount;
}

void progress_add_jump(struct thread_area *area, uint32_t block, uint64_t target)
{
    const struct unit *unit = unit_of_block(block);
    if (!is_counted(unit))
        return;
    process_lock(area);
    uint32_t meter =
        units_are_exhausted() ? 0 : meter_for_jump(block, function_place(unit->function, target));
    process_unlock();
    if (meter)
        ++*(int64_t *)in_area(area, meter);
}
