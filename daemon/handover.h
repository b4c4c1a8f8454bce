/* handover.h - how bin/livegrindd becomes the program with a fleet (daemon/fleet/fleet.h). It stays
 * the same process, so whoever started it notices nothing. The functions that execute that program
 * return only after a failure. */
#ifndef DAEMON_HANDOVER_H
#define DAEMON_HANDOVER_H

#include "daemon/instance.h"
#include "schema/options/config.h"

bool handover_is_needed(const struct config *config);
/* Whether a service manager waits to hear from this process, or has passed it a socket. */
bool handover_is_managed(void);
/* Has the other program check a configuration. It writes the cause of a failure to our log. */
int handover_check(const char *path, struct error *err);

/* Before anything has been done. */
int handover_restart(char **argv, struct error *err);
/* Keeps the instance's lock and socket, so that no rival can start and callers only have to wait.
 * The signals that steer a daemon are left blocked. */
int handover_resume(const struct instance *i, bool on_demand, struct error *err);

#endif
