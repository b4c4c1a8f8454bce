/* serve.h - the daemon's life: starting, reloading, idling and stopping. */
#ifndef DAEMON_SERVE_H
#define DAEMON_SERVE_H

#include <stdbool.h>

#include "daemon/fleet/fleet.h"
#include "schema/protocol/paths.h"

/* Loads the configuration. With `ops`, makes sure that the files it names can be used. */
int serve_load_config(const char *path, const struct fleet_ops *ops, struct config **out,
                      struct error *err);

struct serve_plan {
    const struct paths *paths;
    const struct fleet_ops *ops; /* NULL in the program without a fleet */
    const char *resume;          /* what that program has handed over, or NULL */
    /* Started by a command: it writes to its log file once it is ready, leaves when it has been
     * idle, and gives way quietly to one that is serving. */
    bool on_demand;
};

/* Serves until it is told to stop. */
int serve(const struct serve_plan *plan, struct error *err);

#endif
