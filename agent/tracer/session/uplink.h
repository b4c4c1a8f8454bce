/* uplink.h - an agent's connection to the daemon, made again whenever it is lost. */
#ifndef AGENT_SESSION_UPLINK_H
#define AGENT_SESSION_UPLINK_H

#include "schema/protocol/connection.h"
#include "schema/protocol/launch.h"

struct uplink_handlers {
    void (*on_request)(void *context, struct request *request);
    /* The target's record, which the link takes. */
    cJSON *(*record)(void *context);
    /* A hello has been answered, or never will be. */
    void (*on_greeted)(void *context);
};

struct uplink {
    struct connection *connection; /* NULL while there is no daemon */
    bool greeting;                 /* a hello is on its way */
    int64_t lost_ns;               /* since when there has been no daemon, by stopwatch_now() */
    char host[256];
    /* Private. */
    const struct uplink_handlers *handlers;
    void *context;
    uv_timer_t retry;
    bool closed;
};

void uplink_init(struct uplink *l, uv_loop_t *loop, const struct uplink_handlers *handlers,
                 void *context);
/* Connects and says hello, unless it is connected. After a failure it keeps trying, but never
 * starts a daemon by itself: one that was shut down is to stay down. */
void uplink_connect(struct uplink *l, enum launch_policy policy);
/* Tells the daemon, if there is one, the target's record as it is now. */
void uplink_update(struct uplink *l);
/* For good. */
void uplink_close(struct uplink *l);

#endif
