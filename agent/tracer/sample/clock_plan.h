/* clock_plan.h - how the kernel's clocks give the most samples for a share of the target's time.
 *
 * A clock costs at each sample, and also each time that its thread leaves a processor and returns,
 * when its timer is stopped and started. If that timer is the next to expire, the hardware's is
 * set anew, which takes a hypervisor microseconds. A server switches thousands of times between two
 * samples, and no period makes that cheap. Its clocks run in short bursts instead. */
#ifndef AGENT_SAMPLE_CLOCK_PLAN_H
#define AGENT_SAMPLE_CLOCK_PLAN_H

#include "agent/tracer/sample/perf.h"

#define MIN_PERIOD_NS 200000

struct clock_costs {
    double sample_ns;       /* the agent's own, for each sample */
    double switches_per_ns; /* of the target's processor time */
    struct switch_cost per_switch;
};

struct clock_plan {
    double period_ns;
    double duty; /* the part of the time in which the clocks run: 1 without bursts */
};

/* `stretch` is about 1, and multiplies the period. */
struct clock_plan clock_plan_for(const struct clock_costs *costs, double share, double stretch);

#endif
