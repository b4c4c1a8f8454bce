/* refined.h - the simulated caches with --cacheuse, --simulate-wb or --simulate-hwpref. No hit is
 * settled in line: translated code notes the addresses of a block's probes, and then has them all
 * run through agent/model/hierarchy.h.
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

/* Lists the events of the meters of a fetch, a read or a write. Returns how many. */
unsigned refined_events(enum probe_kind kind, uint8_t events[REFINED_MAX_METERS]);

void refined_open(struct thread_area *area, bool reused);
/* `count` probes, whose addresses are in area->addresses. The clock is not needed. */
void refined_run(struct thread_area *area, const struct probe *first, uint64_t clock,
                 uint64_t count);
void refined_probe(struct thread_area *area, const struct probe *probe, uint64_t address);
/* Charges the use of the lines that are still there. For before a harvest. */
void refined_settle(struct thread_area *area);

#endif
