/* uplink.c - an agent's connection to the daemon. */
#include "agent/tracer/session/uplink.h"

#include <unistd.h>

#include "agent/tracer/session/stopwatch.h"
#include "common/units.h"
#include "schema/protocol/paths.h"

#define RETRY_MS 100
#define SLOW_RETRY_MS 1000
#define EAGER_NS (60 * NS_PER_SECOND)

static void on_retry(uv_timer_t *timer)
{
    uplink_connect(timer->data, LAUNCH_NEVER);
}

static void on_request(void *context, struct request *request)
{
    struct uplink *l = context;
    l->handlers->on_request(l->context, request);
}

static void on_close(void *context)
{
    struct uplink *l = context;
    l->connection = NULL;
    l->lost_ns = stopwatch_now();
    if (!l->closed)
        uv_timer_start(&l->retry, on_retry, RETRY_MS, 0);
}

static void on_greeted(void *context, const struct error *err, const cJSON *result,
                       const struct buffer *body)
{
    struct uplink *l = context;
    (void)body;
    const char *host = err ? NULL : json_get_string(result, "host", NULL);
    if (host)
        snprintf(l->host, sizeof l->host, "%s", host);
    l->greeting = false;
    l->handlers->on_greeted(l->context);
}

void uplink_init(struct uplink *l, uv_loop_t *loop, const struct uplink_handlers *handlers,
                 void *context)
{
    *l = (struct uplink){ .handlers = handlers, .context = context, .lost_ns = stopwatch_now() };
    gethostname(l->host, sizeof l->host - 1);
    uv_timer_init(loop, &l->retry);
    l->retry.data = l;
}

/* A daemon that hangs with its queue full must not hold up the session's deadlines. */
static int connect_without_waiting(struct error *err)
{
    struct paths paths;
    int rc = paths_find(&paths, paths_default_scope(), err);
    return rc < 0 ? rc : paths_connect(paths.socket, SOCK_NONBLOCK);
}

void uplink_connect(struct uplink *l, enum launch_policy policy)
{
    static const struct connection_handlers handlers = { .on_request = on_request,
                                                         .on_close = on_close };
    if (l->connection || l->closed)
        return;
    struct error ignored;
    int fd = connect_without_waiting(&ignored);
    if (fd < 0 && fd != -EAGAIN && policy == LAUNCH_IF_NEEDED)
        fd = launch_connect(policy, &ignored);
    if (fd < 0) {
        bool recent = stopwatch_now() - l->lost_ns < EAGER_NS;
        uv_timer_start(&l->retry, on_retry, recent ? RETRY_MS : SLOW_RETRY_MS, 0);
        return;
    }
    l->connection = connection_open(l->retry.loop, fd, &handlers, l);
    l->greeting = true;
    connection_call(l->connection, "agent.hello", l->handlers->record(l->context), NULL, on_greeted,
                    l);
}

void uplink_update(struct uplink *l)
{
    if (l->connection && !l->closed)
        connection_call(l->connection, "agent.update", l->handlers->record(l->context), NULL, NULL,
                        NULL);
}

void uplink_close(struct uplink *l)
{
    l->closed = true;
    uv_timer_stop(&l->retry);
    if (l->connection)
        connection_close(l->connection);
}
