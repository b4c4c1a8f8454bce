/* forward.h - sends a host's profiles to its hub, oldest first, and a heartbeat between them.
 *
 * A profile is marked as forwarded only after the hub has acknowledged its commit, and the hub
 * ignores an id that it has had. So whatever fails, and whenever, each arrives exactly once. */
#ifndef DAEMON_FLEET_FORWARD_H
#define DAEMON_FLEET_FORWARD_H

#include "daemon/archive/archive.h"

struct forwarder *forwarder_new(struct archive *a);
void forwarder_free(struct forwarder *f);
/* A worker's chore, on a struct forwarder. */
int64_t forwarder_turn(void *forwarder);

/* Adds "forwarding" to the result of `daemon.info`, if there is a hub. Safe on any thread. */
void forwarder_describe(struct forwarder *f, const struct caller *caller, cJSON *info);

/* Whether the address and the files that [forward] names can be used. */
int forward_check(const struct config *config, struct error *err);

#endif
