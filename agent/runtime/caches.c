/* The slow path of the simulated caches.
 *
 * A first-level cache is kept twice. Its sets say which lines are present. The table of recent
 * lines, which translated code uses, holds most of those again, with a fresher time of last use;
 * a line that is pushed out of it by another takes that time back to its set. Eviction picks the
 * line of the set that was used longest ago, which is true LRU. */
#include "agent/model/insn.h"
#include "agent/runtime/signals.h"
#include "agent/runtime/simulate.h"

struct first_level {
    struct recent_line *recent, *lines;
    uint64_t set_mask;
    unsigned ways, line_bits;
};

static struct first_level first_level(struct thread_area *area, enum cache_level level)
{
    const struct cache_geometry *g = &process.config.caches[level];
    return (struct first_level){ area->recent[level],
                                 in_area(area, process.layout.cache_lines[level]),
                                 process.set_masks[level], g->ways, __builtin_ctz(g->line_size) };
}

void simulate_open(struct thread *t)
{
    struct thread_area *area = t->area;
    const struct arena_layout *l = &process.layout;
    if (process.config.events & EVENTS_BRANCH)
        memset(&area->branches, 0, sizeof area->branches);
    if (!(process.config.events & EVENTS_CACHE))
        return;
    if (area->clock) {
        memset(area->recent, 0, sizeof area->recent);
        memset(in_area(area, l->cache_lines[CACHE_I1]), 0, l->frames - l->cache_lines[CACHE_I1]);
    } else {
        process_charge(sizeof area->recent);
    }
    for (int level = CACHE_I1; level < CACHE_LL; level++) {
        const struct cache_geometry *g = &process.config.caches[level];
        process.set_masks[level] = g->size / g->line_size / g->ways - 1;
    }
    cache_init(&t->last_level, &process.config.caches[CACHE_LL],
               in_area(area, l->cache_lines[CACHE_LL]));
}

static struct recent_line *recent_entry(const struct first_level *cache, uint64_t address)
{
    return &cache->recent[(address >> cache->line_bits) % RECENT_LINES];
}

static struct recent_line *set_of(const struct first_level *cache, uint64_t address)
{
    return &cache->lines[(address >> cache->line_bits & cache->set_mask) * cache->ways];
}

/* Uses the line at `address`, and returns whether it was absent. */
static bool touch(const struct first_level *cache, uint64_t address, uint64_t now)
{
    struct recent_line *recent = recent_entry(cache, address);
    if (recent->address == address) {
        recent->used = now;
        return false;
    }
    if (recent->address) {
        struct recent_line *line = set_of(cache, recent->address);
        while (line->address != recent->address)
            line++;
        line->used = recent->used;
    }
    *recent = (struct recent_line){ address, now };

    struct recent_line *set = set_of(cache, address), *oldest = set;
    uint64_t oldest_use = UINT64_MAX;
    for (struct recent_line *line = set; line < set + cache->ways; line++) {
        if (line->address == address)
            return false;
        const struct recent_line *copy = recent_entry(cache, line->address);
        uint64_t used = (copy->address == line->address && line->address ? copy : line)->used;
        oldest = used < oldest_use ? line : oldest;
        oldest_use = used < oldest_use ? used : oldest_use;
    }
    struct recent_line *evicted = recent_entry(cache, oldest->address);
    if (evicted->address == oldest->address)
        evicted->address = 0;
    oldest->address = address;
    return true;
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
    struct first_level cache = first_level(area, probe->kind == PROBE_FETCH ? CACHE_I1 : CACHE_D1);
    uint64_t line_size = 1ull << cache.line_bits;
    bool missed = false;
    for (uint64_t line = address & -line_size; line < address + probe->size; line += line_size)
        missed |= touch(&cache, line, ++area->clock);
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

    struct probe probe = { .kind = PROBE_FETCH, .size = whole->size, .meter = whole->meter };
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
