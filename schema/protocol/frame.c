#include "schema/protocol/frame.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/memory.h"

#define JSON_RPC_NO_METHOD (-32601)

static void append_frame(struct buffer *out, char kind, const char *bytes, size_t size)
{
    unsigned char header[FRAME_HEADER_SIZE];
    frame_header(header, kind, size);
    buffer_append(out, header, sizeof header);
    buffer_append(out, bytes, size);
}

void frame_encode(struct buffer *out, cJSON *message, const struct buffer *body)
{
    size_t body_size = body ? body->size : 0;
    if (body_size)
        json_add_int(message, "body", (int64_t)body_size);
    char *text = cJSON_PrintUnformatted(message);
    append_frame(out, 'J', text, strlen(text));
    for (size_t at = 0; at < body_size; at += FRAME_MAX_CHUNK)
        append_frame(out, 'B', body->data + at, MIN(body_size - at, FRAME_MAX_CHUNK));
    free(text);
    cJSON_Delete(message);
}

static int begin_frame(struct frame_decoder *d, struct error *err)
{
    const unsigned char *header = d->header;
    if (header[0] != 'L' || header[1] != 'G')
        return error_set(err, EPROTO, "the peer does not speak livegrind's protocol");
    if (header[2] != PROTOCOL_VERSION)
        return error_set(err, EPROTONOSUPPORT,
                         "protocol version %d met version %d; restart livegrindd, so that it is "
                         "of the same release as livegrind",
                         header[2], PROTOCOL_VERSION);
    if (header[3] != (d->message ? 'B' : 'J'))
        return error_set(err, EPROTO, "a frame of kind %d is out of place", header[3]);
    d->frame_left = 0;
    for (int i = 4; i < FRAME_HEADER_SIZE; i++)
        d->frame_left = d->frame_left << 8 | header[i];
    size_t limit = d->message ? MIN(FRAME_MAX_CHUNK, d->body_size - d->body.size) : d->max_message;
    if (d->frame_left == 0 || d->frame_left > limit)
        return error_set(err, EMSGSIZE, "a frame of %zu bytes is outside the limits of 1 and %zu",
                         d->frame_left, limit);
    return 0;
}

static int end_message_frame(struct frame_decoder *d, struct error *err)
{
    int rc = json_parse(d->text.data, d->text.size, &d->message, err);
    buffer_free(&d->text);
    if (rc < 0)
        return rc;
    if (!cJSON_IsObject(d->message))
        return error_set(err, EPROTO, "a message must be a JSON object");
    int64_t size = json_get(d->message, "body") ? json_get_int(d->message, "body", -1) : 0;
    if (size < 0 || size > FRAME_MAX_BODY)
        return error_set(err, EMSGSIZE, "a body must be at most %u MB", FRAME_MAX_BODY >> 20);
    d->body_size = size;
    return 0;
}

ssize_t frame_decode(struct frame_decoder *d, const char *bytes, size_t size, cJSON **message,
                     struct buffer *body, struct error *err)
{
    size_t used = 0;
    *message = NULL;
    while (used < size) {
        int rc = 0;
        if (d->header_size < FRAME_HEADER_SIZE) {
            d->header[d->header_size++] = bytes[used++];
            if (d->header_size == FRAME_HEADER_SIZE && (rc = begin_frame(d, err)) < 0)
                return rc;
            continue;
        }
        size_t taken = MIN(size - used, d->frame_left);
        buffer_append(d->message ? &d->body : &d->text, bytes + used, taken);
        used += taken;
        d->frame_left -= taken;
        if (d->frame_left)
            break;
        d->header_size = 0;
        if (!d->message && (rc = end_message_frame(d, err)) < 0)
            return rc;
        if (d->body.size == d->body_size) {
            *message = d->message;
            *body = d->body;
            *d = (struct frame_decoder){ .max_message = d->max_message };
            break;
        }
    }
    return (ssize_t)used;
}

bool frame_decoder_idle(const struct frame_decoder *d)
{
    return d->header_size == 0 && !d->message;
}

void frame_decoder_free(struct frame_decoder *d)
{
    buffer_free(&d->text);
    buffer_free(&d->body);
    cJSON_Delete(d->message);
    *d = (struct frame_decoder){ .max_message = d->max_message };
}

static cJSON *message_new(int64_t id)
{
    cJSON *message = cJSON_CreateObject();
    json_add_string(message, "jsonrpc", "2.0");
    if (id)
        json_add_int(message, "id", id);
    return message;
}

cJSON *message_request(int64_t id, const char *method, cJSON *params)
{
    cJSON *message = message_new(id);
    json_add_string(message, "method", method);
    if (params)
        cJSON_AddItemToObject(message, "params", params);
    return message;
}

cJSON *message_result(int64_t id, cJSON *result)
{
    cJSON *message = message_new(id);
    cJSON_AddItemToObject(message, "result", result ? result : cJSON_CreateObject());
    return message;
}

cJSON *message_error(int64_t id, const struct error *err)
{
    cJSON *message = message_new(id);
    if (!id)
        cJSON_AddNullToObject(message, "id");
    cJSON *error = cJSON_AddObjectToObject(message, "error");
    json_add_int(error, "code", err->code == ENOSYS ? JSON_RPC_NO_METHOD : err->code);
    json_add_string(error, "message", err->message);
    return message;
}

int message_check(const cJSON *response, struct error *err)
{
    if (json_get(response, "result"))
        return 0;
    const cJSON *error = json_get(response, "error");
    int64_t code = json_get_int(error, "code", EPROTO);
    if (code <= 0 || code > EHWPOISON)
        code = code == JSON_RPC_NO_METHOD ? ENOSYS : EPROTO;
    return error_set(err, (int)code, "%s",
                     json_get_string(error, "message", "the answer has neither result nor error"));
}
