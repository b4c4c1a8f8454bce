/* sampler.h - the inside of the sampling engine, shared by the files of this folder.
 *
 * Running threads are sampled by the kernel's CPU clock (perf.h) where that is allowed, and else
 * at ticks, by a brief stop (halt.h). Waiting threads are never stopped: --wall reads them through
 * /proc at ticks. Python's frames are in no copy of the stack, so its threads get both: clocks and
 * halts (strata.h). One worker thread does all of it, and holds the lock except while it sleeps.
 *
 * The budget is spent on four chores. Each measures what it costs, and sets its own rate by that.
 */
#ifndef AGENT_SAMPLE_SAMPLER_H
#define AGENT_SAMPLE_SAMPLER_H

#include <pthread.h>

#include "agent/tracer/engine.h"
#include "agent/tracer/sample/clock_plan.h"
#include "agent/tracer/sample/halt.h"
#include "agent/tracer/sample/samples.h"

enum { WAKE_EVENT = 4 }; /* next to FAMILY_EVENT and PERF_EVENT */

/* The kernel's clocks, which are replaced from time to time to change their period. */
struct clock_pace {
    struct clock_costs costs; /* as last measured */
    struct clock_plan plan;
    int64_t spent_ns, samples, enough_samples;
    int64_t renew_at_ns, affordable_at_ns;
    bool resting;                  /* between two bursts */
    int64_t turned_ns, turn_at_ns; /* the start and the end of this burst or rest */
    double rest_owed_ns;
};

struct tick_pace {
    double cost_ns, load;            /* of a tick; and the processors that the target keeps busy */
    int64_t spent_ns, target_cpu_ns; /* since the last tick */
    int64_t last_ns, next_ns;
};

/* What was copied from a halted thread, to be unwound when it runs again. */
struct capture {
    struct sampled_thread *thread; /* or NULL */
    struct user_regs_struct regs;
    int64_t cpu_ns;
    struct heap_stack heap;
    size_t stack_size;
    char stack[STACK_COPY_BYTES];
};

struct sampler {
    struct engine engine;
    pid_t pid;
    struct engine_listener listener;

    pthread_mutex_t lock;
    pthread_cond_t all_released;
    pthread_t worker;
    bool has_worker, on;
    int64_t quit_ns; /* since when the worker is to end; or 0 */
    int epoll_fd, wake_fd;

    struct options options; /* a shallow copy: its pointers are not followed */
    struct family family;
    struct samples *samples;
    struct perf *perf; /* or NULL */
    struct halts halts;
    struct capture capture;
    bool needs_halts;    /* some process does, besides the clocks */
    int64_t drain_at_ns; /* when samples of a runtime will have waited long enough; or 0 */

    /* Since the last harvest. */
    bool missed_kernel, missed_threads;
    int64_t sampled_ns, unsampled_ns;

    unsigned short random[3];
    struct clock_pace clocks;
    struct tick_pace ticks;
    int64_t scan_at_ns, charged_cpu_ns;
};

/* worker.c */
void *worker_run(void *sampler);
/* Starts and stops the sampling of the family as it is. Both need the lock. */
void worker_start_sampling(struct sampler *s);
void worker_stop_sampling(struct sampler *s);
void worker_scan(struct sampler *s);
/* Takes in all that the kernel's clocks have seen so far. */
void worker_settle(struct sampler *s);
void sampler_record(struct sampler *s, const struct sampled_thread *t, const struct stack *stack,
                    const struct sample_cost *cost);
/* Records the stack of a halted thread whose time the clocks measure. */
void sampler_record_halt(struct sampler *s, const struct sampled_thread *t, uint64_t stratum);

/* tick.c */
void tick_prepare(struct sampler *s);
/* Samples every thread that the kernel's clocks do not. */
void tick_run(struct sampler *s, int64_t elapsed_ns);

/* estimate.c */
uint32_t estimate_events(const struct options *options);
unsigned estimate_window_steps(const struct options *options);
/* Steps a window of a halted thread, and records its events. Returns what
 * step_window_run() does. */
int estimate_by_stepping(struct sampler *s, struct sampled_thread *t);

#endif
