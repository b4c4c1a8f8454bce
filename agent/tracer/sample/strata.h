/* strata.h - joins two kinds of sample, for a process whose frames can be read only during a halt.
 *
 * Halts give whole stacks, but are not fair: a thread that has been woken and waits for a processor
 * is caught in its system call, where it has spent nothing. The kernel's clocks are fair, but see
 * only native frames. So the clocks say how much time went to each stratum, which is one place of
 * a system call or else all of the program's own code, and the halts in a stratum share that time.
 * Where there are none, the clocks' own stacks do. */
#ifndef AGENT_SAMPLE_STRATA_H
#define AGENT_SAMPLE_STRATA_H

#include "agent/tracer/sample/samples.h"

struct strata;

/* Gets each stack with its share of the time. `halted` is false for a stack of the clocks. */
struct strata_sink {
    void (*take)(void *context, pid_t tid, const struct stack *stack, int64_t cpu_ns, bool halted);
    void *context;
};

struct strata *strata_new(void);
/* Accepts NULL. */
void strata_free(struct strata *s);

uint64_t stratum_of(const struct user_regs_struct *regs);
/* Adds the time of a sample of the clocks. Returns whether its stack is wanted too. */
bool strata_add_time(struct strata *s, uint64_t stratum, int64_t cpu_ns, struct strata_sink sink);
void strata_add_stack(struct strata *s, uint64_t stratum, pid_t tid, const struct stack *stack,
                      bool halted, struct strata_sink sink);
/* Shares out all the time that is waiting. */
void strata_settle(struct strata *s, struct strata_sink sink);

#endif
