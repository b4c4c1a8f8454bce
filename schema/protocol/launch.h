/* launch.h - reaching the daemon, and starting it when that is ours to do. */
#ifndef SCHEMA_PROTOCOL_LAUNCH_H
#define SCHEMA_PROTOCOL_LAUNCH_H

#include <sys/types.h>

#include "common/error.h"

enum launch_policy {
    LAUNCH_NEVER,     /* fail with ECONNREFUSED if no daemon is running */
    LAUNCH_IF_NEEDED, /* start the per-user or LIVEGRIND_HOME daemon; any number may race to */
};

/* Returns a connected, blocking, close-on-exec socket, or -errno. */
int launch_connect(enum launch_policy policy, struct error *err);

/* The environment without LD_PRELOAD, with which a daemon or an agent would register itself as a
 * target. The caller frees the array. */
char **launch_environment(void);

/* The daemon that has a fleet's libraries, as seen from bin/. It has the same name as the one that
 * starts it, so that the process keeps its name. */
#define LAUNCH_FLEET_DAEMON "../lib/livegrind/livegrindd"

/* Starts argv[0], which is relative to this program, in a session of its own. It gets `fd` as its
 * descriptor `as`, /dev/null for the other standard ones, and nothing else. Returns its pid. */
pid_t launch_livegrindd(char *const argv[], int fd, int as, struct error *err);

#endif
