/* worker.c - when each chore is done, so that together they stay within the budget. */
#include "agent/tracer/sample/sampler.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>

#include "common/clock.h"

/* Shares of the budget. What is left covers the costs that cannot be measured from here: the
 * target's colder caches, and its being moved between processors. */
#define SAMPLES_SHARE 0.6
#define SCANS_SHARE 0.08
#define RENEWALS_SHARE 0.04

#define HALTS_PART 0.8 /* of the samples' share, where the clocks only weigh them */

/* A runtime names its frames from memory, which it reuses, and loses when it ends. */
#define RUNTIME_DRAIN_NS (25 * NS_PER_MS)
#define FIRST_SAMPLE_COST_NS 10000
#define FIRST_TICK_COST_NS 80000
#define STEP_COST_NS 25000.0
#define PERIODS_IN_A_BURST 4
#define MIN_LOAD 0.1         /* an idle target is still looked at, as if it were this busy */
#define MIN_SCAN_LOAD 0.25   /* it may seem idle only because its busy children are not known yet */
#define SAMPLES_PER_CLOCK 48 /* a clock that is replaced loses half a period */
#define CLOCK_LIFETIME_NS (60 * NS_PER_SECOND)
#define MAX_SCAN_DISTANCE_NS (60 * NS_PER_SECOND)
#define MIN_HALT_POLL_NS 20000
#define MAX_HALT_POLL_NS (2 * NS_PER_MS)
#define TRANSFER_PATIENCE_NS (2 * NS_PER_SECOND)
#define STUCK_PATIENCE_NS (4 * NS_PER_SECOND)

static int64_t larger(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

/* The worker's processor time since the last call. */
static int64_t take_spent_ns(struct sampler *s)
{
    int64_t before = s->charged_cpu_ns;
    s->charged_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    return s->charged_cpu_ns - before;
}

/* The time after which a chore of that cost may be repeated. */
static int64_t affordable_ns(const struct sampler *s, double cost_ns, double share)
{
    return (int64_t)(cost_ns / (s->options.sample_budget * share));
}

/* The part of the samples' share that goes to ticks. The rest is for the clocks. */
static double ticks_part(const struct sampler *s)
{
    return !s->perf ? 1 : s->needs_halts ? HALTS_PART : s->options.wall ? 0.5 : 0;
}

static bool needs_ticks(const struct sampler *s)
{
    return s->on && ticks_part(s) > 0;
}

static void record(struct sampler *s, const struct sampled_process *p, pid_t tid,
                   const struct stack *stack, const struct sample_cost *cost)
{
    struct sample_owner owner = { p->pid, s->options.separate_threads ? tid : 0, p->command };
    samples_add(s->samples, owner, stack, cost);
}

void sampler_record(struct sampler *s, const struct sampled_thread *t, const struct stack *stack,
                    const struct sample_cost *cost)
{
    record(s, t->process, t->tid, stack, cost);
}

struct recipient {
    struct sampler *sampler;
    const struct sampled_process *process;
};

static void take_share(void *context, pid_t tid, const struct stack *stack, int64_t cpu_ns,
                       bool halted)
{
    const struct recipient *to = context;
    struct sample_cost cost = { .cpu_ns = cpu_ns, .samples = halted && !to->sampler->options.wall };
    record(to->sampler, to->process, tid, stack, &cost);
}

#define SINK(s, p) ((struct strata_sink){ take_share, &(struct recipient){ s, p } })

void sampler_record_halt(struct sampler *s, const struct sampled_thread *t, uint64_t stratum)
{
    if (t->process->strata)
        strata_add_stack(t->process->strata, stratum, t->tid, &t->stack, true, SINK(s, t->process));
}

static void defer_to_halts(struct sampler *s, struct sampled_thread *t,
                           const struct thread_snapshot *snapshot, int64_t cpu_ns)
{
    struct sampled_process *p = t->process;
    uint64_t stratum = stratum_of(snapshot->regs);
    p->strata = p->strata ?: strata_new();
    s->needs_halts = true;
    s->ticks.target_cpu_ns += cpu_ns;
    t->dormant = false;
    if (!strata_add_time(p->strata, stratum, cpu_ns, SINK(s, p)))
        return;
    struct stack native = { 0 };
    family_unwind(&s->family, p, snapshot, NULL, &native);
    strata_add_stack(p->strata, stratum, t->tid, &native, false, SINK(s, p));
    vector_free(&native.frames);
}

static void on_clock_sample(void *context, struct sampled_thread *t,
                            const struct thread_snapshot *snapshot, int64_t cpu_ns)
{
    struct sampler *s = context;
    s->clocks.samples++;
    s->unsampled_ns -= cpu_ns;
    s->sampled_ns += cpu_ns;
    struct sample_cost cost = { .cpu_ns = (int64_t)((double)cpu_ns / s->clocks.plan.duty),
                                .samples = !s->options.wall };
    t->process->needs_halts = family_has_heap_frames(&s->family, t->process);
    if (t->process->needs_halts) {
        defer_to_halts(s, t, snapshot, cost.cpu_ns);
        return;
    }
    if (unwinder_has_runtime(t->process->unwinder))
        s->drain_at_ns = clock_ns(CLOCK_MONOTONIC) + RUNTIME_DRAIN_NS;
    family_unwind(&s->family, t->process, snapshot, NULL, &t->stack);
    sampler_record(s, t, &t->stack, &cost);
}

static void drain(struct sampler *s)
{
    s->drain_at_ns = 0;
    if (s->perf)
        perf_drain(s->perf);
}

/* Shares out the time that waits for halts: of all processes, or of those that have ended. */
static void settle_strata(struct sampler *s, bool all)
{
    s->needs_halts = false;
    for (uint32_t row = 0; row < s->family.processes.count; row++) {
        struct sampled_process *p = family_process_at(&s->family, row);
        bool lives = p->scan == s->family.scan && p->pidfd >= 0;
        if (p->strata && (all || !lives))
            strata_settle(p->strata, SINK(s, p));
        s->needs_halts |= lives && p->needs_halts;
    }
}

static void take_last_samples(void *sampler)
{
    drain(sampler);
    settle_strata(sampler, false);
}

void worker_settle(struct sampler *s)
{
    if (!s->perf)
        return;
    s->unsampled_ns += perf_take_counted_ns(s->perf);
    s->missed_kernel |= !perf_sees_kernel(s->perf);
    perf_drain(s->perf);
    settle_strata(s, true);
}

void worker_scan(struct sampler *s)
{
    family_scan(&s->family, take_last_samples, s);
}

static void close_clocks(struct sampler *s)
{
    worker_settle(s);
    perf_free(s->perf);
    s->perf = NULL;
    s->family.hears_of_mappings = false;
}

static bool in_bursts(const struct sampler *s)
{
    return s->perf && s->clocks.plan.duty < 1;
}

static void begin_burst(struct clock_pace *pace, int64_t now_ns)
{
    pace->resting = false;
    pace->turned_ns = now_ns;
    pace->turn_at_ns = now_ns + (int64_t)(PERIODS_IN_A_BURST * pace->plan.period_ns);
}

/* Either may last longer than was planned. Later rests make up for that, since the weight of a
 * sample depends on their proportion. */
static void turn_burst(struct sampler *s)
{
    struct clock_pace *pace = &s->clocks;
    perf_rest(s->perf, !pace->resting);
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    double lasted_ns = (double)(now_ns - pace->turned_ns);
    if (pace->resting) {
        pace->rest_owed_ns -= lasted_ns;
        begin_burst(pace, now_ns);
        return;
    }
    pace->rest_owed_ns += lasted_ns * (1 / pace->plan.duty - 1);
    pace->resting = true;
    pace->turned_ns = now_ns;
    pace->turn_at_ns = now_ns + (int64_t)(pace->rest_owed_ns * (0.5 + erand48(s->random)));
}

/* The period is drawn from a wide range, so that no periodic program keeps step with it. */
static void set_clocks(struct sampler *s)
{
    struct clock_pace *pace = &s->clocks;
    if (in_bursts(s))
        family_forget_mappings(&s->family);
    pace->costs.switches_per_ns = family_switches_per_ns(&s->family);
    pace->plan =
        clock_plan_for(&pace->costs, s->options.sample_budget * SAMPLES_SHARE * (1 - ticks_part(s)),
                       0.7 + erand48(s->random));
    if (perf_set_period(s->perf, (int64_t)pace->plan.period_ns))
        s->family.hears_of_mappings = !in_bursts(s);
    else
        close_clocks(s);
    begin_burst(pace, clock_ns(CLOCK_MONOTONIC));
    pace->rest_owed_ns = 0;
    pace->spent_ns = pace->samples = 0;
    pace->enough_samples = s->perf ? SAMPLES_PER_CLOCK * (int64_t)perf_clock_count(s->perf) : 0;
    pace->renew_at_ns = clock_ns(CLOCK_MONOTONIC) + CLOCK_LIFETIME_NS;
}

/* Too low while the samples are few, but bursts that find none must come to seem dear. */
static double spent_per_sample_ns(const struct clock_pace *pace)
{
    return (double)pace->spent_ns / (double)larger(pace->samples, SAMPLES_PER_CLOCK);
}

/* The clocks that new threads have inherited cannot be given another period, only replaced. That is
 * done as often as it is cheap, so that an unlucky period does not last. */
static void renew_clocks(struct sampler *s)
{
    struct clock_pace *pace = &s->clocks;
    worker_scan(s);
    if (pace->samples >= SAMPLES_PER_CLOCK || spent_per_sample_ns(pace) > pace->costs.sample_ns)
        pace->costs.sample_ns = (pace->costs.sample_ns + 3 * spent_per_sample_ns(pace)) / 4;
    set_clocks(s);
    if (!s->perf)
        tick_prepare(s);
    pace->affordable_at_ns =
        clock_ns(CLOCK_MONOTONIC) + affordable_ns(s, (double)take_spent_ns(s), RENEWALS_SHARE);
    pace->renew_at_ns = larger(pace->renew_at_ns, pace->affordable_at_ns);
}

static bool renewal_is_due(const struct clock_pace *pace, int64_t now_ns)
{
    bool too_dear = spent_per_sample_ns(pace) > 1.5 * pace->costs.sample_ns;
    return now_ns >= (too_dear || pace->samples >= pace->enough_samples ? pace->affordable_at_ns
                                                                        : pace->renew_at_ns);
}

void worker_start_sampling(struct sampler *s)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    s->clocks = (struct clock_pace){ .costs.sample_ns = FIRST_SAMPLE_COST_NS, .plan.duty = 1 };
    s->ticks = (struct tick_pace){ FIRST_TICK_COST_NS, 1, .last_ns = now_ns, .next_ns = now_ns };
    if (s->options.engine == ENGINE_STEP)
        s->ticks.cost_ns += STEP_COST_NS * estimate_window_steps(&s->options);
    s->scan_at_ns = now_ns;
    family_forget_mappings(&s->family);
    if (s->options.engine != ENGINE_STEP)
        s->perf = perf_new(&s->family, on_clock_sample, s);
    if (s->perf) {
        struct sampled_process *first = family_process_at(&s->family, 0);
        s->needs_halts = first->needs_halts = family_has_heap_frames(&s->family, first);
        first->strata = first->strata ?: strata_new();
        s->clocks.costs.per_switch = perf_switch_cost();
        set_clocks(s);
    }
    tick_prepare(s);
    s->on = true;
}

void worker_stop_sampling(struct sampler *s)
{
    close_clocks(s);
    s->on = false;
    for (uint32_t row = 0; row < s->family.threads.count; row++)
        family_thread_at(&s->family, row)->stack.frames.count = 0;
}

/* The processors' worth of time that the budget is a share of. */
static double load(const struct sampler *s)
{
    if (s->options.wall)
        return 1;
    return needs_ticks(s) && s->ticks.load > MIN_LOAD ? s->ticks.load : MIN_LOAD;
}

/* Ticks come at random, at a mean distance that the recent ones have shown to be affordable. One
 * that met a new library or stack is dear, but says little about the next. */
static void tick(struct sampler *s, int64_t now_ns)
{
    struct tick_pace *pace = &s->ticks;
    int64_t elapsed_ns = larger(now_ns - pace->last_ns, 1);
    pace->cost_ns +=
        ((double)smaller(pace->spent_ns, (int64_t)(16 * pace->cost_ns)) - pace->cost_ns) / 8;
    pace->load += ((double)pace->target_cpu_ns / (double)elapsed_ns - pace->load) / 16;
    pace->spent_ns = pace->target_cpu_ns = 0;
    pace->last_ns = now_ns;
    tick_run(s, elapsed_ns);

    int64_t mean_ns = larger(
        affordable_ns(s, pace->cost_ns / load(s), SAMPLES_SHARE * ticks_part(s)), MIN_PERIOD_NS);
    pace->next_ns = now_ns + (int64_t)((double)mean_ns * (0.5 + erand48(s->random)));
}

/* The kernel's clocks tell of new processes by themselves; ticks see only what a scan has found. */
static void scan(struct sampler *s, int64_t now_ns)
{
    worker_scan(s);
    double busy = load(s) > MIN_SCAN_LOAD ? load(s) : MIN_SCAN_LOAD;
    int64_t wait_ns = affordable_ns(s, (double)take_spent_ns(s) / busy, SCANS_SHARE);
    int64_t least_ns = !s->perf || s->options.wall ? 10 * NS_PER_MS : 2 * NS_PER_SECOND;
    s->scan_at_ns = now_ns + larger(least_ns, smaller(wait_ns, MAX_SCAN_DISTANCE_NS));
}

static void do_chores(struct sampler *s, bool process_ended)
{
    *(needs_ticks(s) ? &s->ticks.spent_ns : &s->clocks.spent_ns) += take_spent_ns(s);
    if (in_bursts(s) && clock_ns(CLOCK_MONOTONIC) >= s->clocks.turn_at_ns)
        turn_burst(s);
    if (s->perf) {
        drain(s);
        s->clocks.spent_ns += take_spent_ns(s);
    }
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (process_ended) /* soon, but once for many */
        s->scan_at_ns =
            smaller(s->scan_at_ns, now_ns + 10 * NS_PER_MS * (s->family.processes.count - 1));
    if (now_ns >= s->scan_at_ns + (s->halts.pending.count ? MAX_HALT_POLL_NS : 0)) /* halts first */
        scan(s, now_ns);
    if (s->perf && !s->clocks.resting && renewal_is_due(&s->clocks, now_ns))
        renew_clocks(s);
    if (needs_ticks(s) && now_ns >= s->ticks.next_ns)
        tick(s, now_ns);
}

static int64_t sleep_ns(const struct sampler *s, int64_t halt_poll_ns)
{
    if (s->halts.pending.count)
        return halt_poll_ns;
    int64_t wake_ns = s->scan_at_ns;
    if (s->perf)
        wake_ns = smaller(wake_ns, in_bursts(s) ? s->clocks.turn_at_ns : s->clocks.renew_at_ns);
    if (s->drain_at_ns)
        wake_ns = smaller(wake_ns, s->drain_at_ns);
    if (needs_ticks(s))
        wake_ns = smaller(wake_ns, s->ticks.next_ns);
    return larger(wake_ns - clock_ns(CLOCK_MONOTONIC), 0);
}

/* Returns whether a process has ended. */
static bool wait_for_events(const struct sampler *s, int64_t ns)
{
    struct timespec timeout = { ns / NS_PER_SECOND, ns % NS_PER_SECOND };
    if (ppoll(&(struct pollfd){ s->epoll_fd, POLLIN, 0 }, 1, &timeout, NULL) <= 0)
        return false;
    struct epoll_event events[64];
    uint32_t kinds = 0;
    for (int count = epoll_wait(s->epoll_fd, events, COUNT_OF(events), 0); count-- > 0;)
        kinds |= events[count].data.u32;
    if (kinds & WAKE_EVENT)
        eventfd_read(s->wake_fd, &(eventfd_t){ 0 });
    return kinds & FAMILY_EVENT;
}

/* A thread that never stops is released by the kernel when the worker ends. */
static bool may_quit(struct sampler *s)
{
    if (!s->quit_ns)
        return false;
    int64_t waited_ns = clock_ns(CLOCK_MONOTONIC) - s->quit_ns;
    if (waited_ns > TRANSFER_PATIENCE_NS)
        halts_give_up(&s->halts);
    return !s->halts.pending.count || waited_ns > STUCK_PATIENCE_NS;
}

void *worker_run(void *sampler)
{
    struct sampler *s = sampler;
    prctl(PR_SET_TIMERSLACK, 1000);
    int64_t halt_poll_ns = MIN_HALT_POLL_NS;
    bool process_ended = false;
    pthread_mutex_lock(&s->lock);
    for (uint32_t announced = UINT32_MAX; !may_quit(s);) {
        bool busy = halts_serve(&s->halts);
        int64_t last_tick_ns = s->ticks.last_ns;
        do_chores(s, process_ended);
        busy |= s->ticks.last_ns != last_tick_ns;
        halt_poll_ns = busy ? MIN_HALT_POLL_NS : smaller(2 * halt_poll_ns, MAX_HALT_POLL_NS);
        if (!s->halts.pending.count)
            pthread_cond_broadcast(&s->all_released);

        bool changed = announced != s->family.processes.count;
        announced = s->family.processes.count;
        int64_t ns = s->quit_ns ? halt_poll_ns : sleep_ns(s, halt_poll_ns);
        pthread_mutex_unlock(&s->lock);
        if (changed)
            s->listener.changed(s->listener.context);
        process_ended = wait_for_events(s, ns);
        pthread_mutex_lock(&s->lock);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}
