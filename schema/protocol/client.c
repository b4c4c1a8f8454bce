#include "schema/protocol/client.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/memory.h"
#include "schema/protocol/frame.h"

#define MAX_REPEATS 3

struct client {
    int fd;
    bool local; /* opened by client_open(), with this policy */
    enum launch_policy policy;
    unsigned timeout_ms;
    bool unread; /* the peer closed without having read the whole request */
    pid_t relay;
    int64_t last_id;
    struct frame_decoder decoder;
    char input[65536];
    size_t input_used, input_size;
    client_handler *handler;
    void *context;
};

struct client *client_adopt(int fd)
{
    struct client *c = xcalloc(1, sizeof *c);
    c->fd = fd;
    c->decoder.max_message = FRAME_MAX_MESSAGE;
    return c;
}

struct client *client_direct(client_handler *handler, void *context)
{
    struct client *c = client_adopt(-1);
    c->handler = handler;
    c->context = context;
    return c;
}

int client_open(enum launch_policy policy, struct client **out, struct error *err)
{
    int fd = launch_connect(policy, err);
    *out = fd < 0 ? NULL : client_adopt(fd);
    if (fd < 0)
        return fd;
    (*out)->local = true;
    (*out)->policy = policy;
    return 0;
}

/* HTTP and TLS stay in the fleet's daemon, so that no command pays for loading them. */
static int open_relay(const char *url, struct client **out, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, errno, "cannot reach the hub: %m");
    char *argv[] = { LAUNCH_FLEET_DAEMON, "--relay", (char *)url, NULL };
    pid_t pid = launch_livegrindd(argv, ends[1], STDIN_FILENO, err);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return pid;
    }
    *out = client_adopt(ends[0]);
    (*out)->relay = pid;
    return 0;
}

int client_open_store(const char *hub, struct client **out, struct error *err)
{
    *out = NULL;
    if (!hub)
        hub = getenv("LIVEGRIND_HUB");
    return hub && *hub ? open_relay(hub, out, err) : client_open(LAUNCH_IF_NEEDED, out, err);
}

void client_close(struct client *c)
{
    if (!c)
        return;
    if (c->fd >= 0)
        close(c->fd);
    if (c->relay)
        TEMP_FAILURE_RETRY(waitpid(c->relay, NULL, 0));
    frame_decoder_free(&c->decoder);
    free(c);
}

void client_set_timeout(struct client *c, unsigned timeout_ms)
{
    c->timeout_ms = timeout_ms;
    struct timeval timeout = { timeout_ms / 1000, timeout_ms % 1000 * 1000L };
    setsockopt(c->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(c->fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
}

void client_wait_closed(struct client *c)
{
    while (TEMP_FAILURE_RETRY(read(c->fd, c->input, sizeof c->input)) > 0)
        continue;
}

/* A failure shows when the answer is read, and a peer that refused us has said why by then. */
static void send_request(struct client *c, struct buffer bytes)
{
    ssize_t sent = 0;
    for (size_t at = 0; at < bytes.size && sent >= 0; at += sent)
        sent = TEMP_FAILURE_RETRY(send(c->fd, bytes.data + at, bytes.size - at, MSG_NOSIGNAL));
    c->unread = sent < 0;
}

static int receive_message(struct client *c, cJSON **message, struct buffer *body,
                           struct error *err)
{
    for (*message = NULL; !*message;) {
        if (c->input_used == c->input_size) {
            ssize_t got = TEMP_FAILURE_RETRY(read(c->fd, c->input, sizeof c->input));
            if (got < 0 && errno == EAGAIN)
                return error_set(err, ETIMEDOUT, "the daemon does not answer; restart it");
            c->unread |= got < 0 && errno == ECONNRESET;
            if (got <= 0)
                return error_set(err, ECONNRESET, "the daemon left before it answered; try again");
            c->input_used = 0;
            c->input_size = got;
        }
        ssize_t used = frame_decode(&c->decoder, c->input + c->input_used,
                                    c->input_size - c->input_used, message, body, err);
        if (used < 0)
            return (int)used;
        c->input_used += used;
    }
    return 0;
}

/* Passes over notifications, and late answers to calls that timed out. An error without an id is
 * about the connection as a whole. */
static int receive_result(struct client *c, cJSON **result, struct buffer *body, struct error *err)
{
    for (;;) {
        cJSON *message;
        int rc = receive_message(c, &message, body, err);
        if (rc < 0)
            return rc;
        bool ours =
            !json_get(message, "method") && json_get_int(message, "id", c->last_id) == c->last_id;
        if (ours && (rc = message_check(message, err)) == 0)
            *result = cJSON_DetachItemFromObjectCaseSensitive(message, "result");
        cJSON_Delete(message);
        if (ours)
            return rc;
        buffer_free(body);
    }
}

static int reconnect(struct client *c, struct error *err)
{
    int fd = launch_connect(c->policy, err);
    if (fd < 0)
        return fd;
    close(c->fd);
    c->fd = fd;
    c->input_used = c->input_size = 0;
    frame_decoder_free(&c->decoder);
    client_set_timeout(c, c->timeout_ms);
    return 0;
}

/* A daemon that is dying still seems to accept connections. The kernel tells whether it had read
 * the request; if not, it cannot have acted on it, and the request goes to the next daemon. */
static int exchange(struct client *c, cJSON *message, const struct buffer *sent, cJSON **result,
                    struct buffer *body, struct error *err)
{
    struct buffer bytes = { 0 };
    frame_encode(&bytes, message, sent);
    int rc, repeats = 0;
    do {
        send_request(c, bytes);
        rc = receive_result(c, result, body, err);
    } while (rc == -ECONNRESET && c->unread && c->local && repeats++ < MAX_REPEATS &&
             (rc = reconnect(c, err)) == 0);
    buffer_free(&bytes);
    return rc;
}

int client_exchange(struct client *c, const char *method, cJSON *params, const struct buffer *sent,
                    cJSON **result, struct buffer *received, struct error *err)
{
    cJSON *value = NULL;
    struct buffer body = { 0 };
    int rc;
    if (c->handler) {
        rc = c->handler(c->context, method, params, sent ? sent : &(struct buffer){ 0 }, &value,
                        &body, err);
        cJSON_Delete(params);
    } else {
        rc = exchange(c, message_request(++c->last_id, method, params), sent, &value, &body, err);
    }
    if (rc == 0 && result)
        *result = value;
    else
        cJSON_Delete(value);
    if (rc == 0 && received)
        *received = body;
    else
        buffer_free(&body);
    return rc;
}

int client_call(struct client *c, const char *method, cJSON *params, cJSON **result,
                struct error *err)
{
    return client_exchange(c, method, params, NULL, result, NULL, err);
}
