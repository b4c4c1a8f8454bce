/* The slow path of the simulated caches.
 *
 * Each way of a first-level cache knows where the time of its line's last use is, and eviction
 * picks the one used longest ago, which is true LRU.
 *
 * A line of code has a time of its own from when it is first translated, which is 0 while the line
 * is absent. A line of data has a record, of its address and time. That is normally in the table of
 * recent lines, where translated code finds it by the address; a line that loses its place there to
 * another is displaced to a record of its way's own. */
#include "agent/runtime/count/caches.h"

#include "agent/model/cache.h"
#include "agent/runtime/count/refined.h"
#include "agent/runtime/sys/heap.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/map.h"
#include "agent/runtime/sys/string.h"

struct first_level {
    uint32_t times;     /* an array, by set and way: where in the area its line's last use is */
    uint32_t displaced; /* an array of records, by set and way */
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

static uint32_t *times_of(const struct thread_area *area, const struct first_level *cache)
{
    return in_area(area, cache->times);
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
    return in_area(area, times_of(area, cache)[way]);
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
        .displaced = process.layout.cache_lines[level],
        .set_mask = lines / g->ways - 1,
        .ways = g->ways,
        .line_bits = __builtin_ctz(g->line_size),
    };
    cache->times = cache->displaced + lines * sizeof(struct recent_line);
    for (unsigned way = 0; way < lines; way++) {
        if (level == CACHE_D1 && times_of(area, cache)[way]) {
            displaced_counts_of(area)[place_of(cache, record_of(area, way)->key)] = 0;
            record_of(area, way)->key = 0;
        }
        if (times_of(area, cache)[way])
            *time_of(area, cache, way) = 0;
        displaced_of(area, cache)[way] = (struct recent_line){ 0 };
        times_of(area, cache)[way] = offset_in_area(area, &displaced_of(area, cache)[way].used);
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
    if (process_refines()) {
        refined_open(area, reused);
        return;
    }
    if (reused)
        pages_empty(last_lines, (cache_bytes(last) + PAGE_BYTES - 1) & -(uint64_t)PAGE_BYTES);
    else
        process_charge(RECENT_LINES * sizeof(struct recent_line));
    empty(area, CACHE_I1);
    empty(area, CACHE_D1);
    cache_init(&simulator_of(area)->last_level, last, last_lines);
}

struct oldest {
    uint64_t use, way;
};

/* Without a branch that depends on the times, which no processor could predict. */
static inline void keep_older(struct oldest *oldest, struct oldest other)
{
    __asm__("cmp %0, %2; cmovb %2, %0; cmovb %3, %1"
            : "+r"(oldest->use), "+r"(oldest->way)
            : "r"(other.use), "r"(other.way)
            : "cc");
}

/* Four ways at a time, whose comparisons do not wait for those of the last four. */
static inline uint64_t oldest_way(const struct thread_area *area, const struct first_level *cache,
                                  uint64_t first)
{
    struct oldest oldest = { UINT64_MAX, first };
    uint64_t way = first, end = first + cache->ways;
    for (; way + 4 <= end; way += 4) {
        struct oldest low = { *time_of(area, cache, way), way },
                      high = { *time_of(area, cache, way + 2), way + 2 };
        keep_older(&low, (struct oldest){ *time_of(area, cache, way + 1), way + 1 });
        keep_older(&high, (struct oldest){ *time_of(area, cache, way + 3), way + 3 });
        keep_older(&low, high);
        keep_older(&oldest, low);
    }
    for (; way < end; way++)
        keep_older(&oldest, (struct oldest){ *time_of(area, cache, way), way });
    return oldest.way;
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
    count(area, probe, 0, event);
    if (cache_misses(&simulator_of(area)->last_level, address, probe->size))
        count(area, probe, 1, event + TO_LAST_LEVEL);
}

/* What a miss will change. */
static void prefetch(const struct thread_area *area, const struct probe *probe, uint64_t address)
{
    const struct cache *last = &simulator_of(area)->last_level;
    __builtin_prefetch(in_area(area, probe->meter), 1);
    __builtin_prefetch(last->tags + (address >> last->line_bits & last->set_mask) * last->ways, 1);
}

__attribute__((flatten)) void caches_fetch(struct thread_area *area, const struct probe *probe,
                                           uint64_t clock)
{
    const struct first_level *cache = &simulator_of(area)->first_levels[CACHE_I1];
    bool missed = false, two_lines = probe->code_lines[0] != probe->code_lines[1];
    prefetch(area, probe, probe->address);
    for (int i = probe->continues; i <= two_lines; i++) {
        uint64_t *time = in_area(area, probe->code_lines[i]);
        if (!*time) {
            uint64_t way =
                oldest_way(area, cache, first_way(cache, probe->address + i * (probe->size - 1ul)));
            *time_of(area, cache, way) = 0;
            times_of(area, cache)[way] = probe->code_lines[i];
            missed = true;
        }
        *time = clock + (uint64_t)probe->orders[i] * CLOCK_STEP + i;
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
    times_of(area, cache)[way] = offset_in_area(area, &displaced_of(area, cache)[way].used);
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
    times_of(area, cache)[way] = offset_in_area(area, &recent->used);
    return absent;
}

/* Returns the next time. */
static inline uint64_t access_at(struct thread_area *area, const struct probe *probe,
                                 uint64_t address, uint64_t now)
{
    uint64_t line_size = 1ul << simulator_of(area)->first_levels[CACHE_D1].line_bits;
    bool missed = false;
    prefetch(area, probe, address);
    for (uint64_t line = address & -line_size; line < address + probe->size; line += line_size)
        missed |= touch(area, line, now++);
    if (missed)
        miss(area, probe, address);
    return now;
}

__attribute__((flatten)) void caches_access(struct thread_area *area, const struct probe *probe,
                                            uint64_t clock, uint64_t address)
{
    access_at(area, probe, address, clock + (uint64_t)probe->orders[0] * CLOCK_STEP);
}

/* With the fetches in between, whose misses must reach the last level in their turn. */
__attribute__((flatten)) void caches_run(struct thread_area *area, const struct probe *first,
                                         uint64_t clock, uint64_t address)
{
    uint64_t now = clock + (uint64_t)first->orders[0] * CLOCK_STEP;
    for (const struct probe *probe = first; probe < first + first->run; probe++)
        if (probe_is_access(probe))
            now = access_at(area, probe, address + probe->address - first->address, now);
        else if (probe->kind == PROBE_FETCH)
            caches_fetch(area, probe, clock);
}

/* Returns the next time. */
static uint64_t simulate(struct thread_area *area, const struct probe *probe, uint64_t address,
                         uint64_t clock, uint64_t now)
{
    if (process_refines())
        refined_probe(area, probe, address);
    else if (probe->kind == PROBE_FETCH)
        caches_fetch(area, probe, clock);
    else
        return access_at(area, probe, address, now);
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
    area->branches.history = area->clock % BRANCH_HISTORIES;
    uint64_t clock = area->clock / CLOCK_STEP * CLOCK_STEP;
    uint64_t now = clock + (uint64_t)(block->count + 1) * CLOCK_STEP;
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
    area->clock = (now / CLOCK_STEP + block->count + 1) * CLOCK_STEP + area->branches.history;
}
