/* client.h - calls that wait for their answer, for commands. One thread at a time may use a client.
 * docs/internals/protocol.md lists the methods. */
#ifndef SCHEMA_PROTOCOL_CLIENT_H
#define SCHEMA_PROTOCOL_CLIENT_H

#include "common/buffer.h"
#include "common/json.h"
#include "schema/protocol/launch.h"

struct client;

/* Connects to this machine's daemon. The caller owns *out. */
int client_open(enum launch_policy policy, struct client **out, struct error *err);
/* Connects to where profiles are read from: the hub at this URL, else the one in LIVEGRIND_HUB,
 * else this machine's daemon, which is started if need be. hub may be NULL. */
int client_open_store(const char *hub, struct client **out, struct error *err);
/* Speaks over a connected socket, which it takes. */
struct client *client_adopt(int fd);
/* Accepts NULL. */
void client_close(struct client *c);

/* Takes params, which may be NULL. On success the caller owns *result; result may be NULL. The
 * peer's own failure comes back with its code and message; a lost connection is ECONNRESET. */
int client_call(struct client *c, const char *method, cJSON *params, cJSON **result,
                struct error *err);
/* The same with bodies, either of which may be NULL. The caller owns *received. */
int client_exchange(struct client *c, const char *method, cJSON *params, const struct buffer *sent,
                    cJSON **result, struct buffer *received, struct error *err);
/* Makes calls fail with ETIMEDOUT after so long a silence. By default they wait for ever. */
void client_set_timeout(struct client *c, unsigned timeout_ms);
/* Waits until the peer has closed the connection. */
void client_wait_closed(struct client *c);

/* A client whose calls are answered by a function in this process. No argument of it is NULL but
 * params, which it borrows. */
typedef int client_handler(void *context, const char *method, const cJSON *params,
                           const struct buffer *sent, cJSON **result, struct buffer *received,
                           struct error *err);
struct client *client_direct(client_handler *handler, void *context);

#endif
