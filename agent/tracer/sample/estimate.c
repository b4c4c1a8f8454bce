/* estimate.c - instructions and simulated events from a window of single steps.
 *
 * A window shows which instructions run and what they do, but not how fast: stepping hides that.
 * So its counts are recorded as they are, and give shares and ratios but no totals. */
#include "agent/tracer/sample/sampler.h"

#include <string.h>
#include <sys/ptrace.h>

#include "agent/tracer/step/window.h"

enum { PLAIN_LENGTH = 16, SIMULATED_WARM_UP = 192, SIMULATED_LENGTH = 64 };

struct counted_step {
    struct stack stack;
    int64_t cost[EVENT_COUNT];
};

struct window_log {
    struct sampler *sampler;
    struct sampled_thread *thread;
    size_t stops; /* a step's stack is taken at the stop before it, so one more than are counted */
    struct counted_step steps[SIMULATED_LENGTH + 1];
};

uint32_t estimate_events(const struct options *options)
{
    uint32_t timed = EVENT_BIT(EVENT_SYS_COUNT) | EVENT_BIT(EVENT_SYS_TIME) |
                     EVENT_BIT(EVENT_SYS_CPU_TIME); /* a window ends at a system call */
    return options->engine == ENGINE_STEP ? options_events(options) & ~timed : 0;
}

static bool simulates(const struct options *options)
{
    return options->cache_sim || options->branch_sim;
}

unsigned estimate_window_steps(const struct options *options)
{
    return (simulates(options) ? SIMULATED_WARM_UP + SIMULATED_LENGTH : PLAIN_LENGTH) + 1;
}

static void log_step(void *context, uint64_t app_pc, const int64_t cost[EVENT_COUNT])
{
    (void)app_pc;
    struct window_log *log = context;
    if (log->stops)
        memcpy(log->steps[log->stops - 1].cost, cost, sizeof log->steps->cost);
    struct user_regs_struct regs;
    if (ptrace(PTRACE_GETREGS, log->thread->tid, NULL, &regs) == 0)
        family_unwind(&log->sampler->family, log->thread->process,
                      &(struct thread_snapshot){ .regs = &regs }, &log->sampler->capture.heap,
                      &log->steps[log->stops].stack);
    log->stops++;
}

int estimate_by_stepping(struct sampler *s, struct sampled_thread *t)
{
    unsigned warm_up = simulates(&s->options) ? SIMULATED_WARM_UP : 0;
    struct window_log log = { .sampler = s, .thread = t };
    struct step_window window = { &s->options, warm_up,
                                  estimate_window_steps(&s->options) - warm_up, log_step, &log };
    int outcome = step_window_run(&window, t->tid);
    for (size_t i = 0; i + 1 < log.stops; i++) {
        struct sample_cost cost = { 0 };
        memcpy(cost.events, log.steps[i].cost, sizeof cost.events);
        sampler_record(s, t, &log.steps[i].stack, &cost);
    }
    for (size_t i = 0; i < log.stops; i++)
        vector_free(&log.steps[i].stack.frames);
    return outcome;
}
