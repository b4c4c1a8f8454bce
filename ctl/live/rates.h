/* rates.h - a live target's costs per second, from successive readings of its counts. */
#ifndef CTL_LIVE_RATES_H
#define CTL_LIVE_RATES_H

#include "schema/analysis/analysis.h"

/* All zeroes is the state before the first reading. */
struct rates {
    /* The result. A function keeps its number from one reading to the next, unless the events
     * change. */
    struct profile *profile;
    struct profile *earlier, *latest;
};

/* Takes the reading. */
void rates_add_reading(struct rates *r, struct profile *reading);
/* Fills r->profile with the costs and calls of one second, or else with the latest reading. After a
 * zero or a dump, and at first, the rates are averages over the time that the reading covers. */
void rates_compute(struct rates *r, bool per_second);
void rates_release(struct rates *r);

#endif
