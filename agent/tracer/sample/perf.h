/* perf.h - samples from the kernel's CPU clock, which stops no thread. At each tick of a thread's
 * processor time the kernel copies its registers and the top of its stack into a ring, one for
 * each processor. New threads and processes inherit the clock. Needs no hardware counter. */
#ifndef AGENT_SAMPLE_PERF_H
#define AGENT_SAMPLE_PERF_H

#include "agent/tracer/sample/family.h"

struct perf;

enum { PERF_EVENT = 2 }; /* wakes the family's epoll_fd when a ring fills */

typedef void perf_sampled(void *context, struct sampled_thread *thread,
                          const struct thread_snapshot *snapshot, int64_t cpu_ns);

/* NULL where the kernel does not allow it. Borrows the family, which it keeps up to date. */
struct perf *perf_new(struct family *family, perf_sampled *sampled, void *context);
/* Accepts NULL. */
void perf_free(struct perf *p);

/* Replaces the clocks by new ones on the family's threads. On failure there are none. */
bool perf_set_period(struct perf *p, int64_t period_ns);
/* Stops the clocks, or lets them go on from where they were. At rest they tell of no mapping. */
void perf_rest(struct perf *p, bool rest);
size_t perf_clock_count(const struct perf *p);
/* Reads what the rings hold, in the order in which it happened. */
void perf_drain(struct perf *p);

/* False if this user may sample only the time spent outside the kernel. */
bool perf_sees_kernel(const struct perf *p);
/* The processor time that the clocks have counted since the last call, sampled or not. */
int64_t perf_take_counted_ns(struct perf *p);

/* What a clock adds to a switch of its thread, when its timer is about to expire, and when not. */
struct switch_cost {
    double near_ns, far_ns;
};

/* Measures it on the calling thread. */
struct switch_cost perf_switch_cost(void);

#endif
