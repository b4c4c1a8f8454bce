/* Where everything lies in an arena. Compiled into both the runtime and the agent. */
#include "agent/model/cache.h"
#include "agent/runtime/arena.h"

enum { MIB = 1 << 20, CHILDREN_BYTES_PER_PATH = 64 };

static uint64_t clamp(uint64_t value, uint64_t low, uint64_t high)
{
    return value < low ? low : value > high ? high : value;
}

/* Returns the offset of `size` more bytes. Every part starts on a page. */
static uint64_t take(uint64_t *end, uint64_t size)
{
    uint64_t start = *end;
    *end = (start + size + PAGE_BYTES - 1) & -(uint64_t)PAGE_BYTES;
    return start;
}

static void lay_out_area(const struct arena_config *config, struct arena_layout *l)
{
    uint64_t end = 0;
    take(&end, sizeof(struct thread_area));
    l->edge_counts = take(&end, l->max_edges * sizeof(int64_t));
    l->meter_counts = take(&end, l->max_meters * sizeof(int64_t));
    l->function_accounts = take(&end, (uint64_t)l->max_functions * l->account_size);
    l->arc_accounts = take(&end, (uint64_t)l->max_arcs * l->account_size);
    l->paths = take(&end, (uint64_t)l->max_paths * l->path_size);
    l->sums = take(&end, (uint64_t)l->max_sums * l->columns * sizeof(int64_t));
    l->children = take(&end, (uint64_t)l->max_paths * CHILDREN_BYTES_PER_PATH);
    l->code_lines = take(&end, config->events & EVENTS_CACHE ? l->max_edges * sizeof(uint64_t) : 0);
    if (config->events & EVENTS_CACHE) {
        for (int level = CACHE_I1; level < CACHE_LL; level++) {
            const struct cache_geometry *g = &config->caches[level];
            l->cache_lines[level] = take(&end, g->size / g->line_size *
                                                   (sizeof(struct recent_line) + sizeof(uint32_t)));
        }
        l->cache_lines[CACHE_LL] = take(&end, cache_bytes(&config->caches[CACHE_LL]));
    }
    l->frames = take(&end, (uint64_t)l->max_frames * l->frame_size);
    l->area_size = end;
}

static void size_records(uint32_t events, struct arena_layout *l)
{
    for (int event = 0; event < EVENT_COUNT; event++) {
        bool counted = events & EVENT_BIT(event);
        l->column_of[event] = (int8_t)(counted ? (int)l->columns++ : -1);
        if (counted && event > EVENT_IR && event <= EVENT_GE)
            l->lanes = l->columns;
    }
    l->words = l->lanes ? lane_word(l->lanes - 1) + 1 : 1;
    bool widens = l->columns > 1;
    l->account_size = sizeof(struct account) + (l->words + widens) * sizeof(uint64_t);
    l->path_size = sizeof(struct path) + l->account_size;
    l->frame_size = sizeof(struct frame) + (l->words + widens * l->columns) * sizeof(uint64_t);
}

void arena_lay_out(const struct arena_config *config, struct arena_layout *l)
{
    *l = (struct arena_layout){ 0 };
    size_records(config->events, l);

    uint64_t cap = config->memory_cap;
    l->max_insns = clamp(cap / 32, 1 << 18, 1 << 26);
    l->max_edges = clamp(cap / 256, 1 << 16, SITE_AGAIN);
    l->max_meters = l->columns > 1 ? clamp(cap / 64, 1 << 18, 1 << 25) : 0;
    l->max_functions = clamp(cap / 2048, 1 << 15, 1 << 20);
    l->max_extents = clamp(cap / 256, 1 << 18, 1 << 23);
    l->max_arcs = l->max_edges / 2;
    l->max_paths = config->call_paths ? clamp(cap / 512, 1 << 14, 1 << 20) : 0;
    l->max_sums = l->columns > 1 ? l->max_functions + l->max_arcs + l->max_paths : 0;
    l->max_frames = clamp(cap / 1024, 1 << 14, 1 << 20);
    lay_out_area(config, l);

    uint64_t end = 0;
    take(&end, sizeof(struct arena_header));
    l->places = take(&end, l->max_insns * sizeof(arena_place));
    l->traits = take(&end, l->max_insns * sizeof(struct arena_traits));
    l->edges = take(&end, l->max_edges * sizeof(struct arena_edge));
    l->meters = take(&end, l->max_meters * sizeof(struct arena_meter));
    l->functions = take(&end, l->max_functions * sizeof(struct arena_function));
    l->arcs = take(&end, l->max_arcs * sizeof(struct arena_arc));
    l->extents = take(&end, l->max_extents * sizeof(struct arena_extent));
    l->heap = take(&end, clamp(cap, 16ull * MIB, 1024ull * MIB));
    l->code = take(&end, clamp(cap, 16ull * MIB, 1024ull * MIB));
    l->areas = end;
    l->size = end + (uint64_t)RUNTIME_MAX_THREADS * l->area_size + PAGE_BYTES;
}
