/* refined.h - the simulated caches with --simulate-wb, --simulate-hwpref or --cacheuse, which run
 * through agent/model/hierarchy.h.
 *
 * The first two change only the last level, so the first levels are those of caches.h. With
 * write-back the last level also sees the writes that hit. Translated code skips those that it
 * finds in a table of the lines that are already written, and the latest of their sets there.
 *
 * With --cacheuse, most accesses are to the line that their set has used last, its front. That
 * changes no order, so translated code only notes the use of the line there. The model hears of
 * those notes before the set's next other access.
 *
 * A probe has a meter for each level that it can miss, and then those for the use of lines. All of
 * this runs on the thread itself. */
#ifndef AGENT_RUNTIME_COUNT_REFINED_H
#define AGENT_RUNTIME_COUNT_REFINED_H

#include "agent/runtime/count/caches.h"

enum { REFINED_MAX_METERS = 6 };

static inline bool process_refines(void)
{
    return process.config.refinements;
}

static inline bool process_notes_use(void)
{
    return process.config.refinements & REFINE_USE;
}

/* Whether the last level must see it even if it hits. */
static inline bool probe_writes_through(const struct probe *probe)
{
    return probe->kind == PROBE_WRITE && process.config.refinements & REFINE_WRITE_BACK &&
           !process_notes_use();
}

static inline uint32_t written_line_count(void)
{
    uint32_t sets = process.layout.set_masks[CACHE_LL] + 1;
    return sets < MAX_WRITTEN_LINES ? sets : MAX_WRITTEN_LINES;
}

/* In the area: the front of an address's set, and line_use_mask() for each offset of an access. */
uint32_t refined_front(enum cache_level level, uint64_t address);
uint32_t refined_masks(unsigned size);

/* Lists the events of the meters of a fetch, a read or a write. Returns how many. */
unsigned refined_events(enum probe_kind kind, uint8_t events[REFINED_MAX_METERS]);

void refined_open(struct thread_area *area, bool reused);
/* A probe that has missed its first level. */
void refined_miss(struct thread_area *area, const struct probe *probe, uint64_t address);
/* Translated code calls these two, which need no clock: for a write after its first level, and for
 * a whole probe with --cacheuse. A fetch needs no address. */
void refined_write(struct thread_area *area, const struct probe *probe, uint64_t clock,
                   uint64_t address);
void refined_use(struct thread_area *area, const struct probe *probe, uint64_t clock,
                 uint64_t address);
/* Charges the use of the lines that are still there. For before a harvest. */
void refined_settle(struct thread_area *area);

#endif
