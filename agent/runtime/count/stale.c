#include "agent/runtime/count/stale.h"

#include "agent/runtime/cache/functions.h"
#include "agent/runtime/cache/sequences.h"
#include "agent/runtime/sys/ask.h"

/* A thread that a signal has stopped in the cache runs no code until we are stopped too. */
enum { SPINS = 2000, POLL_US = 50, PATIENCE_US = 10000000 };

/* One that is in a safe state catches up before it runs on. */
static bool lags(const struct thread_area *other, uint32_t stale_count)
{
    return other->state == THREAD_RUNNING && (int32_t)(other->stale_seen - stale_count) < 0;
}

void stale_await_others(struct thread_area *area)
{
    uint32_t stale_count = functions.stale_count;
    long waited_us = 0;
    process_call_attention();
    area_set_state(area, THREAD_ASKING);
    for (uint32_t i = 0; i < process.header->contents.areas; i++) {
        struct thread_area *other = process.areas[i];
        for (int spins = 0; lags(other, stale_count) && waited_us < PATIENCE_US; spins++) {
            if (spins < SPINS)
                __builtin_ia32_pause();
            else
                waited_us += sleep_while(&other->state, THREAD_RUNNING, POLL_US, area->restarting);
        }
    }
    area_set_state(area, THREAD_RUNNING);
}

void stale_begin_change(struct thread_area *area, const struct span ranges[2])
{
    bool others = false;
    process_lock(area);
    regions_begin_change(area, ranges);
    for (int i = 0; i < 2; i++) {
        struct span gone = regions_forget(ranges[i]);
        others |= functions_suspend(area, gone);
        if (gone.end)
            sequences_forget(ranges[i]);
    }
    process_unlock();
    if (others)
        stale_await_others(area);
}

void stale_end_change(struct thread_area *area)
{
    process_lock(area);
    regions_end_change(area);
    process.mapping_changes++;
    process_unlock();
}
