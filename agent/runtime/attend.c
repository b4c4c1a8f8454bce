#include "agent/runtime/attend.h"

#include <time.h>

#include "agent/runtime/count/caches.h"
#include "agent/runtime/count/calls.h"
#include "agent/runtime/count/links.h"
#include "agent/runtime/count/refined.h"
#include "agent/runtime/os/debug.h"
#include "agent/runtime/os/signals.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/x86/translate.h"

enum {
    HOLD_PATIENCE_US = 100000,
    EXIT_PATIENCE_US = 1000000,
    FLUSH_PATIENCE_US = 200000, /* for the others to come to a safe point */
    FLUSH_POLL_US = 100,
    /* So many flushes in a row, each so soon after the last, mean that the code does not fit. */
    THRASHING_FLUSHES = 8,
    THRASHING_NS = 100000000,
};

static struct {
    _Atomic uint32_t under_way; /* futex */
    int64_t last_ns;
    unsigned hurried;
} flush;

static void park(struct thread_area *area, _Atomic uint32_t *word, uint32_t value, long patience_us)
{
    refined_settle(area);
    area_set_state(area, THREAD_PARKED);
    if (process.header->exiting)
        futex_wake(&area->state);
    agent_await(area, word, value, patience_us);
    area_set_state(area, THREAD_RUNNING);
}

static bool others_let_go(const struct thread_area *area)
{
    long waited_us = 0;
    for (uint32_t i = 0; i < process.header->contents.areas; i++) {
        struct thread_area *other = process.areas[i];
        for (uint32_t state;
             other != area && (state = other->state) < THREAD_IN_SYSCALL && state != THREAD_FREE;) {
            if (waited_us > FLUSH_PATIENCE_US || process_is_leaving())
                return false;
            other->attention = ATTENTION;
            waited_us += sleep_while(&other->state, state, FLUSH_POLL_US, area->restarting);
        }
    }
    return true;
}

static bool is_thrashing(void)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    flush.hurried = now_ns - flush.last_ns < THRASHING_NS ? flush.hurried + 1 : 0;
    flush.last_ns = now_ns;
    return flush.hurried >= THRASHING_FLUSHES && !units_are_mostly_garbage();
}

/* Throws all code away. Each thread finds the new generation when it next comes to a safe point. */
static void flush_code(struct thread_area *area)
{
    if (atomic_exchange(&flush.under_way, true))
        return;
    process_call_attention();
    refined_settle(area);
    if (is_thrashing()) {
        process_leave(LEAVE_MEMORY_CAP, 0);
    } else if (others_let_go(area) && agent_ask(area, ASK_HARVEST, true)) {
        process_lock(area);
        translate_open();
        process_unlock();
    }
    flush.under_way = false;
    futex_wake(&flush.under_way);
}

bool attend_holds_code(const struct thread_area *area)
{
    return !flush.under_way && area->generation == process.header->contents.generation &&
           area->stack;
}

/* The thread may have stood still for long. */
static void catch_up(struct thread_area *area)
{
    while (flush.under_way && !process_is_leaving())
        park(area, &flush.under_way, true, 0);
    if (process_is_leaving())
        return;
    uint8_t variant = thread_variant(area->toggled);
    bool other_variant = variant != area->variant,
         flushed = area->generation != process.header->contents.generation;
    if (other_variant && area->variant == VARIANT_STANDBY)
        caches_open(area);
    area->variant = variant;
    if (flushed || (tree_is_low(area) && agent_ask(area, ASK_HARVEST, false)))
        calls_begin_again(area, flushed);
    else if (!area->stack)
        stack_begin(area, variant, area->is_new_thread);
    else if (other_variant)
        calls_change_variant(area);
    area->is_new_thread = false;
    links_catch_up(area);
}

void attend(struct thread *t)
{
    struct arena_header *header = process.header;
    struct thread_area *area = t->area;
    atomic_exchange(&area->attention, 0);
    area->restarting = t->wait.kind == WAIT_RESTART;
    if (!process_has_agent())
        process_leave(LEAVE_AGENT, 0);
    if (process_is_leaving())
        thread_leave(t, true);
    if (area->hold)
        park(area, &area->hold, true, HOLD_PATIENCE_US);
    if (header->exiting && !area->vfork_child)
        park(area, &header->ready, true, EXIT_PATIENCE_US);
    t->stepping = debug_halt(t);
    if (units_want_flush() && !area->vfork_child && !flush.under_way)
        flush_code(area);
    catch_up(area);
    if ((t->masked || t->pending_count) && !process_is_leaving())
        signals_deliver(t, true);
}
