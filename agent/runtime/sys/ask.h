/* ask.h - waiting, and asking the agent. No wait outlasts the agent's death or its silence. Nothing
 * here may be called with the lock. */
#ifndef AGENT_RUNTIME_SYS_ASK_H
#define AGENT_RUNTIME_SYS_ASK_H

#include "agent/runtime/sys/process.h"

/* Enters a safe state, or leaves it for THREAD_RUNNING. */
void area_set_state(struct thread_area *area, enum thread_state state);

/* Sleeps while *word is `expected`, for at most about timeout_us. Returns the time charged. A
 * thread that is `restarting` (see area.h) sleeps in another way. */
long sleep_while(_Atomic uint32_t *word, uint32_t expected, long timeout_us, bool restarting);

/* Waits while *word is `expected`. False if the agent is lost, the process is leaving, or
 * patience_us (0: no limit) has run out. */
bool agent_await(struct thread_area *area, _Atomic uint32_t *word, uint32_t expected,
                 long patience_us);

/* Asks with the arguments that follow. False if no answer came; the process is then leaving. */
#define agent_ask(area, request, ...) \
    agent_ask_with(area, request, (const uint64_t[4]){ __VA_ARGS__ })
bool agent_ask_with(struct thread_area *area, enum ask request, const uint64_t arguments[4]);

#endif
