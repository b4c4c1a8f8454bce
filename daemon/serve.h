/* serve.h - the daemon's life: starting, reloading, idling and stopping. */
#ifndef DAEMON_SERVE_H
#define DAEMON_SERVE_H

#include <stdbool.h>

#include "schema/options/config.h"
#include "schema/protocol/paths.h"

/* Loads the configuration, and makes sure that the files it names can be used. */
int serve_load_config(const char *path, struct config **out, struct error *err);

/* Serves until it is told to stop. A daemon that was started `on_demand` writes to its log file
 * once it is ready, leaves when it has been idle, and gives way quietly to one that is serving. */
int serve(const struct paths *paths, bool on_demand, struct error *err);

#endif
