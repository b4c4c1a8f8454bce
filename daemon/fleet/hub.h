/* hub.h - the archive over HTTP. A hub takes profiles and answers questions about them; it is never
 * a way to a target, and changes nothing that it holds at a token's request. */
#ifndef DAEMON_FLEET_HUB_H
#define DAEMON_FLEET_HUB_H

#include "daemon/archive/archive.h"

struct hub;

/* *out is NULL if it fails, or if config has no [hub]. */
int hub_start(struct archive *a, const struct config *config, struct hub **out, struct error *err);
/* Waits for the requests under way. Accepts NULL. */
void hub_stop(struct hub *hub);

/* Whether the files that [hub] names can be used. */
int hub_check(const struct config *config, struct error *err);

#endif
