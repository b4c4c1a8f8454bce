#include "agent/runtime/count/refined.h"

#include "agent/model/line_use.h"
#include "agent/runtime/sys/kernel.h"

static struct hierarchy *hierarchy_of(const struct thread_area *area)
{
    return in_area(area, process.layout.hierarchy);
}

static const uint8_t first_misses[] = { EVENT_I1MR, EVENT_ILMR, EVENT_ILDMR };

unsigned refined_events(enum probe_kind kind, uint8_t events[REFINED_MAX_METERS])
{
    unsigned count = 0;
    for (; count < sizeof first_misses && process_counts(first_misses[count]); count++)
        events[count] = first_misses[count] + kind - PROBE_FETCH;
    for (enum event event = EVENT_AC_COST1; event <= EVENT_SP_LOSS2 && process_counts(event);
         event++)
        events[count++] = event;
    return count;
}

static const struct cache_geometry *geometry(enum cache_level level)
{
    return &process.config.caches[level];
}

uint32_t refined_front(enum cache_level level, uint64_t address)
{
    uint64_t line = address >> __builtin_ctz(geometry(level)->line_size);
    return process.layout.fronts[level] +
           (line & process.layout.set_masks[level]) * sizeof(struct front);
}

uint32_t refined_masks(unsigned size)
{
    return process.layout.use_masks +
           __builtin_ctz(size) * sizeof(uint64_t) * geometry(CACHE_D1)->line_size;
}

void refined_open(struct thread_area *area, bool reused)
{
    struct hierarchy_options options = arena_hierarchy(&process.config);
    unsigned line_size = geometry(CACHE_D1)->line_size;
    if (reused) {
        refined_settle(area);
        pages_empty(hierarchy_of(area), process.layout.use_masks - process.layout.hierarchy);
    }
    hierarchy_init(&options, hierarchy_of(area));
    for (unsigned size = 1; process_notes_use() && size < 1 << USE_MASK_SIZES; size *= 2) {
        uint64_t *masks = in_area(area, refined_masks(size));
        for (unsigned at = 0; at + size <= line_size; at++)
            masks[at] = line_use_mask(__builtin_ctz(line_size), at, at + size - 1);
    }
}

static void count_misses(struct thread_area *area, const struct probe *probe, enum reach reach)
{
    int64_t *meters = in_area(area, probe->meter), *cost = ((struct frame *)area->top)->cost;
    for (unsigned level = 0; probe->meter && level < reach && level < sizeof first_misses;
         level++) {
        meters[level]++;
        cost[process.layout.column_of[first_misses[level] + probe->kind - PROBE_FETCH]]++;
    }
}

/* Lines of one set share a place in the table. With the prefetcher no write may be skipped. */
static enum reach pass_on(struct thread_area *area, const struct probe *probe, uint64_t address)
{
    uint64_t *written = in_area(area, process.layout.written_lines);
    unsigned bits = __builtin_ctz(geometry(CACHE_LL)->line_size);
    bool write = probe->kind == PROBE_WRITE;
    if (process.config.refinements == REFINE_WRITE_BACK)
        for (uint64_t line = address >> bits; line << bits < address + probe->size; line++)
            written[line & (written_line_count() - 1)] = write ? line << bits : 0;
    return hierarchy_pass_on(hierarchy_of(area), address, probe->size, write);
}

void refined_miss(struct thread_area *area, const struct probe *probe, uint64_t address)
{
    count_misses(area, probe, pass_on(area, probe, address));
}

__attribute__((flatten)) void refined_write(struct thread_area *area, const struct probe *probe,
                                            uint64_t clock, uint64_t address)
{
    (void)clock;
    pass_on(area, probe, address);
}

/* Of the row, only the events of use are touched. */
static enum reach simulate(struct thread_area *area, const struct probe *probe, uint64_t address)
{
    enum { USE_METER = 2 };
    struct hierarchy *h = hierarchy_of(area);
    int64_t *use =
        probe->meter ? (int64_t *)in_area(area, probe->meter) + USE_METER : area->uncounted_use;
    int64_t *row = use - EVENT_AC_COST1;
    return probe->kind == PROBE_FETCH
               ? hierarchy_fetch(h, address, probe->size, probe->fetched, row)
           : probe->kind == PROBE_READ ? hierarchy_read(h, address, probe->size, row)
                                       : hierarchy_write(h, address, probe->size, row);
}

static void tell_use(struct thread_area *area, enum cache_level level, struct front *front)
{
    if (front->accesses)
        hierarchy_note_use(hierarchy_of(area), level, front->key, front->touched, front->accesses);
    front->accesses = front->touched = 0;
}

static inline void use(struct thread_area *area, const struct probe *probe, enum cache_level level,
                       uint64_t address)
{
    uint64_t line_size = geometry(level)->line_size;
    for (uint64_t key = address & -line_size; key < address + probe->size; key += line_size) {
        struct front *front = in_area(area, refined_front(level, key));
        tell_use(area, level, front);
        front->key = key;
    }
    count_misses(area, probe, simulate(area, probe, address));
}

__attribute__((flatten)) void refined_use(struct thread_area *area, const struct probe *probe,
                                          uint64_t clock, uint64_t address)
{
    (void)clock;
    if (probe->kind == PROBE_FETCH)
        use(area, probe, CACHE_I1, probe->address);
    else
        use(area, probe, CACHE_D1, address);
}

void refined_settle(struct thread_area *area)
{
    if (!process_notes_use())
        return;
    for (enum cache_level level = CACHE_I1; level < CACHE_LL; level++) {
        struct front *fronts = in_area(area, process.layout.fronts[level]);
        for (uint32_t set = 0; set <= process.layout.set_masks[level]; set++)
            tell_use(area, level, &fronts[set]);
    }
    hierarchy_flush(hierarchy_of(area));
}
