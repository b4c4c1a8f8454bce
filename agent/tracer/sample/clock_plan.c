#include "agent/tracer/sample/clock_plan.h"

#include <math.h>

#define KERNEL_SAMPLE_COST_NS 15000 /* an interrupt and a copy, under a hypervisor */
#define RESTING_SWITCH_COST_NS 300  /* the kernel looks at a stopped clock too */
#define BURST_PERIOD_NS 400000
/* A timer is the next to expire once it is due before the kernel's tick: at 250 Hz, for so long. */
#define NEAR_NS 2000000
/* Samples in one burst say less than as many far apart, so bursts must give this many more. */
#define BURST_ADVANTAGE 2

/* The share of the target's time that its switches cost, if all had a near timer, or a far one. */
static double near_share(const struct clock_costs *c)
{
    return c->switches_per_ns * c->per_switch.near_ns;
}

static double far_share(const struct clock_costs *c)
{
    return c->switches_per_ns * c->per_switch.far_ns;
}

/* The period at which clocks that never rest cost `share`. Infinite if there is none. */
static double steady_period_ns(const struct clock_costs *c, double sample_ns, double share)
{
    double always_near = sample_ns / fmax(share - near_share(c), 0);
    double near_at_last = (sample_ns + near_share(c) * NEAR_NS) / fmax(share - far_share(c), 0);
    return fmin(always_near, near_at_last);
}

/* Where resting alone takes the whole share, a few samples are better than none. */
static double burst_duty(const struct clock_costs *c, double sample_ns, double period_ns,
                         double share)
{
    double left = fmax(share - c->switches_per_ns * RESTING_SWITCH_COST_NS, share / 4);
    return left / (sample_ns / period_ns + near_share(c));
}

/* Not by the agent's measured cost, which depends on the answer, and would make it flip. */
static bool bursts_pay(const struct clock_costs *c, double share)
{
    double sample_ns = 2 * KERNEL_SAMPLE_COST_NS;
    double distance_ns = BURST_PERIOD_NS / burst_duty(c, sample_ns, BURST_PERIOD_NS, share);
    return steady_period_ns(c, sample_ns, share) > BURST_ADVANTAGE * distance_ns;
}

struct clock_plan clock_plan_for(const struct clock_costs *costs, double share, double stretch)
{
    double sample_ns = KERNEL_SAMPLE_COST_NS + costs->sample_ns;
    if (!bursts_pay(costs, share))
        return (struct clock_plan){
            stretch * fmax(steady_period_ns(costs, sample_ns, share), MIN_PERIOD_NS), 1
        };
    double period_ns = stretch * BURST_PERIOD_NS;
    return (struct clock_plan){ period_ns,
                                fmin(burst_duty(costs, sample_ns, period_ns, share), 1) };
}
