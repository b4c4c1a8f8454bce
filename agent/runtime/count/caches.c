#include "agent/runtime/count/caches.h"

#include "agent/model/cache.h"
#include "agent/runtime/count/refined.h"
#include "agent/runtime/sys/heap.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/map.h"
#include "agent/runtime/sys/string.h"

struct first_level {
    uint32_t all_ways, displaced; /* arrays, by set and way */
    uint64_t set_mask;
    unsigned ways, line_bits;
};

static KEPT struct block_probes **by_block;
static KEPT uint32_t line_count;

void probes_open(void)
{
    by_block =
        heap_reserve(process_has_probes() ? process.layout.max_blocks * sizeof *by_block : 0);
}

struct block_probes **probes_of(uint32_t block)
{
    return &by_block[block];
}

/* The table is a part of the arena that a flush leaves alone. */
uint32_t probes_code_line(uint64_t line)
{
    struct known_line {
        uint32_t low, high, number;
    } *table = in_arena(process.layout.line_numbers);
    uint32_t size = process.layout.max_code_lines * 2,
             at = (hash_word(line / 64) + line % 64) % size;
    while (table[at].number && ((uint64_t)table[at].high << 32 | table[at].low) != line)
        at = (at + 1) % size;
    if (!table[at].number && line_count == process.layout.max_code_lines - 1)
        process_leave(LEAVE_MEMORY_CAP, 0);
    else if (!table[at].number)
        table[at] = (struct known_line){ line, line >> 32, ++line_count };
    return process.layout.code_lines + table[at].number * sizeof(uint64_t);
}

struct simulator {
    struct first_level first_levels[CACHE_LL];
    struct cache last_level;
};

static struct simulator *simulator_of(const struct thread_area *area)
{
    return in_area(area, process.layout.simulator);
}

static struct way *ways_of(const struct thread_area *area, const struct first_level *cache)
{
    return in_area(area, cache->all_ways);
}

static struct recent_line *displaced_of(const struct thread_area *area,
                                        const struct first_level *cache)
{
    return in_area(area, cache->displaced);
}

static uint16_t *displaced_counts_of(const struct thread_area *area)
{
    return in_area(area, process.layout.displaced_counts);
}

static uint64_t *time_of(const struct thread_area *area, const struct first_level *cache,
                         uint64_t way)
{
    return in_area(area, ways_of(area, cache)[way].time);
}

static struct recent_line *record_of(const struct thread_area *area, uint64_t way)
{
    return (struct recent_line *)(time_of(area, &simulator_of(area)->first_levels[CACHE_D1], way) -
                                  1);
}

static unsigned place_of(const struct first_level *cache, uint64_t address)
{
    return (address >> cache->line_bits) % RECENT_LINES;
}

static uint64_t first_way(const struct first_level *cache, uint64_t address)
{
    return (address >> cache->line_bits & cache->set_mask) * cache->ways;
}

static void empty(struct thread_area *area, enum cache_level level)
{
    const struct cache_geometry *g = &process.config.caches[level];
    unsigned lines = g->size / g->line_size;
    struct first_level *cache = &simulator_of(area)->first_levels[level];
    *cache = (struct first_level){
        .all_ways = process.layout.cache_ways[level],
        .displaced = process.layout.cache_lines[level],
        .set_mask = lines / g->ways - 1,
        .ways = g->ways,
        .line_bits = __builtin_ctz(g->line_size),
    };
    for (unsigned way = 0; way < lines; way++) {
        if (level == CACHE_D1 && ways_of(area, cache)[way].time) {
            displaced_counts_of(area)[place_of(cache, record_of(area, way)->key)] = 0;
            record_of(area, way)->key = 0;
        }
        if (ways_of(area, cache)[way].time)
            *time_of(area, cache, way) = 0;
        displaced_of(area, cache)[way] = (struct recent_line){ 0 };
        ways_of(area, cache)[way] =
            (struct way){ offset_in_area(area, &displaced_of(area, cache)[way].used),
                          offset_in_area(area, &ways_of(area, cache)[way]) };
    }
}

void caches_open(struct thread_area *area)
{
    const struct cache_geometry *last = &process.config.caches[CACHE_LL];
    void *last_lines = in_area(area, process.layout.cache_lines[CACHE_LL]);
    bool reused = area->clock;
    if (!process_simulates())
        return;
    area->clock = (area->clock / CLOCK_STEP + 1) * CLOCK_STEP;
    memset(&area->branches, 0, sizeof area->branches);
    if (!process_counts(EVENT_DR))
        return;
    if (process_refines())
        refined_open(area, reused);
    if (process_notes_use())
        return;
    if (reused)
        pages_empty(last_lines, (cache_bytes(last) + PAGE_BYTES - 1) & -(uint64_t)PAGE_BYTES);
    else
        process_charge(RECENT_LINES * sizeof(struct recent_line));
    empty(area, CACHE_I1);
    empty(area, CACHE_D1);
    cache_init(&simulator_of(area)->last_level, last, last_lines);
}

static uint64_t oldest_way(const struct thread_area *area, const struct first_level *cache,
                           uint64_t first)
{
    uint64_t oldest = first, oldest_use = UINT64_MAX;
    for (uint64_t way = first; way < first + cache->ways; way++) {
        uint64_t use = *time_of(area, cache, way);
        oldest = use < oldest_use ? way : oldest;
        oldest_use = use < oldest_use ? use : oldest_use;
    }
    return oldest;
}

static inline void count(const struct thread_area *area, const struct probe *probe, unsigned meter,
                         enum event event)
{
    if (!probe->meter)
        return;
    ((int64_t *)in_area(area, probe->meter))[meter]++;
    ((struct frame *)area->top)->cost[process.layout.column_of[event]]++;
}

static inline void miss(struct thread_area *area, const struct probe *probe, uint64_t address)
{
    enum { TO_LAST_LEVEL = EVENT_ILMR - EVENT_I1MR };
    enum event event = EVENT_I1MR + probe->kind - PROBE_FETCH;
    if (process_refines()) {
        refined_miss(area, probe, address);
        return;
    }
    count(area, probe, 0, event);
    if (cache_misses(&simulator_of(area)->last_level, address, probe->size))
        count(area, probe, 1, event + TO_LAST_LEVEL);
}

__attribute__((flatten)) void caches_fetch(struct thread_area *area, const struct probe *probe,
                                           uint64_t clock)
{
    const struct first_level *cache = &simulator_of(area)->first_levels[CACHE_I1];
    bool missed = false;
    for (int i = probe->continues; i <= fetch_has_two_lines(probe); i++) {
        uint64_t *time = in_area(area, probe->code_lines[i]);
        if (!*time) {
            uint64_t way =
                oldest_way(area, cache, first_way(cache, probe->address + i * (probe->size - 1ul)));
            *time_of(area, cache, way) = 0;
            ways_of(area, cache)[way].time = probe->code_lines[i];
            missed = true;
        }
        *time = clock + probe->line_orders[i];
    }
    if (missed)
        miss(area, probe, probe->address);
}

static void displace(const struct thread_area *area, const struct recent_line *recent)
{
    const struct first_level *cache = &simulator_of(area)->first_levels[CACHE_D1];
    uint64_t way = first_way(cache, recent->key);
    while (record_of(area, way) != recent)
        way++;
    displaced_of(area, cache)[way] = *recent;
    ways_of(area, cache)[way].time = offset_in_area(area, &displaced_of(area, cache)[way].used);
    displaced_counts_of(area)[place_of(cache, recent->key)]++;
}

/* Uses a line of data, and returns whether it was absent. */
static inline bool touch(const struct thread_area *area, uint64_t key, uint64_t now)
{
    const struct first_level *cache = &simulator_of(area)->first_levels[CACHE_D1];
    uint16_t *displaced_counts = displaced_counts_of(area);
    unsigned place = place_of(cache, key);
    struct recent_line *recent =
        (struct recent_line *)in_area(area, process.layout.recent_lines) + place;
    if (recent->key == key) {
        recent->used = now;
        return false;
    }

    uint64_t first = first_way(cache, key), way = first;
    bool absent = true;
    if (displaced_counts[place]) {
        while (way < first + cache->ways && displaced_of(area, cache)[way].key != key)
            way++;
        absent = way == first + cache->ways;
    }
    if (absent)
        way = oldest_way(area, cache, first);
    struct recent_line *old = record_of(area, way);
    if (old == &displaced_of(area, cache)[way] && old->key)
        displaced_counts[place_of(cache, old->key)]--;
    old->key = 0;

    if (recent->key)
        displace(area, recent);
    *recent = (struct recent_line){ key, now };
    ways_of(area, cache)[way].time = offset_in_area(area, &recent->used);
    return absent;
}

/* Returns the next time. */
static inline uint64_t access_at(struct thread_area *area, const struct probe *probe,
                                 uint64_t address, uint64_t now)
{
    uint64_t line_size = 1ul << simulator_of(area)->first_levels[CACHE_D1].line_bits;
    bool missed = false;
    for (uint64_t line = address & -line_size; line < address + probe->size; line += line_size)
        missed |= touch(area, line, now++);
    if (missed)
        miss(area, probe, address);
    return now;
}

/* With the fetches in between, whose misses must reach the last level in their turn. The lines of
 * several accesses are in different sets, and may have one time. */
__attribute__((flatten)) void caches_run(struct thread_area *area, const struct probe *first,
                                         uint64_t clock, uint64_t lowest)
{
    uint64_t base = lowest - first->low - first->address;
    for (const struct probe *probe = first; probe < first + first->run; probe++)
        if (probe_is_access(probe))
            access_at(area, probe, base + probe->address, clock + first->order);
        else if (probe->kind == PROBE_FETCH)
            caches_fetch(area, probe, clock);
}

/* Returns the next time. */
static uint64_t simulate(struct thread_area *area, const struct probe *probe, uint64_t address,
                         uint64_t clock, uint64_t now)
{
    if (process_notes_use())
        refined_use(area, probe, clock, address);
    else if (probe->kind == PROBE_FETCH)
        caches_fetch(area, probe, clock);
    else
        now = access_at(area, probe, address, now);
    if (probe_writes_through(probe))
        refined_write(area, probe, clock, address);
    return now;
}

unsigned caches_events(enum probe_kind kind, uint8_t *events)
{
    if (process_refines())
        return refined_events(kind, events);
    events[0] = EVENT_I1MR + kind - PROBE_FETCH;
    events[1] = EVENT_ILMR + kind - PROBE_FETCH;
    return 2;
}

/* The meters are those of a fetch, a read and a write, and then Dr and Dw. */
void caches_dynamic(struct thread_area *area, const struct probe *whole,
                    const struct model_touch *touches, unsigned touch_count)
{
    uint8_t events[REFINED_MAX_METERS];
    unsigned each = caches_events(PROBE_FETCH, events);
    struct probe probe = *whole;
    uint64_t now = area->clock;
    probe.kind = PROBE_FETCH;
    simulate(area, &probe, 0, now, now);
    for (const struct model_touch *m = touches; m < touches + touch_count; m++) {
        probe = (struct probe){
            .kind = PROBE_READ + m->write,
            .size = m->size,
            .meter = whole->meter ? whole->meter + (1ul + m->write) * each * sizeof(int64_t) : 0,
        };
        now = simulate(area, &probe, m->address, now, now);
        count(area, whole, 3 * each + m->write, EVENT_DR + m->write);
    }
}

static uint64_t value_of(const struct thread_area *area, uint8_t source, int sp_moved)
{
    if (source == REG_NONE)
        return 0;
    if (source >= FIRST_SAVED)
        return area->saved[source - FIRST_SAVED];
    return area->live->general[source] - (source == RSP ? sp_moved : 0);
}

/* No branch is among them but a locked instruction's, which is never taken. */
void caches_cut_short(struct thread_area *area, struct point point)
{
    const struct block_probes *block = process_simulates() ? *probes_of(point.block) : NULL;
    if (!block)
        return;
    int sp_moved = block->sp_moved[point.completed];
    area->branches.history = (uint8_t)area->clock / 2;
    uint64_t clock = (area->clock / CLOCK_STEP + 1) * CLOCK_STEP, now = clock;
    for (unsigned i = point.simulated; i < block->count && block->probes[i].insn < point.completed;
         i++) {
        const struct probe *probe = &block->probes[i];
        uint64_t address = probe->address + value_of(area, probe->base, sp_moved) +
                           value_of(area, probe->index, sp_moved) * probe->scale;
        address = probe->address32 ? (uint32_t)address : address;
        if (probe->kind <= PROBE_WRITE && process_counts(EVENT_DR))
            now = simulate(area, probe, address + (probe->fs ? area->fs_base : 0), clock, now);
        else if (probe->kind == PROBE_LOCKED &&
                 branch_mispredicts(&area->branches, probe->address, false))
            count(area, probe, 0, EVENT_BCM);
    }
    area->clock = clock + CLOCK_STEP + 2ul * area->branches.history;
}
