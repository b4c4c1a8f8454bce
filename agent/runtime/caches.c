/* The slow path of the simulated caches.
 *
 * Each way of a first-level cache knows where the time of its line's last use is, and eviction
 * picks the one used longest ago, which is true LRU.
 *
 * A line of code has a time of its own from when it is first translated, which is 0 while the line
 * is absent. A line of data has a record, of its address and time. That is normally in the table of
 * recent lines, where translated code finds it by the address; a line that loses its place there to
 * another is displaced to a record of its way's own. */
#include "agent/model/insn.h"
#include "agent/runtime/signals.h"
#include "agent/runtime/simulate.h"

static uint64_t *time_of(const struct thread *t, const struct first_level *cache, uint64_t way)
{
    return in_area(t->area, cache->times[way]);
}

static struct recent_line *record_of(const struct thread *t, uint64_t way)
{
    return (struct recent_line *)(time_of(t, &t->first_levels[CACHE_D1], way) - 1);
}

static unsigned place_of(const struct first_level *cache, uint64_t address)
{
    return (address >> cache->line_bits) % RECENT_LINES;
}

static uint64_t first_way(const struct first_level *cache, uint64_t address)
{
    return (address >> cache->line_bits & cache->set_mask) * cache->ways;
}

static void empty(struct thread *t, enum cache_level level)
{
    const struct cache_geometry *g = &process.config.caches[level];
    unsigned lines = g->size / g->line_size;
    struct first_level *cache = &t->first_levels[level];
    *cache = (struct first_level){
        .displaced = in_area(t->area, process.layout.cache_lines[level]),
        .set_mask = lines / g->ways - 1,
        .ways = g->ways,
        .line_bits = __builtin_ctz(g->line_size),
    };
    cache->times = (uint32_t *)(cache->displaced + lines);
    for (unsigned way = 0; way < lines; way++) {
        if (level == CACHE_D1 && cache->times[way]) {
            t->area->displaced_counts[place_of(cache, record_of(t, way)->key)] = 0;
            record_of(t, way)->key = 0;
        }
        *time_of(t, cache, way) = 0;
        cache->displaced[way] = (struct recent_line){ 0 };
        cache->times[way] = offset_in_area(t->area, &cache->displaced[way].used);
    }
}

void simulate_open(struct thread *t)
{
    struct thread_area *area = t->area;
    const struct cache_geometry *last = &process.config.caches[CACHE_LL];
    void *last_lines = in_area(area, process.layout.cache_lines[CACHE_LL]);
    bool reused = area->clock;
    if (simulate_is_on())
        area->clock = (area->clock / CLOCK_STEP + 1) * CLOCK_STEP;
    if (process.config.events & EVENTS_BRANCH)
        memset(&area->branches, 0, sizeof area->branches);
    if (!(process.config.events & EVENTS_CACHE))
        return;
    if (reused)
        memset(last_lines, 0, cache_bytes(last));
    else
        process_charge(sizeof area->recent);
    empty(t, CACHE_I1);
    empty(t, CACHE_D1);
    cache_init(&t->last_level, last, last_lines);
}

/* Without a branch that depends on the times, which no processor could predict. */
static inline uint64_t oldest_way(const struct thread *t, const struct first_level *cache,
                                  uint64_t first)
{
    uint64_t oldest_use = UINT64_MAX, oldest = first;
    for (uint64_t way = first; way < first + cache->ways; way++)
        __asm__("cmp %0, %2; cmovb %2, %0; cmovb %3, %1"
                : "+r"(oldest_use), "+r"(oldest)
                : "r"(*time_of(t, cache, way)), "r"(way)
                : "cc");
    return oldest;
}

static inline void count(const struct thread *t, uint32_t meter, enum event event)
{
    unsigned column = (unsigned)process.layout.column_of[event];
    if (t->variant != VARIANT_COUNT)
        return;
    ((int64_t *)in_area(t->area, process.layout.meter_counts))[meter]++;
    t->area->ledger.words[lane_word(column)] += lane_unit(column);
}

static inline void miss(struct thread *t, const struct probe *probe, uint64_t address)
{
    enum { TO_LAST_LEVEL = EVENT_ILMR - EVENT_I1MR };
    enum event event = EVENT_I1MR + probe->kind - PROBE_FETCH;
    count(t, probe->meter, event);
    if (cache_misses(&t->last_level, address, probe->size))
        count(t, probe->meter + 1, event + TO_LAST_LEVEL);
}

/* What a miss will change. */
static void prefetch(const struct thread *t, const struct probe *probe, uint64_t address)
{
    const struct cache *last = &t->last_level;
    __builtin_prefetch((int64_t *)in_area(t->area, process.layout.meter_counts) + probe->meter, 1);
    __builtin_prefetch(last->tags + (address >> last->line_bits & last->set_mask) * last->ways, 1);
}

void simulate_fetch(struct thread *t, const struct probe *probe, uint64_t clock)
{
    const struct first_level *cache = &t->first_levels[CACHE_I1];
    bool missed = false, two_lines = probe->code_lines[0] != probe->code_lines[1];
    prefetch(t, probe, probe->address);
    for (int i = probe->continues; i <= two_lines; i++) {
        uint64_t *time = in_area(t->area, probe->code_lines[i]);
        if (!*time) {
            uint64_t way =
                oldest_way(t, cache, first_way(cache, probe->address + i * (probe->size - 1ul)));
            *time_of(t, cache, way) = 0;
            cache->times[way] = probe->code_lines[i];
            missed = true;
        }
        *time = clock + (uint64_t)probe->orders[i] * CLOCK_STEP + i;
    }
    if (missed)
        miss(t, probe, probe->address);
}

static void displace(const struct thread *t, const struct recent_line *recent)
{
    const struct first_level *cache = &t->first_levels[CACHE_D1];
    uint64_t way = first_way(cache, recent->key);
    while (record_of(t, way) != recent)
        way++;
    cache->displaced[way] = *recent;
    cache->times[way] = offset_in_area(t->area, &cache->displaced[way].used);
    t->area->displaced_counts[place_of(cache, recent->key)]++;
}

/* Uses a line of data, and returns whether it was absent. */
static inline bool touch(const struct thread *t, uint64_t key, uint64_t now)
{
    const struct first_level *cache = &t->first_levels[CACHE_D1];
    uint16_t *displaced_counts = t->area->displaced_counts;
    unsigned place = place_of(cache, key);
    struct recent_line *recent = &t->area->recent[place];
    if (recent->key == key) {
        recent->used = now;
        return false;
    }

    uint64_t first = first_way(cache, key), way = first;
    bool absent = true;
    if (displaced_counts[place]) {
        while (way < first + cache->ways && cache->displaced[way].key != key)
            way++;
        absent = way == first + cache->ways;
    }
    if (absent)
        way = oldest_way(t, cache, first);
    struct recent_line *old = record_of(t, way);
    if (old == &cache->displaced[way] && old->key)
        displaced_counts[place_of(cache, old->key)]--;
    old->key = 0;

    if (recent->key)
        displace(t, recent);
    *recent = (struct recent_line){ key, now };
    cache->times[way] = offset_in_area(t->area, &recent->used);
    return absent;
}

/* Returns the next time. */
static inline uint64_t access_at(struct thread *t, const struct probe *probe, uint64_t address,
                                 uint64_t now)
{
    uint64_t line_size = 1ul << t->first_levels[CACHE_D1].line_bits;
    bool missed = false;
    prefetch(t, probe, address);
    for (uint64_t line = address & -line_size; line < address + probe->size; line += line_size)
        missed |= touch(t, line, now++);
    if (missed)
        miss(t, probe, address);
    return now;
}

void simulate_access(struct thread *t, const struct probe *probe, uint64_t clock, uint64_t address)
{
    access_at(t, probe, address, clock + (uint64_t)probe->orders[0] * CLOCK_STEP);
}

/* With the fetches in between, whose misses must reach the last level in their turn. */
void simulate_run(struct thread *t, const struct probe *first, uint64_t clock, uint64_t address)
{
    uint64_t now = clock + (uint64_t)first->orders[0] * CLOCK_STEP;
    for (const struct probe *probe = first; probe < first + first->run; probe++)
        if (probe_is_access(probe))
            now = access_at(t, probe, address + probe->address - first->address, now);
        else if (probe->kind == PROBE_FETCH)
            simulate_fetch(t, probe, clock);
}

/* The meters are those of a fetch, a read and a write, two each, and then Dr and Dw. */
void simulate_dynamic(struct thread *t, const struct block *block)
{
    const struct probe *whole = &block->probes[0];
    struct model_cpu cpu = { .fs_base = t->area->fs_base, .xsave = t->xsave };
    memcpy(cpu.general, t->registers.general, sizeof cpu.general);

    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH], xmm[256];
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    struct model_touch touches[MODEL_MAX_DYNAMIC_ACCESSES];
    memcpy(bytes, (const void *)whole->address, whole->size);
    signals_save_fp(t->xsave);
    gate_save_xmm(xmm);
    decode_fully(bytes, &decoded, operands);
    unsigned touch_count =
        model_dynamic_accesses(&decoded, operands, whole->address, &cpu, touches);
    gate_restore_xmm(xmm);

    struct probe probe = *whole;
    uint64_t now = t->area->clock;
    probe.kind = PROBE_FETCH;
    simulate_fetch(t, &probe, now);
    for (const struct model_touch *m = touches; m < touches + touch_count; m++) {
        probe = (struct probe){ .kind = PROBE_READ + m->write,
                                .size = m->size,
                                .meter = whole->meter + 2 + 2 * m->write };
        now = access_at(t, &probe, m->address, now);
        count(t, whole->meter + 6 + m->write, EVENT_DR + m->write);
    }
}

static uint64_t value_of(const struct thread *t, uint8_t source, struct progress at)
{
    if (source == REG_NONE)
        return 0;
    if (source >= FIRST_SAVED)
        return t->area->saved[source - FIRST_SAVED];
    return t->registers.general[source] - (source == RSP ? at.sp_moved : 0);
}

/* The block has gone on past every branch among them, so none has jumped. */
void simulate_cut_short(struct thread *t, const struct block *block, struct progress at)
{
    struct thread_area *area = t->area;
    if (!simulate_is_on())
        return;
    area->branches.history = area->clock % BRANCH_HISTORIES;
    uint64_t clock = area->clock / CLOCK_STEP * CLOCK_STEP;
    uint64_t now = clock + (uint64_t)(block->probe_count + 1) * CLOCK_STEP;
    for (unsigned i = at.simulated; i < block->probe_count && block->probes[i].insn < at.completed;
         i++) {
        const struct probe *probe = &block->probes[i];
        uint64_t address = probe->address + value_of(t, probe->base, at) +
                           value_of(t, probe->index, at) * probe->scale;
        address = probe->address32 ? (uint32_t)address : address;
        if (probe->kind == PROBE_FETCH)
            simulate_fetch(t, probe, clock);
        else if (probe_is_access(probe))
            now = access_at(t, probe, address + (probe->fs ? area->fs_base : 0), now);
        else if (probe->kind <= PROBE_LOCKED &&
                 branch_mispredicts(&area->branches, probe->address,
                                    probe->kind == PROBE_BRANCH_INVERTED))
            count(t, probe->meter, EVENT_BCM);
    }
    area->clock = (now / CLOCK_STEP + block->probe_count + at.completed + 1) * CLOCK_STEP +
                  area->branches.history;
}
