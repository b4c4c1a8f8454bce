/* connection.h - JSON-RPC both ways over a Unix socket, on a libuv loop and only on its thread.
 * The program must ignore SIGPIPE. */
#ifndef SCHEMA_PROTOCOL_CONNECTION_H
#define SCHEMA_PROTOCOL_CONNECTION_H

#include <uv.h>

#include "common/buffer.h"
#include "common/json.h"

struct connection;

/* What the peer asked. Each must be ended exactly once, now or later, by request_reply() or
 * request_fail(): also a notification, and also after its connection has closed. */
struct request {
    const char *method;
    const cJSON *params; /* may be NULL */
    struct buffer body;
    /* Private. */
    struct connection *connection;
    cJSON *message;
    size_t size;
};

struct connection_handlers {
    void (*on_request)(void *context, struct request *request);
    /* Comes once, from the loop, however the connection ended, after every open call has failed.
     * The connection must not be used afterwards. May be NULL. */
    void (*on_close)(void *context);
    /* Drop a peer whose messages are oversized or slow, or who does not read the answers. */
    bool guarded;
};

/* Takes fd, a connected socket such as launch_connect() gives. handlers must outlive it. */
struct connection *connection_open(uv_loop_t *loop, int fd,
                                   const struct connection_handlers *handlers, void *context);
/* Counts the bytes of the peer's unanswered requests in *held, which connections may share and
 * which must outlive their requests. A peer that takes it past twice the largest body is dropped.
 */
void connection_account(struct connection *c, size_t *held);
/* Sends what is queued, for a second at most, and closes. May be called more than once. */
void connection_close(struct connection *c);

/* The outcome of a call. err is NULL on success, and ECONNRESET if the connection ended first.
 * Everything is borrowed. */
typedef void connection_callback(void *context, const struct error *err, const cJSON *result,
                                 const struct buffer *body);

/* Takes params and copies body; either may be NULL. With a NULL callback this is a notification.
 * Otherwise the callback comes exactly once, and never from within this function. */
void connection_call(struct connection *c, const char *method, cJSON *params,
                     const struct buffer *body, connection_callback *callback, void *context);

/* Takes result and copies body; either may be NULL. Frees request. */
void request_reply(struct request *request, cJSON *result, const struct buffer *body);
void request_fail(struct request *request, const struct error *err);
/* Whether the connection that it came on has closed, so that nobody awaits the answer. */
bool request_abandoned(const struct request *request);

#endif
