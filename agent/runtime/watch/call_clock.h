/* call_clock.h - where the time of the calls under way goes: to waits, to having no processor, or
 * to livegrind itself, which is left out. Each function runs on the thread itself, at a safe point,
 * without the lock, while a call is under way. */
#ifndef AGENT_RUNTIME_WATCH_CALL_CLOCK_H
#define AGENT_RUNTIME_WATCH_CALL_CLOCK_H

#include "agent/runtime/watch/call_paths.h"

static inline uint64_t clock_ticks(void)
{
    return __builtin_ia32_rdtsc();
}

/* The time at which the program last ran, or waited. Starts the calls that are new. */
uint64_t call_clock_left(struct thread_area *area);
/* The program is about to run, or to make a system call. */
void call_clock_go_on(struct thread_area *area);
/* It has made one. */
void call_clock_waited(struct thread_area *area, long number);
/* Asks the kernel for how long the thread has had no processor, unless it did so a moment ago. */
void call_clock_check(struct thread_area *area);
/* Puts the log into the paths of every call, and empties it. */
void call_fold_all(struct thread_area *area);

#endif
