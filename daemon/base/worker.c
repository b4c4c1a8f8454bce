#include "daemon/base/worker.h"

#include <stdbool.h>
#include <sys/param.h>
#include <uv.h>

#include "common/clock.h"
#include "common/memory.h"

struct worker {
    worker_chore *chore;
    void *context;
    uv_thread_t thread;
    uv_mutex_t lock;
    uv_cond_t changed;
    int64_t due_ns;
    bool stopping;
};

static void work(void *argument)
{
    struct worker *w = argument;
    uv_mutex_lock(&w->lock);
    while (!w->stopping) {
        int64_t wait_ns = w->due_ns - clock_ns(CLOCK_MONOTONIC);
        if (wait_ns > 0) {
            uv_cond_timedwait(&w->changed, &w->lock, wait_ns);
            continue;
        }
        w->due_ns = INT64_MAX;
        uv_mutex_unlock(&w->lock);
        int64_t next_ns = w->chore(w->context);
        next_ns += clock_ns(CLOCK_MONOTONIC);
        uv_mutex_lock(&w->lock);
        w->due_ns = MIN(w->due_ns, next_ns);
    }
    uv_mutex_unlock(&w->lock);
}

struct worker *worker_start(const char *name, worker_chore *chore, void *context)
{
    struct worker *w = xcalloc(1, sizeof *w);
    w->chore = chore;
    w->context = context;
    if (uv_mutex_init(&w->lock) || uv_cond_init(&w->changed) ||
        uv_thread_create(&w->thread, work, w))
        abort();
    pthread_setname_np(w->thread, name);
    return w;
}

void worker_wake(struct worker *w, int64_t delay_ns)
{
    if (!w)
        return;
    int64_t due_ns = clock_ns(CLOCK_MONOTONIC) + delay_ns;
    uv_mutex_lock(&w->lock);
    if (due_ns < w->due_ns) {
        w->due_ns = due_ns;
        uv_cond_signal(&w->changed);
    }
    uv_mutex_unlock(&w->lock);
}

void worker_stop(struct worker *w)
{
    uv_mutex_lock(&w->lock);
    w->stopping = true;
    uv_cond_signal(&w->changed);
    uv_mutex_unlock(&w->lock);
    uv_thread_join(&w->thread);
}

void worker_free(struct worker *w)
{
    uv_cond_destroy(&w->changed);
    uv_mutex_destroy(&w->lock);
    free(w);
}
