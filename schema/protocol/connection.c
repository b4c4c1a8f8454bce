/* A connection lives until both its handles have closed and all its requests have been ended. */
#include "schema/protocol/connection.h"

#include <errno.h>
#include <string.h>

#include "common/memory.h"
#include "schema/protocol/frame.h"

#define LINGER_MS 1000
/* A guarded peer has this long for a message, and a second more for each megabyte of body. */
#define MESSAGE_TIMEOUT_MS 5000
#define MAX_OPEN_REQUESTS 256
#define MAX_HELD_BYTES (2 * (size_t)FRAME_MAX_BODY)
#define MAX_UNREAD_BYTES (64u << 20)

struct call {
    int64_t id;
    connection_callback *callback;
    void *context;
};

struct connection {
    uv_pipe_t pipe;
    uv_timer_t timer; /* for the message that is arriving, or for lingering */
    uv_shutdown_t shutdown;
    const struct connection_handlers *handlers;
    void *context;
    struct frame_decoder decoder;
    uint64_t message_start_ms;
    size_t message_size; /* so far */
    size_t *held, own_held;
    VECTOR(struct call) calls;
    int64_t last_id;
    unsigned references;
    bool closing;
};

struct pending_write {
    uv_write_t request;
    struct buffer bytes;
};

static void release(struct connection *c)
{
    if (--c->references)
        return;
    vector_free(&c->calls);
    free(c);
}

static void on_timer_closed(uv_handle_t *handle)
{
    struct connection *c = handle->data;
    struct error err;
    error_format(&err, ECONNRESET, "the connection closed before the answer came");
    frame_decoder_free(&c->decoder);
    *c->held -= c->message_size;
    for (size_t i = 0; i < c->calls.count; i++)
        c->calls.items[i].callback(c->calls.items[i].context, &err, NULL, NULL);
    if (c->handlers->on_close)
        c->handlers->on_close(c->context);
    release(c);
}

static void on_pipe_closed(uv_handle_t *handle)
{
    struct connection *c = handle->data;
    uv_close((uv_handle_t *)&c->timer, on_timer_closed);
}

static void close_now(struct connection *c)
{
    c->closing = true;
    if (!uv_is_closing((uv_handle_t *)&c->pipe))
        uv_close((uv_handle_t *)&c->pipe, on_pipe_closed);
}

static void on_shutdown(uv_shutdown_t *request, int status)
{
    (void)status;
    close_now(request->handle->data);
}

static void on_lingered(uv_timer_t *timer)
{
    close_now(timer->data);
}

void connection_close(struct connection *c)
{
    if (c->closing)
        return;
    c->closing = true;
    uv_read_stop((uv_stream_t *)&c->pipe);
    uv_update_time(c->pipe.loop);
    uv_timer_start(&c->timer, on_lingered, LINGER_MS, 0);
    if (uv_shutdown(&c->shutdown, (uv_stream_t *)&c->pipe, on_shutdown) < 0)
        close_now(c);
}

/* A failed write needs no handling: reading finds the end, after what the peer had still sent. */
static void on_written(uv_write_t *request, int status)
{
    (void)status;
    struct pending_write *write = request->data;
    buffer_free(&write->bytes);
    free(write);
}

static void send_message(struct connection *c, cJSON *message, const struct buffer *body)
{
    if (c->closing) {
        cJSON_Delete(message);
        return;
    }
    struct pending_write *write = xcalloc(1, sizeof *write);
    write->request.data = write;
    frame_encode(&write->bytes, message, body);
    uv_buf_t bytes = { write->bytes.data, write->bytes.size };
    int rc = uv_write(&write->request, (uv_stream_t *)&c->pipe, &bytes, 1, on_written);
    if (rc < 0)
        on_written(&write->request, rc);
}

static void refuse(struct connection *c, const struct error *err)
{
    send_message(c, message_error(0, err), NULL);
    connection_close(c);
}

static void receive_response(struct connection *c, const cJSON *message, const struct buffer *body)
{
    int64_t id = json_get_int(message, "id", 0);
    for (size_t i = 0; i < c->calls.count; i++) {
        struct call call = c->calls.items[i];
        if (call.id != id)
            continue;
        memmove(&c->calls.items[i], &c->calls.items[i + 1], (--c->calls.count - i) * sizeof call);
        struct error err;
        bool failed = message_check(message, &err) < 0;
        call.callback(call.context, failed ? &err : NULL, json_get(message, "result"), body);
        return;
    }
}

static int check_message(struct connection *c, const cJSON *message, struct error *err)
{
    if (!json_get_string(message, "method", NULL)) {
        if (json_get(message, "result") || json_get(message, "error"))
            return 0;
        return error_set(err, EPROTO, "a message needs a method, a result or an error");
    }
    if (c->handlers->guarded &&
        (c->references > MAX_OPEN_REQUESTS || c->pipe.write_queue_size > MAX_UNREAD_BYTES))
        return error_set(err, EAGAIN, "too many requests at once; wait for the answers");
    return 0;
}

/* Takes message and body. */
static void receive(struct connection *c, cJSON *message, struct buffer body)
{
    struct error err;
    const char *method = json_get_string(message, "method", NULL);
    size_t size = c->message_size;
    c->message_size = 0;
    if (check_message(c, message, &err) < 0) {
        refuse(c, &err);
    } else if (!method) {
        receive_response(c, message, &body);
    } else {
        struct request *request = xcalloc(1, sizeof *request);
        *request = (struct request){ method, json_get(message, "params"), body, c, message, size };
        c->references++;
        c->handlers->on_request(c->context, request);
        return;
    }
    *c->held -= size;
    cJSON_Delete(message);
    buffer_free(&body);
}

static void on_too_slow(uv_timer_t *timer)
{
    struct error err;
    error_format(&err, ETIMEDOUT, "the message took too long to arrive");
    refuse(timer->data, &err);
}

static void watch_progress(struct connection *c)
{
    if (frame_decoder_idle(&c->decoder)) {
        uv_timer_stop(&c->timer);
        return;
    }
    uint64_t allowed_ms = MESSAGE_TIMEOUT_MS + (c->decoder.body.size >> 10);
    uint64_t spent_ms = uv_now(c->pipe.loop) - c->message_start_ms;
    uv_timer_start(&c->timer, on_too_slow, allowed_ms > spent_ms ? allowed_ms - spent_ms : 0, 0);
}

/* Not thread-local, which every thread would have to clear as it starts. */
static void on_allocate(uv_handle_t *handle, size_t suggested, uv_buf_t *bytes)
{
    (void)handle;
    *bytes = uv_buf_init(xrealloc(NULL, suggested, 1), suggested);
}

static void on_read(uv_stream_t *stream, ssize_t size, const uv_buf_t *bytes)
{
    struct connection *c = stream->data;
    if (size < 0)
        close_now(c);
    for (ssize_t at = 0, used; at < size && !c->closing; at += used) {
        cJSON *message;
        struct buffer body;
        struct error err;
        if (frame_decoder_idle(&c->decoder))
            c->message_start_ms = uv_now(stream->loop);
        used = frame_decode(&c->decoder, bytes->base + at, size - at, &message, &body, &err);
        if (used > 0) {
            c->message_size += used;
            *c->held += used;
        }
        if (used > 0 && !message && *c->held > MAX_HELD_BYTES)
            used = error_set(&err, EAGAIN, "too much is being sent at once; try again");
        if (used < 0)
            refuse(c, &err);
        else if (message)
            receive(c, message, body);
    }
    free(bytes->base);
    if (c->handlers->guarded && !c->closing)
        watch_progress(c);
}

struct connection *connection_open(uv_loop_t *loop, int fd,
                                   const struct connection_handlers *handlers, void *context)
{
    struct connection *c = xcalloc(1, sizeof *c);
    c->handlers = handlers;
    c->context = context;
    c->references = 1;
    c->held = &c->own_held;
    c->decoder.max_message = handlers->guarded ? FRAME_MAX_REQUEST : FRAME_MAX_MESSAGE;
    uv_pipe_init(loop, &c->pipe, 0);
    uv_timer_init(loop, &c->timer);
    c->pipe.data = c->timer.data = c;
    if (uv_pipe_open(&c->pipe, fd) < 0 ||
        uv_read_start((uv_stream_t *)&c->pipe, on_allocate, on_read) < 0)
        close_now(c);
    return c;
}

void connection_account(struct connection *c, size_t *held)
{
    c->held = held;
}

void connection_call(struct connection *c, const char *method, cJSON *params,
                     const struct buffer *body, connection_callback *callback, void *context)
{
    int64_t id = callback ? ++c->last_id : 0;
    if (callback)
        vector_push(&c->calls, (struct call){ id, callback, context });
    send_message(c, message_request(id, method, params), body);
}

/* The id goes back as it came, because JSON-RPC lets it be a string. */
static void request_end(struct request *request, cJSON *response, const struct buffer *body)
{
    cJSON *id = cJSON_DetachItemFromObjectCaseSensitive(request->message, "id");
    if (id) {
        json_set(response, "id", id);
        send_message(request->connection, response, body);
    } else {
        cJSON_Delete(response);
    }
    *request->connection->held -= request->size;
    release(request->connection);
    cJSON_Delete(request->message);
    buffer_free(&request->body);
    free(request);
}

void request_reply(struct request *request, cJSON *result, const struct buffer *body)
{
    request_end(request, message_result(0, result), body);
}

void request_fail(struct request *request, const struct error *err)
{
    request_end(request, message_error(0, err), NULL);
}

bool request_abandoned(const struct request *request)
{
    return request->connection->closing;
}
