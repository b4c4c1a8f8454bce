/* local.h - the daemon's Unix socket: who is calling, and which part answers.
 *
 * The loop's thread only routes. Whatever opens the store runs in libuv's pool, of which each user
 * gets a bounded share, so that no user's work or flood holds up another's. */
#ifndef DAEMON_LOCAL_H
#define DAEMON_LOCAL_H

#include "daemon/archive/archive.h"

struct local;

struct local_hooks {
    /* Called, before the answer is sent, when someone who may has asked for that. */
    void (*on_shutdown)(void *context);
    /* Adds to the result of `daemon.info`. */
    void (*describe)(void *context, const struct caller *caller, cJSON *info);
    void *context;
};

/* Serves a listening socket, which stays the caller's. */
struct local *local_open(uv_loop_t *loop, int listener, const char *state_folder,
                         struct archive *archive, struct local_hooks hooks);
/* The group whose members see everything, or (gid_t)-1. Unless it has been set, it is looked up
 * when another user first connects, since that loads the name service's libraries. */
gid_t local_find_group(void);
void local_set_group(struct local *l, gid_t group);
/* For how long there has been no connection, request or target. */
uint64_t local_idle_ms(struct local *l);
/* Stops accepting, lets the running requests finish, and closes every connection. */
void local_close(struct local *l);
/* Call once the loop has run out. */
void local_free(struct local *l);

#endif
