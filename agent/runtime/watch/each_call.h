/* each_call.h - --each-call, as the rest of the runtime sees it: see agent/abi/measure.h. Each
 * function runs on the thread itself, at a safe point, without the lock. */
#ifndef AGENT_RUNTIME_WATCH_EACH_CALL_H
#define AGENT_RUNTIME_WATCH_EACH_CALL_H

#include "agent/runtime/watch/call_clock.h"

/* Before a thread first runs translated code. */
void each_call_open(struct thread_area *area);
/* A function with ACTION_MEASURE or ACTION_KEY has been called, and has its frame. */
void each_call_enter(struct thread_area *area, const struct function *function);
/* The thread has just passed the nop of a probe. */
void each_call_at_probe(struct thread_area *area);

/* The rest costs a comparison where no call is under way. */

/* The program is about to run, or to make a system call. */
static inline void each_call_going_on(struct thread_area *area)
{
    if (area->measure.running)
        call_clock_go_on(area);
    else
        area->measure.left = 0;
}

static inline void each_call_after_code(struct thread_area *area)
{
    if (area->measure.running)
        area->measure.left = clock_ticks();
}

static inline void each_call_after_syscall(struct thread_area *area, long number)
{
    if (area->measure.running)
        call_clock_waited(area, number);
}

#endif
