/* Waiting for the agent, and asking it things. No wait outlasts the agent's death or its silence.
 */
#include <poll.h>

#include "agent/runtime/frames.h"
#include "agent/runtime/thread.h"

enum {
    SLICE_US = 20000,
    POLL_US = 200,
    SILENCE_US = 2000000, /* the agent's heart beats ten times a second */
    LOOKUP_PATIENCE_US = 20000000,
    EXIT_PATIENCE_US = 20000,
};

void thread_set_state(struct thread *t, enum thread_state state)
{
    struct thread_area *area = t->area;
    if (state == THREAD_RUNNING)
        atomic_store_explicit(&area->sequence, area->sequence + 1, memory_order_release);
    atomic_store_explicit(&area->state, state, memory_order_release);
    if (state != THREAD_RUNNING && area->hold)
        futex_wake(&area->state);
}

long thread_sleep(struct thread *t, _Atomic uint32_t *word, uint32_t expected, long timeout_us)
{
    if (t->wait.kind != WAIT_RESTART)
        return futex_wait(word, expected, timeout_us) == -ETIMEDOUT ? timeout_us : 1;

    /* A timed futex wait, if stopped, would replace what restart_syscall is to resume. */
    timeout_us = timeout_us < POLL_US ? timeout_us : POLL_US;
    if (*word == expected)
        kernel(ppoll, 0, 0, &(struct timespec){ .tv_nsec = timeout_us * 1000 });
    return timeout_us;
}

bool agent_await(struct thread *t, _Atomic uint32_t *word, uint32_t expected, long patience_us)
{
    struct arena_header *header = process.header;
    uint32_t heartbeat = header->heartbeat;
    for (long waited_us = 0, silent_us = 0; *word == expected;) {
        if (!process_has_agent() || silent_us > SILENCE_US)
            process_leave(LEAVE_AGENT, 0);
        if (header->mode == MODE_LEAVE || (patience_us && waited_us >= patience_us))
            return false;
        long slept_us = thread_sleep(t, word, expected, SLICE_US);
        waited_us += slept_us;
        silent_us = header->heartbeat == heartbeat ? silent_us + slept_us : 0;
        heartbeat = header->heartbeat;
    }
    return true;
}

void agent_ring(void)
{
    process.header->doorbell++;
    futex_wake(&process.header->doorbell);
}

bool agent_ask(struct thread *t, enum ask request, uint64_t a, uint64_t b, uint64_t c)
{
    struct thread_area *area = t->area;
    /* A new process waits to be adopted whatever happens here, so the agent must hear of it. */
    if (process.header->mode == MODE_LEAVE && request != ASK_FORK)
        return false;
    area->arguments[0] = a, area->arguments[1] = b, area->arguments[2] = c;
    area->registers = t->registers;
    area->request = request;
    thread_set_state(t, THREAD_PARKED);
    process.header->asking[t->area_number / 64] |= 1ull << t->area_number % 64;
    agent_ring();

    /* What the program or the user asked for may take as long as a dump takes. */
    if (request == ASK_FORK && process_has_agent())
        thread_sleep(t, &area->request, request, SLICE_US);
    bool answered =
        agent_await(t, &area->request, request, request < ASK_EXIT ? LOOKUP_PATIENCE_US : 0);
    thread_set_state(t, THREAD_RUNNING);
    if (!answered)
        process_leave(LEAVE_AGENT, 0);
    return answered;
}

void agent_announce_exit(struct thread *t, int wait_status)
{
    struct arena_header *header = process.header;
    header->exiting = true;
    process_call_attention();
    frames_close_all(t);
    long waited_us = 0;
    for (uint32_t i = 0; i < header->area_count; i++) {
        struct thread_area *area = process.areas[i];
        while (area != t->area && area->state == THREAD_RUNNING && waited_us < EXIT_PATIENCE_US)
            waited_us += thread_sleep(t, &area->state, THREAD_RUNNING, POLL_US);
    }
    if (process.config.drop_in || header->debugging)
        agent_ask(t, ASK_EXIT, wait_status, 0, 0);
    thread_set_state(t, THREAD_PARKED);
}
