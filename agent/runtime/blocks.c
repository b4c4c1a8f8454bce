#include "agent/runtime/blocks.h"

#include "agent/runtime/emit.h"
#include "agent/runtime/lookup.h"
#include "agent/runtime/map.h"
#include "agent/runtime/shape.h"

struct code code;

static struct {
    struct map blocks, functions;
    struct map pages;    /* unstable blocks, by the page that they start in */
    struct map partials; /* edges made by blocks_count() */
    struct map jumps;    /* site -> a map from target to edge */
    struct map sites, arcs;
    struct block **by_cache_pc;
    _Atomic uint32_t block_count;
    struct function **by_number;
    uint64_t cold_start, charged;
} made;

static uint64_t code_size(void)
{
    return process.layout.areas - process.layout.code;
}

/* Of memory that is filled as it is needed, which its users charge for. */
static void *reserve(size_t size)
{
    void *memory = in_arena(process.layout.heap + process.heap_used);
    process.heap_used += size;
    return memory;
}

void blocks_open(void)
{
    const struct arena_layout *l = &process.layout;
    int64_t write_offset = (int64_t)((uint64_t)in_arena(l->code) - process.code);
    memset(&made, 0, sizeof made);
    made.cold_start = process.code + code_size() / 8 * 5;
    made.by_cache_pc = reserve(l->max_edges * sizeof(struct block *));
    made.by_number = reserve(l->max_functions * sizeof(struct function *));
    code = (struct code){ .hot = { process.code, write_offset },
                          .cold = { made.cold_start, write_offset } };
    process.header->edge_count = process.header->function_count = process.header->arc_count = 1;
    regions_open();
    shapes_open();
    lookup_open();
    translate_open();
    emit_routines();
}

/* A sixteenth is held back: far more than the edges that threads may be in the middle of. */
static bool is_low(uint64_t used, uint64_t capacity)
{
    return used > capacity - capacity / 16;
}

bool space_is_low(void)
{
    const struct arena_layout *l = &process.layout;
    const struct arena_header *header = process.header;
    uint64_t hot_size = made.cold_start - process.code;
    /* The heap also needs room for a map to double. */
    uint64_t heap_wanted = process.heap_used + 2 * sizeof(struct map_entry) * made.blocks.mask;
    bool low =
        is_low(code.hot.cache_pc - process.code, hot_size) ||
        is_low(code.cold.cache_pc - made.cold_start, code_size() - hot_size) ||
        is_low(heap_wanted + LOOKUP_RESERVE_BYTES, l->code - l->heap) ||
        is_low(header->insn_count, l->max_insns) || is_low(header->edge_count, l->max_edges) ||
        is_low(made.block_count, l->max_edges) || is_low(header->meter_count, l->max_meters) ||
        is_low(header->arc_count, l->max_arcs) || is_low(header->function_count, l->max_functions);
    if (low)
        process_leave(LEAVE_MEMORY_CAP, 0);
    return low;
}

void blocks_charge(void)
{
    const struct arena_header *header = process.header;
    /* The code is mapped twice, and counts twice in the process's resident size. */
    uint64_t used = 2 * (code.hot.cache_pc - process.code + code.cold.cache_pc - made.cold_start) +
                    header->insn_count * (sizeof(arena_place) + sizeof(struct arena_traits)) +
                    header->edge_count * (sizeof(struct arena_edge) + 2 * sizeof(int64_t)) +
                    header->meter_count * (sizeof(struct arena_meter) + sizeof(int64_t)) +
                    header->arc_count * (sizeof(struct arena_arc) + process.layout.account_size) +
                    header->function_count * (3 * sizeof(uint64_t) + process.layout.account_size);
    process_charge(used - made.charged);
    made.charged = used;
}

static uint64_t block_key(uint64_t app_pc, enum variant variant, bool step)
{
    return app_pc << 3 | step << 2 | variant;
}

static void replace_head(const struct block *block, uint64_t word)
{
    atomic_store((_Atomic uint64_t *)(block->cache_pc + code.hot.write_offset), word);
}

static void suspend(struct block *block)
{
    struct checked *checked = block->checked;
    if (checked->suspended)
        return;
    checked->suspended = true;
    checked->head = *(const uint64_t *)block->cache_pc;
    x86_patch(&code.cold, checked->forwarder, checked->idle);
    uint32_t displacement = checked->forwarder - 1 - (block->cache_pc + 5);
    replace_head(block, (checked->head & ~0xffffffffffull) | (uint64_t)displacement << 8 | 0xe9);
}

/* Code that was only made writable for a while is likely to come back as it was; if not, its own
 * check finds out. */
static bool revive(struct block *block)
{
    struct checked *checked = block->checked;
    const struct region *now = regions_find(block->app_pc);
    if (checked->changed || !now || !now->unstable || now->object != block->region->object ||
        now->bias != block->region->bias || !regions_find(block->app_pc + checked->size - 1) ||
        process.header->breakpoint_count)
        return false;
    x86_patch(&code.cold, checked->forwarder, block->cache_pc);
    replace_head(block, checked->head);
    checked->suspended = false;
    return true;
}

bool block_is_live(const struct block *block)
{
    return !block->region->withdrawn && !(block->checked && block->checked->suspended);
}

struct block *blocks_find(uint64_t app_pc, enum variant variant, bool step)
{
    struct block *block = map_get(&made.blocks, block_key(app_pc, variant, step));
    if (!block || block->region->withdrawn)
        return NULL;
    return block_is_live(block) || revive(block) ? block : NULL;
}

static void add_checked(struct block *block, const struct block *earlier)
{
    struct checked *checked = block->checked;
    if (earlier && earlier->checked) {
        checked->forwarder = earlier->checked->forwarder;
        checked->idle = earlier->checked->idle;
    } else {
        checked->idle =
            emit_exit(&(struct exit){ .kind = EXIT_GOTO, .target = block->app_pc }, NULL);
        checked->forwarder = x86_jump(&code.cold, CC_ALWAYS, checked->idle);
    }
    struct block **first = (struct block **)map_at(&made.pages, block->app_pc / PAGE_BYTES);
    checked->next_in_page = *first;
    *first = block;
}

void blocks_add(struct block *block, bool findable)
{
    made.by_cache_pc[made.block_count] = block;
    made.block_count++;
    if (!findable)
        return;
    struct block **entry = (struct block **)map_at(
        &made.blocks, block_key(block->app_pc, block->variant, block->step));
    if (block->checked)
        add_checked(block, *entry);
    *entry = block;
}

const struct point *blocks_find_point(uint64_t cache_pc, struct block **found)
{
    uint32_t low = 0, high = made.block_count;
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (made.by_cache_pc[middle]->cache_pc <= cache_pc)
            low = middle + 1;
        else
            high = middle;
    }
    struct block *block = low ? made.by_cache_pc[low - 1] : NULL;
    if (found)
        *found = block;
    for (unsigned i = 0; block && i < block->point_count; i++)
        if (block->cache_pc + block->points[i].offset == cache_pc)
            return &block->points[i];
    return NULL;
}

/* Nothing outside the region links to its code, but the lookup tables and the shadow stacks. Each
 * thread clears its own at the safe point that it is called to. */
void blocks_withdraw_region(struct region *region)
{
    region->withdrawn = true;
    lookup_remove_range(region->start, region->end);
    process.generation++;
    process_call_attention();
}

void blocks_suspend_range(uint64_t start, uint64_t end)
{
    for (uint64_t page = start / PAGE_BYTES - 1; page < end / PAGE_BYTES; page++) {
        if (!map_get(&made.pages, page))
            continue;
        for (struct block **link = (struct block **)map_at(&made.pages, page); *link;) {
            struct block *block = *link;
            if (block->app_pc + block->checked->size > start)
                suspend(block);
            if (block->checked->changed)
                *link = block->checked->next_in_page;
            else
                link = &block->checked->next_in_page;
        }
    }
}

void block_retire(struct block *block)
{
    suspend(block);
    block->checked->changed = true;
}

struct function *function_at(struct region *region, uint64_t app_pc)
{
    struct function **entry = (struct function **)map_at(&made.functions, app_pc);
    const struct region *old = *entry ? (*entry)->region : NULL;
    if (old == region || (old && old->unstable && region->unstable &&
                          old->object == region->object && old->bias == region->bias))
        return *entry;
    if (old && old->unstable)
        lookup_remove_range(app_pc, app_pc + 1);

    const struct arena_extent *extent = region_extent(region, app_pc);
    struct function *function = *entry = heap_alloc(sizeof *function);
    function->app_pc = app_pc;
    function->region = region;
    function->number = process.header->function_count;
    if (extent && extent->start + region->bias == app_pc)
        function->actions = extent->actions;
    made.by_number[function->number] = function;
    ((struct arena_function *)in_arena(process.layout.functions))[function->number] =
        (struct arena_function){ region_place(region, app_pc), extent_is_skipped(extent) };
    process.header->function_count = function->number + 1;
    return function;
}

struct function *function_numbered(uint32_t number)
{
    return made.by_number[number];
}

/* The record comes before the count that publishes it. */
static uint32_t publish(_Atomic uint32_t *count)
{
    uint32_t number = atomic_load_explicit(count, memory_order_relaxed);
    atomic_store_explicit(count, number + 1, memory_order_release);
    return number;
}

uint32_t record_insn(arena_place place, struct arena_traits traits)
{
    uint32_t number = process.header->insn_count;
    ((arena_place *)in_arena(process.layout.places))[number] = place;
    ((struct arena_traits *)in_arena(process.layout.traits))[number] = traits;
    return publish(&process.header->insn_count);
}

uint32_t record_edge(uint32_t first_insn, unsigned count, unsigned flags, arena_place target)
{
    ((struct arena_edge *)in_arena(process.layout.edges))[process.header->edge_count] =
        (struct arena_edge){ first_insn, count, flags, target };
    return publish(&process.header->edge_count);
}

uint32_t record_meter(uint32_t insn, enum event event)
{
    ((struct arena_meter *)in_arena(process.layout.meters))[process.header->meter_count] =
        (struct arena_meter){ insn, event };
    return publish(&process.header->meter_count);
}

uint32_t record_arc(uint32_t site, const struct function *function)
{
    void **entry = map_at(&made.arcs, (uint64_t)function->number << 32 | site);
    if (!*entry) {
        ((struct arena_arc *)in_arena(process.layout.arcs))[process.header->arc_count] =
            (struct arena_arc){ site, function->number };
        *entry = (void *)(uintptr_t)publish(&process.header->arc_count);
    }
    return (uintptr_t)*entry;
}

uint32_t record_site(arena_place place)
{
    void **entry = map_at(&made.sites, place | 1ull << 63);
    if (!*entry)
        *entry = (void *)(uintptr_t)record_edge(record_insn(place, (struct arena_traits){ 0 }), 1,
                                                EDGE_SITE_ONLY, 0);
    return (uintptr_t)*entry;
}

void block_words(const struct block *block, unsigned first, unsigned count,
                 uint64_t words[MAX_WORDS])
{
    const struct arena_layout *l = &process.layout;
    const struct arena_traits *traits =
        (const struct arena_traits *)in_arena(l->traits) + block->first_insn + first;
    memset(words, 0, MAX_WORDS * sizeof *words);
    for (uint32_t events = l->lanes ? process.config.events & EVENTS_STATIC : EVENT_BIT(EVENT_IR);
         events; events &= events - 1) {
        enum event event = __builtin_ctz(events);
        unsigned column = (unsigned)l->column_of[event];
        for (unsigned i = 0; i < count; i++)
            words[lane_word(column)] += traits_cost(traits[i], event) * lane_unit(column);
    }
}

uint32_t blocks_jump_edge(uint32_t site, arena_place target)
{
    void **targets = map_at(&made.jumps, site);
    if (!*targets)
        *targets = memset(heap_alloc(sizeof(struct map)), 0, sizeof(struct map));
    void **entry = map_at(*targets, target);
    const struct arena_edge *like = edge_numbered(site);
    if (!*entry)
        *entry = (void *)(uintptr_t)record_edge(like->first, like->count, EDGE_JUMP, target);
    return (uintptr_t)*entry;
}

void blocks_count(struct thread *t, const struct block *block, unsigned first, unsigned count,
                  int64_t times)
{
    if (block->variant != VARIANT_COUNT || count == 0)
        return;
    lock_acquire(&process.lock);
    void **entry = map_at(&made.partials, (uint64_t)(block->first_insn + first) << 8 | count);
    if (!*entry)
        *entry = (void *)(uintptr_t)record_edge(block->first_insn + first, count, 0, 0);
    uint32_t edge = (uintptr_t)*entry;
    lock_release(&process.lock);

    ((int64_t *)in_area(t->area, process.layout.edge_counts))[edge] += times;
    uint64_t words[MAX_WORDS];
    block_words(block, first, count, words);
    for (unsigned i = 0; i < process.layout.words; i++)
        t->area->ledger.words[i] += times * words[i];
}
