#include "agent/abi/layout.h"

#include "agent/model/cache.h"

enum { MIB = 1 << 20, LINE_BYTES = 64, VECTOR_BYTES = 16 };

static uint64_t clamp(uint64_t value, uint64_t low, uint64_t high)
{
    return value < low ? low : value > high ? high : value;
}

static uint64_t round_up(uint64_t size, uint64_t step)
{
    return (size + step - 1) / step * step;
}

/* Returns the offset of `size` more bytes. Every part starts on a page. */
static uint64_t take(uint64_t *end, uint64_t size)
{
    uint64_t start = *end;
    *end = round_up(start + size, PAGE_BYTES);
    return start;
}

struct hierarchy_options arena_hierarchy(const struct arena_config *config)
{
    return (struct hierarchy_options){
        .caches = { config->caches[CACHE_I1], config->caches[CACHE_D1], config->caches[CACHE_LL] },
        .write_back = config->refinements & REFINE_WRITE_BACK,
        .prefetch = config->refinements & REFINE_PREFETCH,
        .use = config->refinements & REFINE_USE,
        .leaves_misses = true,
    };
}

static void lay_out_caches(const struct arena_config *config, struct arena_layout *l, uint64_t *end)
{
    l->simulator = take(end, SIMULATOR_BYTES);
    l->recent_lines = take(end, RECENT_LINES * sizeof(struct recent_line));
    l->displaced_counts = take(end, RECENT_LINES * sizeof(uint16_t));
    for (int level = CACHE_I1; level < CACHE_LL; level++) {
        const struct cache_geometry *g = &config->caches[level];
        l->cache_ways[level] = take(end, g->size / g->line_size * sizeof(struct way));
        l->cache_lines[level] = take(end, g->size / g->line_size * sizeof(struct recent_line));
    }
    l->cache_lines[CACHE_LL] = take(end, cache_bytes(&config->caches[CACHE_LL]));
}

static void lay_out_refined(const struct arena_config *config, struct arena_layout *l,
                            uint64_t *end)
{
    struct hierarchy_options options = arena_hierarchy(config);
    l->hierarchy = take(end, hierarchy_bytes(&options));
    l->written_lines = take(end, MAX_WRITTEN_LINES * sizeof(uint64_t));
    for (int level = CACHE_I1; level < CACHE_LL; level++)
        l->fronts[level] = take(end, cache_sets(&config->caches[level]) * sizeof(struct front));
    for (int level = 0; level < CACHE_LEVELS; level++)
        l->set_masks[level] = cache_sets(&config->caches[level]) - 1;
    l->use_masks =
        take(end, USE_MASK_SIZES * sizeof(uint64_t) * config->caches[CACHE_D1].line_size);
}

/* What a flush empties lies together, and so does what a new tree does. */
static void lay_out_area(const struct arena_config *config, struct arena_layout *l)
{
    bool caches = config->events & EVENTS_CACHE;
    uint64_t end = 0;
    take(&end, sizeof(struct thread_area));
    l->counters = take(&end, l->max_counters * sizeof(int64_t));
    l->meter_counts = take(&end, l->max_meters * sizeof(int64_t));
    l->doors = take(&end, (uint64_t)l->max_labels * DOOR_BYTES);
    l->functions = take(&end, (uint64_t)l->max_functions * FUNCTION_STATE_BYTES);
    l->switch_table = take(&end, SWITCH_TABLE_BYTES);

    l->sentinels = take(&end, MAX_SITES * sizeof(uint64_t) + sizeof(struct node));
    l->nodes = take(&end, (uint64_t)l->max_nodes * l->node_size);
    l->origins = take(&end, l->max_nodes * sizeof(struct origin));
    l->contexts = take(&end, l->max_nodes * sizeof(struct context));
    l->slots = take(&end, l->max_slot_bytes);
    l->index = take(&end, l->max_index_bytes);
    if (config->events & EVENTS_WATCHED)
        l->node_trails = take(&end, (uint64_t)l->max_nodes * l->node_size / NODE_TRAIL_STEP *
                                        sizeof(struct node_trail));

    l->stacks = take(&end, l->max_stacks * sizeof(struct call_stack));
    l->frames = take(&end, l->max_frame_bytes);
    l->code_lines = take(&end, l->max_code_lines * sizeof(uint64_t));
    if (config->refinements)
        lay_out_refined(config, l, &end);
    if (caches && !(config->refinements & REFINE_USE))
        lay_out_caches(config, l, &end);
    if (config->measure.on) {
        l->call_log = take(&end, LOG_ROOM_BYTES);
        l->call_scratch = take(&end, sizeof(struct call_scratch));
        l->call_sums = take(&end, sizeof(struct call_sums));
    }
    if (config->events & EVENTS_SHARING)
        l->held_lines = take(&end, sizeof(struct held_lines));
    l->area_size = end;
}

/* The live blocks may have half of the memory, and the rows an eighth. */
static void lay_out_ledger(const struct arena_config *config, struct arena_layout *l, uint64_t *end)
{
    uint64_t cap = config->memory_cap;
    l->max_ledger_rows = clamp(cap / 8 / sizeof(struct ledger_row), 1 << 12, ROW_MASK / 2);
    l->ledger_bucket_count = clamp(l->max_ledger_rows / 4, 1 << 10, 1 << 18);
    l->ledger = take(end, sizeof(struct ledger));
    l->ledger_rows =
        take(end, (l->max_ledger_rows + RUNTIME_MAX_THREADS + 1) * sizeof(struct ledger_row));
    l->ledger_buckets = take(end, l->ledger_bucket_count * sizeof(uint32_t));
    if (config->events & EVENTS_SHARING) {
        l->known_line_count = HELD_LINES;
        while (l->known_line_count < clamp(cap / 16 / KNOWN_LINE_BYTES, 0, 1 << 16))
            l->known_line_count *= 2;
        l->known_lines = take(end, (uint64_t)l->known_line_count * KNOWN_LINE_BYTES);
    }
    if (!(config->events & EVENTS_HEAP))
        return;
    l->max_live_blocks = clamp(cap / 2 / (LIVE_BLOCK_BYTES + 2 * sizeof(uint32_t)), 0, 1u << 31);
    l->max_shard_buckets = PAGE_BYTES / sizeof(uint32_t);
    while (l->max_shard_buckets < l->max_live_blocks / BLOCK_SHARDS)
        l->max_shard_buckets *= 2;
    l->live_blocks = take(end, (uint64_t)l->max_live_blocks * LIVE_BLOCK_BYTES + PAGE_BYTES);
    l->block_buckets = take(end, l->max_shard_buckets * sizeof(uint32_t) * BLOCK_SHARDS);
}

static void size_records(uint32_t events, struct arena_layout *l)
{
    for (int event = 0; event < EVENT_COUNT; event++)
        l->column_of[event] = (int8_t)(events & EVENT_BIT(event) ? (int)l->columns++ : -1);
    uint64_t cost_bytes = l->columns * sizeof(int64_t);
    if (l->columns > 1)
        cost_bytes = round_up(cost_bytes, VECTOR_BYTES);
    l->node_size = round_up(sizeof(struct node) + cost_bytes, LINE_BYTES);
    l->node_reciprocal = ((1ull << RECIPROCAL_BITS) + l->node_size - 1) / l->node_size;
    l->frame_size = sizeof(struct frame) + cost_bytes;
}

static void set_limits(uint64_t cap, struct arena_layout *l)
{
    l->max_labels = clamp(cap / 1024, 1 << 15, MAX_LABELS);
    l->max_units = l->max_labels;
    l->max_functions = l->max_labels / 2;
    l->max_blocks = l->max_counters = 4 * l->max_labels;
    l->max_edges = 3 * l->max_blocks;
    l->max_insns = 8 * l->max_blocks;
    l->max_meters = l->columns > 1 ? 4 * l->max_blocks : l->max_labels;
    l->max_extents = clamp(cap / 256, 1 << 18, 1 << 23);
    l->max_nodes = clamp(cap / 2048, 1 << 12, 1 << 20);
    l->max_slot_bytes = l->max_nodes * 64 + MIB;
    l->max_index_bytes = l->max_nodes * 8 * INDEX_ENTRY_BYTES + MIB;
    l->max_stacks = clamp(cap / 8192, 1 << 9, 1 << 18);
    l->max_frame_bytes = clamp(cap / 4, MIB, 512ull * MIB);
}

void arena_lay_out(const struct arena_config *config, struct arena_layout *l)
{
    *l = (struct arena_layout){ 0 };
    size_records(config->events, l);
    if (config->measure.timeline) /* the time at which a frame was opened */
        l->frame_size += l->columns > 1 ? VECTOR_BYTES : sizeof(uint64_t);
    set_limits(config->memory_cap, l);
    l->max_code_lines = config->events & EVENTS_CACHE ? l->max_labels : 0;
    lay_out_area(config, l);

    uint64_t end = 0;
    take(&end, sizeof(struct arena_header));
    l->units = take(&end, l->max_units * sizeof(struct arena_unit));
    l->blocks = take(&end, l->max_blocks * sizeof(struct arena_block));
    l->edges = take(&end, l->max_edges * sizeof(struct arena_edge));
    l->insns = take(&end, l->max_insns * sizeof(struct arena_insn));
    l->meters = take(&end, l->max_meters * sizeof(struct arena_meter));
    l->extents = take(&end, l->max_extents * sizeof(struct arena_extent));
    l->line_numbers = take(&end, l->max_code_lines * 2ul * 3 * sizeof(uint32_t));
    if (config->measure.on) {
        l->call_pool_bytes = clamp(config->memory_cap / 8, 0, 1024ull * MIB);
        l->call_board = take(&end, sizeof(struct measure_board));
        l->call_pool = take(&end, l->call_pool_bytes);
    }
    if (config->events & EVENTS_WATCHED)
        lay_out_ledger(config, l, &end);
    l->kept = take(&end, KEPT_BYTES);
    l->sequences = take(&end, SEQUENCE_BYTES);
    l->heap = take(&end, clamp(config->memory_cap, 32ull * MIB, 1024ull * MIB));
    l->code = take(&end, clamp(config->memory_cap, 32ull * MIB, 768ull * MIB));
    l->areas = end;
    l->size = end + (uint64_t)RUNTIME_MAX_THREADS * l->area_size + PAGE_BYTES;
}
