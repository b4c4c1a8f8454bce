/* simulator.h - one thread's simulated caches and predictors, and what a step costs on them. */
#ifndef AGENT_STEP_SIMULATOR_H
#define AGENT_STEP_SIMULATOR_H

#include "agent/tracer/step/graph.h"
#include "agent/tracer/step/instruction.h"
#include "schema/options/options.h"

struct simulator;

/* The caches and predictors start empty. */
struct simulator *simulator_new(const struct options *options);
/* Accepts NULL. */
void simulator_free(struct simulator *sim);
/* Adds the cost of a step over insn, which left the registers as `after`. Events that the options
 * do not ask for may be added too. */
void simulator_step(struct simulator *sim, const struct instruction *insn,
                    const struct user_regs_struct *after, int64_t cost[EVENT_COUNT]);
/* For --cacheuse: says who is to be charged for the lines that the next steps load; NULL is nobody.
 */
void simulator_load_for(struct simulator *sim, const struct place *place);
/* Charges them, for the lines that have left the caches and for those that are still there. */
void simulator_flush(struct simulator *sim, struct graph *graph);

#endif
