/* harvest.h - what the three steps of a harvest share:
 *
 *   harvest.c         takes what each thread's counts have gained since the last time
 *   harvest_calls.c   turns the gains of one thread's tree into calls, inclusive costs and paths
 *   harvest_code.c    turns those of a part's counters and meters into self costs and jumps */
#ifndef AGENT_TRACER_TRANSLATE_HARVEST_H
#define AGENT_TRACER_TRANSLATE_HARVEST_H

#include "agent/tracer/translate/snapshot.h"
#include "schema/analysis/cost.h"

struct harvest {
    struct stay *stay;
    const struct arena_layout *layout;
    struct tally *tally;
    struct tally_part *part;
    bool of_predecessors, of_ended_thread;
    struct snapshot snapshot; /* with gains in place of its counts */
    VECTOR(uint64_t) objects; /* the symbols' numbers, by the arena's */

    /* Of all the threads of the part so far. */
    count_list counters, meters;
    struct table stub_costs; /* arena_place of the call -> costs */
};

void harvest_calls(struct harvest *h);
void harvest_code(struct harvest *h);
/* The instructions that the snapshot's own counters and meters stand for. */
int64_t harvest_instructions(struct harvest *h);

static inline struct place harvest_place(const struct harvest *h, arena_place packed)
{
    size_t number = packed >> PLACE_OBJECT_SHIFT;
    return (struct place){ h->objects.items[number < h->objects.count ? number : 0],
                           packed & PLACE_ADDRESS_MASK };
}

#endif
