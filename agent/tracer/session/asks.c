/* asks.c - a queue of requests, each on the stack of the engine thread that waits for its answer.
 */
#include "agent/tracer/session/asks.h"

struct ask {
    const struct engine_request *request;
    bool done, understood;
    struct ask *next;
};

static void post_change(void *context)
{
    struct asks *a = context;
    uv_async_send(&a->wake);
}

static bool post_request(void *context, const struct engine_request *request)
{
    struct asks *a = context;
    if (pthread_equal(pthread_self(), a->loop_thread))
        return !a->shut && a->served.request(a->served.context, request);

    struct ask ask = { .request = request };
    pthread_mutex_lock(&a->lock);
    if (!a->shut) {
        *a->end = &ask;
        a->end = &ask.next;
        uv_async_send(&a->wake);
        while (!ask.done)
            pthread_cond_wait(&a->answered, &a->lock);
    }
    pthread_mutex_unlock(&a->lock);
    return ask.understood; // NOLINT(clang-analyzer-core.StackAddressEscape): unlinked when done
}

static struct ask *take(struct asks *a)
{
    pthread_mutex_lock(&a->lock);
    struct ask *ask = a->first;
    if (ask && !(a->first = ask->next))
        a->end = &a->first;
    pthread_mutex_unlock(&a->lock);
    return ask;
}

static void answer(struct asks *a, struct ask *ask, bool understood)
{
    pthread_mutex_lock(&a->lock);
    ask->understood = understood;
    ask->done = true;
    pthread_cond_broadcast(&a->answered);
    pthread_mutex_unlock(&a->lock);
}

/* One request a turn, so that a program that asks without pause cannot hold up commands. */
static void on_wake(uv_async_t *wake)
{
    struct asks *a = wake->data;
    struct ask *ask = take(a);
    if (ask) {
        answer(a, ask, a->served.request(a->served.context, ask->request));
        uv_async_send(wake);
    }
    a->served.changed(a->served.context);
}

void asks_init(struct asks *a, uv_loop_t *loop, const struct engine_listener *served)
{
    *a = (struct asks){
        .listener = { .context = a, .changed = post_change, .request = post_request },
        .served = *served,
        .loop_thread = pthread_self(),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .answered = PTHREAD_COND_INITIALIZER,
        .end = &a->first,
    };
    uv_async_init(loop, &a->wake, on_wake);
    a->wake.data = a;
}

void asks_shut(struct asks *a, bool shut)
{
    pthread_mutex_lock(&a->lock);
    a->shut = shut;
    pthread_mutex_unlock(&a->lock);
    for (struct ask *ask; shut && (ask = take(a));)
        answer(a, ask, false);
}
