/* measure.h - the agent's side of --each-call: see agent/abi/measure.h. */
#ifndef AGENT_TRACER_TRANSLATE_MEASURE_H
#define AGENT_TRACER_TRANSLATE_MEASURE_H

#include "agent/tracer/translate/translator.h"

/* measure_setup.c */

void measure_configure(struct measure_config *config, const struct options *options);
/* Tells the runtime where an object has the arguments that --key names. `number` is the object's in
 * places. Needs the translator's lock. */
void measure_publish_keys(struct stay *stay, const struct object *object, uint64_t number);

static inline struct measure_board *measure_board(const struct stay *stay)
{
    return (void *)((char *)stay->header + stay->layout.call_board);
}

/* measure_harvest.c. These need counts_lock. */

/* A thread's sums, by the function's number on the board. All zeroes is none. */
struct measure_copy {
    VECTOR(struct measured) functions;
    uint64_t serial;
};

/* While the thread is held: the first may be repeated, and the second has it begin again. */
void measure_copy_sums(struct measure_copy *copy, const struct stay *stay, uint32_t area_number);
void measure_take_sums(const struct measure_copy *copy, const struct stay *stay,
                       uint32_t area_number);
/* Adds them, and the calls that the thread has kept, to a tally. Drops them if that is NULL. */
void measure_harvest(struct measure_copy *copy, struct stay *stay, uint32_t area_number,
                     struct tally *tally, uint32_t tid);
/* After the threads. The tally may be NULL. */
void measure_end_harvest(struct stay *stay, struct tally *tally);
void measure_copy_free(struct measure_copy *copy);

#endif
