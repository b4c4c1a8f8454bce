/* frame.h - JSON-RPC messages and their bodies as bytes on a stream. See
 * docs/internals/protocol.md.
 *
 *     0     1     2         3      4                      8
 *     | 'L' | 'G' | version | kind | length, big-endian   | length bytes ...
 *
 * A frame of kind 'J' holds one message. If the message has a member "body": N, frames of kind 'B'
 * follow at once, with N bytes in all. */
#ifndef SCHEMA_PROTOCOL_FRAME_H
#define SCHEMA_PROTOCOL_FRAME_H

#include <sys/types.h>

#include "common/buffer.h"
#include "common/json.h"

#define PROTOCOL_VERSION 1
#define FRAME_HEADER_SIZE 8
#define FRAME_MAX_CHUNK (1u << 20)
#define FRAME_MAX_REQUEST (1u << 20) /* the JSON of a request to the daemon */
#define FRAME_MAX_MESSAGE (256u << 20)
#define FRAME_MAX_BODY (256u << 20)

/* For those who cannot use cJSON, such as a preloaded library. */
static inline void frame_header(unsigned char header[FRAME_HEADER_SIZE], char kind, uint32_t length)
{
    header[0] = 'L';
    header[1] = 'G';
    header[2] = PROTOCOL_VERSION;
    header[3] = kind;
    for (int i = 0; i < 4; i++)
        header[4 + i] = length >> (24 - 8 * i);
}

/* Appends a message and its body, which may be NULL. Takes message. */
void frame_encode(struct buffer *out, cJSON *message, const struct buffer *body);

/* All zeroes, with max_message set, is ready for use. Memory grows only as bytes arrive. */
struct frame_decoder {
    size_t max_message;
    unsigned char header[FRAME_HEADER_SIZE];
    size_t header_size, frame_left, body_size;
    struct buffer text, body;
    cJSON *message;
};

/* Consumes bytes up to the end of the first message, and returns how many, or -errno, after which
 * the stream is useless. If a message ended there, the caller owns *message and *body; otherwise
 * *message is NULL. */
ssize_t frame_decode(struct frame_decoder *d, const char *bytes, size_t size, cJSON **message,
                     struct buffer *body, struct error *err);
/* Whether the stream stands between two messages. */
bool frame_decoder_idle(const struct frame_decoder *d);
void frame_decoder_free(struct frame_decoder *d);

/* The three kinds of message. They take params and result, which may be NULL. Id 0 is none. */
cJSON *message_request(int64_t id, const char *method, cJSON *params);
cJSON *message_result(int64_t id, cJSON *result);
cJSON *message_error(int64_t id, const struct error *err);
/* Returns 0 for a successful response, else its error. */
int message_check(const cJSON *response, struct error *err);

#endif
