/* asks.h - carries what an engine's threads have to say over to the session's thread. */
#ifndef AGENT_SESSION_ASKS_H
#define AGENT_SESSION_ASKS_H

#include <pthread.h>
#include <uv.h>

#include "agent/tracer/engine.h"

struct asks {
    struct engine_listener listener; /* to give to an engine */
    /* Private. */
    struct engine_listener served;
    pthread_t loop_thread;
    uv_async_t wake;
    pthread_mutex_t lock;
    pthread_cond_t answered;
    struct ask *first, **end;
    bool shut;
};

/* The functions of `served` are called on the thread that runs the loop, which is the caller's. */
void asks_init(struct asks *a, uv_loop_t *loop, const struct engine_listener *served);
/* While it is shut, every request is turned down at once, so that an engine can join its threads.
 */
void asks_shut(struct asks *a, bool shut);

#endif
