#include "agent/runtime/sys/ask.h"

#include <time.h>

#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/string.h"

enum {
    SLICE_US = 20000,
    POLL_US = 200,
    SILENCE_US = 2000000, /* the agent's heart beats ten times a second */
    LOOKUP_PATIENCE_US = 20000000,
};

/* Whoever finds the thread in a safe state has first set its attention byte, which the thread reads
 * only after it has left that state: so that store is a fence. */
void area_set_state(struct thread_area *area, enum thread_state state)
{
    if (state == THREAD_RUNNING) {
        atomic_store_explicit(&area->sequence, area->sequence + 1, memory_order_release);
        atomic_exchange(&area->state, state);
        return;
    }
    atomic_store_explicit(&area->state, state, memory_order_release);
    if (area->hold)
        futex_wake(&area->state);
}

long sleep_while(_Atomic uint32_t *word, uint32_t expected, long timeout_us, bool restarting)
{
    if (!restarting)
        return futex_wait(word, expected, timeout_us) == -ETIMEDOUT ? timeout_us : 1;

    timeout_us = timeout_us < POLL_US ? timeout_us : POLL_US;
    if (*word == expected)
        kernel(ppoll, 0, 0, &(struct timespec){ .tv_nsec = timeout_us * 1000 });
    return timeout_us;
}

bool agent_await(struct thread_area *area, _Atomic uint32_t *word, uint32_t expected,
                 long patience_us)
{
    struct arena_header *header = process.header;
    uint32_t heartbeat = header->heartbeat;
    for (long waited_us = 0, silent_us = 0; *word == expected;) {
        if (!process_has_agent() || silent_us > SILENCE_US)
            process_leave(LEAVE_AGENT, 0);
        if (process_is_leaving() || (patience_us && waited_us >= patience_us))
            return false;
        long slept_us = sleep_while(word, expected, SLICE_US, area->restarting);
        waited_us += slept_us;
        silent_us = header->heartbeat == heartbeat ? silent_us + slept_us : 0;
        heartbeat = header->heartbeat;
    }
    return true;
}

bool agent_ask_with(struct thread_area *area, enum ask request, const uint64_t arguments[4])
{
    /* A new process waits to be adopted whatever happens here, so the agent must hear of it. */
    if (process_is_leaving() && request != ASK_FORK)
        return false;
    memcpy(area->arguments, arguments, sizeof area->arguments);
    area->registers = *area->live;
    area_set_state(area, THREAD_ASKING);
    area->request = request;
    process.header->asking[area->number / 64] |= 1ull << area->number % 64;
    process_ring_agent();

    /* What the program or the user asked for may take as long as a dump takes. */
    if (request == ASK_FORK && process_has_agent())
        sleep_while(&area->request, request, SLICE_US, area->restarting);
    bool answered =
        agent_await(area, &area->request, request, request < ASK_EXIT ? LOOKUP_PATIENCE_US : 0);
    area_set_state(area, THREAD_RUNNING);
    if (!answered)
        process_leave(LEAVE_AGENT, 0);
    return answered;
}
