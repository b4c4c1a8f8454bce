/* refined.h - the simulated caches with --cacheuse, --simulate-wb or --simulate-hwpref. Most
 * accesses are to the line that their set has used last, its front. That changes no order, so
 * translated code only notes the use of the line there. All else runs through
 * agent/model/hierarchy.h, which first hears of those notes.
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

/* Whether a write that hits must still be seen by the last level. */
static inline bool process_writes_through(void)
{
    return process.config.refinements & REFINE_WRITE_BACK && !process_notes_use();
}

/* In the area: the front of an address's set, and line_use_mask() for each offset of an access. */
uint32_t refined_front(enum cache_level level, uint64_t address);
uint32_t refined_masks(unsigned size);

/* Lists the events of the meters of a fetch, a read or a write. Returns how many. */
unsigned refined_events(enum probe_kind kind, uint8_t events[REFINED_MAX_METERS]);

void refined_open(struct thread_area *area, bool reused);
/* The clock is not needed, nor the address for a fetch. */
void refined_probe(struct thread_area *area, const struct probe *probe, uint64_t clock,
                   uint64_t address);
/* Charges the use of the lines that are still there. For before a harvest. */
void refined_settle(struct thread_area *area);

#endif
