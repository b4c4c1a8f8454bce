/* The slow path of the simulated caches.
 *
 * A line of data is known by its address. A line of code is known by a number, given when it is
 * first translated, above the bits of its set: so hot code has its records side by side.
 *
 * Each line of a first-level cache has one record, of that key and its last use. That is normally
 * in the table of recent lines, where translated code finds it by the key; a line that loses its
 * place there to another is displaced to a record of its way's own. Each way knows where its record
 * is, and eviction picks the one used longest ago, which is true LRU. */
#include "agent/model/insn.h"
#include "agent/runtime/signals.h"
#include "agent/runtime/simulate.h"

static uint32_t offset_of(const struct first_level *cache, const struct recent_line *record)
{
    return (const char *)record - (char *)cache->area;
}

static struct recent_line *record_of(const struct first_level *cache, uint64_t way)
{
    return in_area(cache->area, cache->records[way]);
}

static unsigned place_of(const struct first_level *cache, uint64_t key)
{
    return (key >> cache->place_shift) % RECENT_LINES;
}

static unsigned first_way(const struct first_level *cache, uint64_t key)
{
    return (key >> cache->set_shift & cache->set_mask) * cache->ways;
}

static void empty(struct thread *t, enum cache_level level)
{
    const struct cache_geometry *g = &process.config.caches[level];
    unsigned lines = g->size / g->line_size, line_bits = __builtin_ctz(g->line_size);
    struct first_level *cache = &t->first_levels[level];
    *cache = (struct first_level){
        .area = t->area,
        .recent = t->area->recent[level],
        .displaced_count = t->area->displaced_counts[level],
        .displaced = in_area(t->area, process.layout.cache_lines[level]),
        .set_mask = lines / g->ways - 1,
        .ways = g->ways,
        .set_shift = level == CACHE_I1 ? 0 : line_bits,
        .place_shift = level == CACHE_I1 ? (unsigned)__builtin_ctz(lines / g->ways) : line_bits,
    };
    cache->records = (uint32_t *)(cache->displaced + lines);
    for (unsigned way = 0; way < lines; way++) {
        struct recent_line *old =
            cache->records[way] ? record_of(cache, way) : &cache->displaced[way];
        cache->displaced_count[place_of(cache, old->key)] = 0;
        *old = cache->displaced[way] = (struct recent_line){ 0 };
        cache->records[way] = offset_of(cache, &cache->displaced[way]);
    }
}

void simulate_open(struct thread *t)
{
    struct thread_area *area = t->area;
    const struct cache_geometry *last = &process.config.caches[CACHE_LL];
    void *last_lines = in_area(area, process.layout.cache_lines[CACHE_LL]);
    if (process.config.events & EVENTS_BRANCH)
        memset(&area->branches, 0, sizeof area->branches);
    if (!(process.config.events & EVENTS_CACHE))
        return;
    if (area->clock)
        memset(last_lines, 0, cache_bytes(last));
    else
        process_charge(sizeof area->recent / 2);
    empty(t, CACHE_I1);
    empty(t, CACHE_D1);
    cache_init(&t->last_level, last, last_lines);
}

static void displace(const struct first_level *cache, const struct recent_line *recent)
{
    unsigned way = first_way(cache, recent->key);
    while (cache->records[way] != offset_of(cache, recent))
        way++;
    cache->displaced[way] = *recent;
    cache->records[way] = offset_of(cache, &cache->displaced[way]);
    cache->displaced_count[place_of(cache, recent->key)]++;
}

/* Without a branch that depends on the times, which no processor could predict. */
static unsigned oldest_way(const struct first_level *cache, unsigned first)
{
    uint64_t oldest_use = UINT64_MAX, oldest = first;
    for (uint64_t way = first; way < first + cache->ways; way++) {
        uint64_t used = record_of(cache, way)->used;
        __asm__("cmp %0, %2; cmovb %2, %0; cmovb %3, %1"
                : "+r"(oldest_use), "+r"(oldest)
                : "r"(used), "r"(way)
                : "cc");
    }
    return oldest;
}

/* Uses a line, and returns whether it was absent. */
static bool touch(const struct first_level *cache, uint64_t key, uint64_t now)
{
    unsigned place = place_of(cache, key), first = first_way(cache, key), way = first;
    struct recent_line *recent = &cache->recent[place];
    if (recent->key == key) {
        recent->used = now;
        return false;
    }

    bool absent = true;
    if (cache->displaced_count[place]) {
        while (way < first + cache->ways && cache->displaced[way].key != key)
            way++;
        absent = way == first + cache->ways;
    }
    if (absent)
        way = oldest_way(cache, first);
    struct recent_line *old = record_of(cache, way);
    cache->displaced_count[place_of(cache, old->key)] -= old == &cache->displaced[way] && old->key;
    old->key = 0;

    if (recent->key)
        displace(cache, recent);
    *recent = (struct recent_line){ key, now };
    cache->records[way] = offset_of(cache, recent);
    return absent;
}

static void count(struct thread_area *area, uint32_t meter, enum event event)
{
    if (area->thread->variant != VARIANT_COUNT)
        return;
    ((int64_t *)in_area(area, process.layout.meter_counts))[meter]++;
    area->running[process.layout.column_of[event]]++;
}

void simulate_access(struct thread_area *area, uint64_t address, const struct probe *probe)
{
    enum { TO_LAST_LEVEL = EVENT_ILMR - EVENT_I1MR };
    const struct thread *t = area->thread;
    const struct cache *last = &t->last_level;
    __builtin_prefetch(last->tags + (address >> last->line_bits & last->set_mask) * last->ways, 1);

    enum cache_level level = probe->kind == PROBE_FETCH ? CACHE_I1 : CACHE_D1;
    uint64_t line_size = process.config.caches[level].line_size, line = address & -line_size;
    bool missed = false;
    for (unsigned i = 0; line < address + probe->size; i++, line += line_size)
        missed |= touch(&t->first_levels[level], level == CACHE_I1 ? probe->code_lines[i] : line,
                        ++area->clock);
    if (!missed)
        return;

    enum event event = EVENT_I1MR + probe->kind - PROBE_FETCH;
    count(area, probe->meter, event);
    if (cache_misses(&area->thread->last_level, address, probe->size))
        count(area, probe->meter + 1, event + TO_LAST_LEVEL);
}

/* The meters are those of a fetch, a read and a write, two each, and then Dr and Dw. */
void simulate_dynamic(struct thread *t, const struct block *block)
{
    const struct probe *whole = &block->probes[0];
    struct model_cpu cpu = { .fs_base = t->area->fs_base, .xsave = t->xsave };
    memcpy(cpu.general, t->registers.general, sizeof cpu.general);
    cpu.general[R11] = t->area->app_r11;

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
    probe.kind = PROBE_FETCH;
    simulate_access(t->area, whole->address, &probe);
    for (const struct model_touch *m = touches; m < touches + touch_count; m++) {
        probe = (struct probe){ .kind = PROBE_READ + m->write,
                                .size = m->size,
                                .meter = whole->meter + 2 + 2 * m->write };
        simulate_access(t->area, m->address, &probe);
        count(t->area, whole->meter + 6 + m->write, EVENT_DR + m->write);
    }
}

static uint64_t value_of(const struct thread *t, uint8_t source)
{
    if (source == REG_NONE)
        return 0;
    return source >= FIRST_SAVED ? t->area->saved[source - FIRST_SAVED]
                                 : t->registers.general[source];
}

/* The block has gone on past every branch among them, so none has jumped. */
void simulate_cut_short(struct thread *t, const struct block *block, unsigned completed)
{
    for (unsigned i = 0; i < block->probe_count && block->probes[i].insn < completed; i++) {
        const struct probe *probe = &block->probes[i];
        if (probe->kind <= PROBE_WRITE) {
            uint64_t address = probe->address + value_of(t, probe->base) +
                               value_of(t, probe->index) * probe->scale;
            address = probe->address32 ? (uint32_t)address : address;
            simulate_access(t->area, address + (probe->fs ? t->area->fs_base : 0), probe);
        } else if (probe->kind <= PROBE_LOCKED &&
                   branch_mispredicts(&t->area->branches, probe->address,
                                      probe->kind == PROBE_BRANCH_INVERTED)) {
            count(t->area, probe->meter, EVENT_BCM);
        }
    }
}
