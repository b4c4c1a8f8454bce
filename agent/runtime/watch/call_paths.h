/* call_paths.h - the paths, waits and timeline of a call on the running call stack. Each function
 * runs on the thread itself, at a safe point, without the lock. */
#ifndef AGENT_RUNTIME_WATCH_CALL_PATHS_H
#define AGENT_RUNTIME_WATCH_CALL_PATHS_H

#include "agent/runtime/count/stacks.h"
#include "agent/runtime/watch/call_pool.h"

/* Shorter ones are not worth asking the kernel about. */
enum { BRIEF_WAIT_NS = 50000 };

static inline uint64_t ticks_of_ns(uint64_t ns)
{
    return measure_scale(ns, process.config.measure.ticks_per_ns);
}

/* Only with a timeline. */
static inline uint64_t *frame_opened(const struct thread_area *area, uint32_t frame)
{
    return in_area(area, frame + process.layout.frame_size - sizeof(uint64_t));
}

/* Adds its entries of the log to its paths and its timeline. */
void call_fold_log(struct thread_area *area, struct call_record *call);
/* The path that the thread is on. */
uint16_t call_top_path(struct thread_area *area, struct call_record *call);
/* Counts what its open frames have cost so far, which makes its figures whole. The second takes
 * out what they hold now, on whichever call stack, since they will be counted as they close. */
void call_add_open_frames(struct thread_area *area, struct call_record *call);
void call_take_open_frames(struct thread_area *area, struct call_record *call);
/* `wait.start` is absolute. */
void call_add_wait(struct thread_area *area, struct call_record *call, struct wait_row wait);

#endif
