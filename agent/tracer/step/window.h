/* window.h - steps one thread over a few instructions, for the sampler. */
#ifndef AGENT_STEP_WINDOW_H
#define AGENT_STEP_WINDOW_H

#include <sys/types.h>

#include "schema/options/options.h"

struct step_window {
    const struct options *options;
    unsigned warm_up; /* steps that only fill the caches and predictors, which start empty */
    unsigned length;  /* steps that are counted after those */
    /* Called for each counted step, with its cost by enum event. */
    void (*count)(void *context, uint64_t app_pc, const int64_t cost[EVENT_COUNT]);
    void *context;
};

/* Takes a thread that the calling thread has seized, in a ptrace stop with no signal to pass on,
 * and leaves it in such a stop with no trace of the steps. The window ends early at a system call
 * or a signal, and is empty if the thread is in a system call or its process ignores SIGTRAP.
 *
 * Returns the signal to resume or detach the thread with (mostly 0), or -ESRCH if it has ended. A
 * process's first thread may then still have to be waited for. If the process was stopped
 * meanwhile, the thread joins that stop once it is detached or interrupted. */
int step_window_run(const struct step_window *window, pid_t tid);

#endif
