#include "agent/runtime/cache/units.h"

#include "agent/runtime/cache/graph.h"
#include "agent/runtime/sys/heap.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/map.h"
#include "agent/runtime/sys/string.h"

enum {
    MIB = 1 << 20,
    LEAST_GARBAGE = 12 * MIB,
    SURVEY_STRIDE = 13, /* one unit in so many is looked at */
    HEAP_RESERVE_BYTES = 4 * MIB,
    MAX_UNIT_METERS = 1 << 15,
    METER_SLACK = 32,
    GRACE_BYTES = 256 << 10, /* that may be made between the wish for a flush and the flush */
};
#define HOT_POINT (1u << 31)

static KEPT struct {
    struct unit *units;
    struct point_list {
        struct point *points;
        _Atomic uint32_t count;
    } lists[2];
    uint32_t max_points;
    struct map meters, jumps;
    uint64_t charged, retired_bytes;
    uint64_t forsaken_bytes, surveyed; /* see survey(); and the bytes in use at the last */
    uint64_t low_since;                /* the bytes in use when something first ran low; or 0 */
} made;

static uint64_t bytes_in_use(void)
{
    const struct arena_contents *c = &process.header->contents;
    return code_bytes() + heap_resident() + c->units * sizeof(struct arena_unit) +
           c->blocks * sizeof(struct arena_block) + c->edges * sizeof(struct arena_edge) +
           c->insns * sizeof(struct arena_insn) + c->counters * sizeof(int64_t) +
           c->meters * (sizeof(struct arena_meter) + sizeof(int64_t));
}

void units_open(void)
{
    const struct arena_layout *l = &process.layout;
    struct arena_contents *c = &process.header->contents;
    if (c->units) {
        pages_empty(in_arena(l->units), l->extents - l->units);
        code_empty();
    }
    process_charge(-(int64_t)made.charged);
    c->units = c->blocks = c->edges = c->insns = c->counters = c->meters = 0;
    c->generation++;
    heap_open();
    regions_open();
    functions_open();
    made = (__typeof__(made)){ .max_points = l->max_blocks * 2 };
    made.units = heap_reserve(l->max_units * sizeof *made.units);
    for (int hot = 0; hot < 2; hot++)
        made.lists[hot].points = heap_reserve(made.max_points * sizeof(struct point));
}

/* Each table has room for the largest unit, and then for some grace. */
static bool is_low(void)
{
    const struct arena_layout *l = &process.layout;
    const struct arena_contents *c = &process.header->contents;
    uint32_t points = made.lists[0].count + made.lists[1].count;
    uint64_t cap = process.config.memory_cap;
    return code_is_low() || functions_are_low() ||
           heap_room() < HEAP_RESERVE_BYTES + heap_resident() / 2 ||
           c->units > l->max_units - UNIT_MAX_BLOCKS ||
           c->blocks > l->max_blocks - 4 * UNIT_MAX_BLOCKS ||
           c->edges > l->max_edges - 2 * UNIT_MAX_EDGES ||
           c->counters > l->max_counters - 2 * UNIT_MAX_EDGES ||
           c->insns > l->max_insns - 4 * UNIT_MAX_INSNS ||
           points > made.max_points - 4 * UNIT_MAX_INSNS ||
           c->meters >
               l->max_meters - (process_is_wide() ? 2 * MAX_UNIT_METERS : MAX_UNIT_METERS / 2) ||
           process_memory_used() > cap - cap / 4;
}

uint64_t units_charged(void)
{
    return made.charged;
}

/* Code that a JIT has thrown away is retired only if its address is reached again. This estimates
 * the rest. */
static void survey(void)
{
    made.surveyed = made.charged;
    made.forsaken_bytes = 0;
    for (uint32_t i = 0; i < process.header->contents.units; i += SURVEY_STRIDE) {
        const struct unit *unit = &made.units[i];
        if (!unit->retired && unit->function->region->generated && unit_compare(unit) != UNIT_SAME)
            made.forsaken_bytes += SURVEY_STRIDE * (uint64_t)unit->bytes;
    }
}

static uint64_t garbage_bytes(void)
{
    return made.retired_bytes + made.forsaken_bytes;
}

bool units_are_mostly_garbage(void)
{
    return garbage_bytes() > made.charged / 3;
}

bool units_want_flush(void)
{
    return made.low_since || (garbage_bytes() > LEAST_GARBAGE && units_are_mostly_garbage());
}

bool units_are_exhausted(void)
{
    uint64_t used = bytes_in_use();
    process_charge((int64_t)(used - made.charged));
    made.charged = used;
    if (used > LEAST_GARBAGE && used > made.surveyed + made.surveyed / 8)
        survey();
    if (!made.low_since && is_low())
        made.low_since = used;
    if (!made.low_since || used < made.low_since + GRACE_BYTES)
        return false;
    process_leave(LEAVE_MEMORY_CAP, 0);
    return true;
}

static void record_edges(struct arena_edge *edges)
{
    for (unsigned i = 0; i < graph.edge_count; i++) {
        unsigned number = graph.edge_order[i];
        struct graph_edge *edge = &graph.edges[number];
        edge->counter = process.header->contents.counters + i;
        edges[i] = (struct arena_edge){
            .from = edge->from,
            .to = edge->to,
            .kind = edge->kind,
            .from_is_leaf = graph.from_is_leaf[number],
            .to_entry = edge->to_entry,
            .target = edge->from
                          ? (int32_t)(edge->target - graph.blocks[vertex_block(edge->from)].app_pc)
                          : 0,
        };
    }
}

struct unit *unit_begin(void)
{
    const struct arena_layout *l = &process.layout;
    struct arena_contents *c = &process.header->contents;
    struct function *function = graph.function;
    struct arena_block *blocks = (struct arena_block *)in_arena(l->blocks) + c->blocks;
    for (unsigned i = 0; i < graph.block_count; i++) {
        const struct graph_block *block = &graph.blocks[i];
        blocks[i] = (struct arena_block){ function_place(function, block->app_pc),
                                          c->insns + block->first_insn, block->insn_count,
                                          block->end_pc - block->app_pc };
        function_cover(function, (struct span){ block->app_pc, block->end_pc });
    }
    memcpy((struct arena_insn *)in_arena(l->insns) + c->insns, graph.insns,
           graph.insn_count * sizeof *graph.insns);
    record_edges((struct arena_edge *)in_arena(l->edges) + c->edges);
    ((struct arena_unit *)in_arena(l->units))[c->units] = (struct arena_unit){
        .first_block = c->blocks,
        .first_edge = c->edges,
        .first_counter = c->counters,
        .block_count = graph.block_count,
        .edge_count = graph.edge_count,
        .chord_count = graph.chord_count,
        .muted = function->variant != VARIANT_COUNT,
        .stub = function_is_stub(function),
        .boundless = function->size ? 0 : function->place,
    };

    struct unit *unit = &made.units[c->units];
    *unit = (struct unit){ .function = function,
                           .older = function->units,
                           .number = c->units,
                           .epoch = functions.epoch,
                           .hot = graph.hot,
                           .checked = graph.checked };
    heap_touch(sizeof *unit);
    return unit;
}

/* Each count comes after the records that it publishes, and after the counts that those use. */
static void publish(_Atomic uint32_t *count, uint32_t more)
{
    atomic_store_explicit(count, *count + more, memory_order_release);
}

void unit_end(struct unit *unit, const uint32_t *exits, unsigned exit_count, uint64_t hash)
{
    struct arena_contents *c = &process.header->contents;
    unit->exits =
        memcpy(heap_alloc((exit_count + 1) * sizeof *exits), exits, exit_count * sizeof *exits);
    unit->hash = hash;
    unit->function->units = unit;
    publish(&c->insns, graph.insn_count);
    publish(&c->blocks, graph.block_count);
    publish(&c->edges, graph.edge_count);
    publish(&c->counters, graph.chord_count);
    publish(&c->units, 1);
    unit->bytes = bytes_in_use() - made.charged;
    code.serial++;
}

void unit_retire(struct unit *unit)
{
    made.retired_bytes += unit->retired ? 0 : unit->bytes;
    unit->retired = true;
}

uint64_t hash_code(uint64_t hash, const void *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        if (size - at >= sizeof word)
            __builtin_memcpy(&word, (const char *)bytes + at, sizeof word);
        else
            memcpy(&word, (const char *)bytes + at, size - at);
        hash = hash_more(hash, word);
    }
    return hash;
}

enum unit_verdict unit_compare(const struct unit *unit)
{
    const struct arena_unit *record = unit_record(unit);
    uint64_t hash = 0;
    bool fit = unit->epoch == functions.epoch;
    for (unsigned i = 0; i < record->block_count; i++) {
        const struct arena_block *block = block_record(record->first_block + i);
        uint64_t app_pc = unit_block_pc(unit, block);
        const struct region *first = regions_find(app_pc);
        const struct region *last = regions_find(app_pc + block->size - (block->size > 0));
        if (!first || !last || regions_readable_bytes(app_pc, block->size) < block->size)
            return UNIT_UNFIT;
        fit &= unit->checked || !(first->checked || last->checked);
        hash = hash_code(hash, (const void *)app_pc, block->size);
    }
    return hash != unit->hash ? UNIT_CHANGED : fit ? UNIT_SAME : UNIT_UNFIT;
}

uint32_t point_add(bool hot, struct point point)
{
    struct point_list *list = &made.lists[hot];
    list->points[list->count] = point;
    heap_touch(sizeof point);
    publish(&list->count, 1);
    return (list->count - 1) | (hot ? HOT_POINT : 0);
}

const struct point *point_numbered(uint32_t number)
{
    return &made.lists[number >= HOT_POINT].points[number % HOT_POINT];
}

/* The last of those at an address, since some take no room of their own. */
bool point_find(uint64_t cache_pc, uint32_t *number)
{
    bool hot = cache_pc < code.streams[STREAM_HOT].end;
    const struct point_list *list = &made.lists[hot];
    uint32_t low = 0, high = list->count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (process.code + list->points[middle].cache_offset <= cache_pc)
            low = middle + 1;
        else
            high = middle;
    }
    *number = (low - 1) | (hot ? HOT_POINT : 0);
    return low && process.code + list->points[low - 1].cache_offset == cache_pc;
}

struct unit *unit_of_block(uint32_t block)
{
    const struct arena_unit *records = in_arena(process.layout.units);
    uint32_t low = 0, high = process.header->contents.units;
    while (high - low > 1) {
        uint32_t middle = (low + high) / 2;
        if (records[middle].first_block <= block)
            low = middle;
        else
            high = middle;
    }
    return &made.units[low];
}

uint64_t block_insn_pc(uint32_t block, unsigned insn)
{
    const struct arena_block *record = block_record(block);
    uint64_t app_pc = unit_block_pc(unit_of_block(block), record);
    for (unsigned i = 0; i < insn; i++)
        app_pc += insn_record(record->first_insn + i)->advance;
    return app_pc;
}

uint32_t meter_add(uint32_t block, unsigned insn, unsigned what)
{
    uint32_t number = process.header->contents.meters;
    if (number + METER_SLACK >= process.layout.max_meters) {
        process_leave(LEAVE_MEMORY_CAP, 0);
        return process.layout.meter_counts + number * sizeof(int64_t);
    }
    ((struct arena_meter *)in_arena(process.layout.meters))[number] =
        (struct arena_meter){ block, insn, what };
    publish(&process.header->contents.meters, 1);
    return process.layout.meter_counts + number * sizeof(int64_t);
}

uint32_t meter_at(uint32_t block, unsigned insn, unsigned what)
{
    void **entry = map_at(&made.meters, (block + 1ul) << 16 | insn << 8 | what);
    if (!*entry)
        *entry = (void *)(uintptr_t)meter_add(block, insn, what);
    return (uintptr_t)*entry;
}

uint32_t meter_for_jump(uint32_t block, arena_place target)
{
    void **targets = map_at(&made.jumps, block + 1ul);
    if (!*targets)
        *targets = heap_alloc(sizeof(struct map));
    void **entry = map_at(*targets, target ?: 1);
    if (*entry)
        return (uintptr_t)*entry;
    uint32_t place = process.header->contents.blocks;
    ((struct arena_block *)in_arena(process.layout.blocks))[place] =
        (struct arena_block){ .place = target };
    publish(&process.header->contents.blocks, 1);
    *entry = (void *)(uintptr_t)meter_add(block, block_record(block)->insn_count - 1, METER_JUMP);
    meter_add(place, 0, METER_JUMP_TARGET);
    return (uintptr_t)*entry;
}
