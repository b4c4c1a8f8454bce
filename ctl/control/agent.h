/* agent.h - starting a livegrind-agent, and speaking to it directly. */
#ifndef CTL_CONTROL_AGENT_H
#define CTL_CONTROL_AGENT_H

#include "schema/options/options.h"
#include "schema/protocol/client.h"

struct agent {
    pid_t pid;
    int fd; /* the client's */
    struct client *client;
};

struct agent_setup {
    int go_fd, log_fd; /* for a launch; else -1. They stay the caller's. */
    bool orphan;       /* it is not to be this process's child */
};

/* Starts an agent in a session of its own, holding none of our terminal, pipes or files. `setup` is
 * NULL for an attach. */
int agent_spawn(struct agent *a, const struct agent_setup *setup, struct error *err);
/* Tells it to take hold of pid, without waiting. Takes `extra`, which is more parameters or NULL.
 */
void agent_start(struct agent *a, pid_t pid, const struct options *o, cJSON *extra);
/* Sends a request that has no answer. Takes params, which may be NULL. */
void agent_notify(struct agent *a, const char *method, cJSON *params);
/* As client_exchange(), but says so if the agent has died. */
int agent_call(struct agent *a, const char *method, cJSON *params, cJSON **result,
               struct buffer *body, struct error *err);
/* Leaves it to itself. With `reap`, for one that has said its last, waits for it to exit. */
void agent_release(struct agent *a, bool reap);

/* Adds the "options" of a request. */
void agent_add_options(cJSON *params, const struct options *o);
/* Moves fd above the numbers that mean something to a program or an agent. Returns the new one. */
int agent_park_fd(int fd);

#endif
