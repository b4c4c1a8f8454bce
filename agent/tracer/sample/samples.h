/* samples.h - the samples since the last harvest, as one tree of stacks for each part of the
 * profile. Memory grows with the number of different stacks, up to a cap, and not with time. */
#ifndef AGENT_SAMPLE_SAMPLES_H
#define AGENT_SAMPLE_SAMPLES_H

#include "agent/tracer/sample/stack.h"
#include "agent/tracer/tally.h"

/* What one sample stands for. */
struct sample_cost {
    int64_t wall_ns, cpu_ns, samples;
    int64_t events[EVENT_COUNT];
};

struct sample_owner {
    pid_t pid, tid; /* tid is 0 unless threads are kept apart */
    const char *command;
};

struct samples;

/* `events` is the set of estimated events; `wall` adds the column of elapsed time. */
struct samples *samples_new(bool wall, uint32_t events);
/* Accepts NULL. */
void samples_free(struct samples *s);

void samples_add(struct samples *s, struct sample_owner owner, const struct stack *stack,
                 const struct sample_cost *cost);
/* Moves the samples of one process, or with 0 of all, into the tally; with NULL, away. */
void samples_harvest(struct samples *s, pid_t only, struct tally *tally);

#endif
