/* targets.h - the agents and preloaded processes that have registered, and the routing of commands
 * to them. The daemon never touches a target, and knows nothing of what an agent's methods mean.
 *
 * Each registration is also a small file, so a restarted daemon knows the preloaded processes, and
 * which agents are about to come back: until they have, or a few seconds pass, commands wait. */
#ifndef DAEMON_TARGETS_H
#define DAEMON_TARGETS_H

#include "daemon/base/caller.h"
#include "schema/protocol/connection.h"

struct targets;
struct target;

/* Reads the registrations under `state_folder`. */
struct targets *targets_open(uv_loop_t *loop, const char *state_folder);
/* Leaves the files for the next daemon. Free it once the loop has run out. */
void targets_close(struct targets *all);
void targets_free(struct targets *all);
size_t targets_count(const struct targets *all);

/* Takes a connection on as an agent's. Returns NULL if the record is refused. */
struct target *targets_add_agent(struct targets *all, const struct caller *caller,
                                 struct connection *connection, const cJSON *record,
                                 struct error *err);
int target_update(struct target *t, const cJSON *changes, struct error *err);
/* Call when the agent's connection has closed. Frees t. */
void target_remove_agent(struct target *t);
int targets_add_process(struct targets *all, const struct caller *caller, const cJSON *record,
                        struct error *err);

/* Ends a request for `targets.list` or `target.*`, now or later. */
void targets_serve(struct targets *all, const struct caller *caller, struct request *request);

#endif
