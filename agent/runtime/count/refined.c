#include "agent/runtime/count/refined.h"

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

void refined_open(struct thread_area *area, bool reused)
{
    struct hierarchy_options options = arena_hierarchy(&process.config);
    if (reused) {
        refined_settle(area);
        pages_empty(hierarchy_of(area),
                    (hierarchy_bytes(&options) + PAGE_BYTES - 1) & -(uint64_t)PAGE_BYTES);
    }
    hierarchy_init(&options, hierarchy_of(area));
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

/* Of the row, only the events of use are touched. */
static inline void simulate(struct thread_area *area, const struct probe *probe, uint64_t address)
{
    enum { USE_METER = 2 };
    struct hierarchy *h = hierarchy_of(area);
    int64_t *use =
        probe->meter ? (int64_t *)in_area(area, probe->meter) + USE_METER : area->uncounted_use;
    int64_t *row = use - EVENT_AC_COST1;
    enum reach reach = probe->kind == PROBE_FETCH
                           ? hierarchy_fetch(h, probe->address, probe->size, probe->fetched, row)
                       : probe->kind == PROBE_READ ? hierarchy_read(h, address, probe->size, row)
                                                   : hierarchy_write(h, address, probe->size, row);
    if (reach != REACH_FIRST_LEVEL)
        count_misses(area, probe, reach);
}

__attribute__((flatten)) void refined_run(struct thread_area *area, const struct probe *first,
                                          uint64_t clock, uint64_t count)
{
    (void)clock;
    for (unsigned i = 0; i < count; i++)
        if (first[i].kind <= PROBE_WRITE)
            simulate(area, &first[i], area->addresses[i]);
}

void refined_probe(struct thread_area *area, const struct probe *probe, uint64_t address)
{
    simulate(area, probe, address);
}

void refined_settle(struct thread_area *area)
{
    if (process.config.refinements & REFINE_USE)
        hierarchy_flush(hierarchy_of(area));
}
