/* meter.h - one thread's simulated caches and predictors, and what a step costs on them. */
#ifndef AGENT_STEP_METER_H
#define AGENT_STEP_METER_H

#include "agent/tracer/step/instruction.h"
#include "schema/options.h"

struct meter;

/* The caches and predictors start empty. */
struct meter *meter_new(const struct options *options);
/* Accepts NULL. */
void meter_free(struct meter *m);
/* Adds the cost of a step over insn, which left the registers as `after`. Events that the options
 * do not ask for may be added too. */
void meter_step(struct meter *m, const struct instruction *insn,
                const struct user_regs_struct *after, int64_t cost[EVENT_COUNT]);

#endif
