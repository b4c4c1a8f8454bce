/* registry.h - what targets.c, which keeps the registrations, shares with route.c. */
#ifndef DAEMON_REGISTRY_H
#define DAEMON_REGISTRY_H

#include <sys/queue.h>

#include "daemon/targets.h"

/* A request on its way to an agent. */
struct errand {
    struct request *request;
    struct caller caller;
    struct target *target; /* set while it is the one that the others wait for */
    TAILQ_ENTRY(errand) link;
};
TAILQ_HEAD(errands, errand);

enum target_kind {
    TARGET_AGENT,
    TARGET_PRELOADED,
    TARGET_AWAITED, /* an agent of the previous daemon's */
};

struct target {
    struct targets *all;
    enum target_kind kind;
    int64_t uid;
    pid_t holder; /* the process whose end ends the registration */
    cJSON *record;
    struct connection *connection; /* of an agent */
    struct errands queue;
    bool busy;
    uv_poll_t exit_watch; /* on a pidfd, without a connection */
    int pidfd;
    TAILQ_ENTRY(target) link;
};

struct targets {
    uv_loop_t *loop;
    char *folder;
    TAILQ_HEAD(, target) list;
    size_t count, awaited;
    struct errands held; /* until no agent is awaited */
    uv_timer_t patience;
    bool closed;
};

/* Serves the held errands. */
void route_release(struct targets *all);
/* Fails those that wait for an agent that has gone. */
void route_abandon(struct target *t);

#endif
