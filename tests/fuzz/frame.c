/* The daemon's protocol: frames and their JSON, arriving in pieces of a size that the input picks.
 */
#include "schema/protocol/frame.h"

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct frame_decoder decoder = { .max_message = FRAME_MAX_REQUEST };
    struct error err;
    for (size_t at = 0, piece = 1 + size % 61; at < size;) {
        cJSON *message;
        struct buffer body = { 0 }, again = { 0 };
        ssize_t used = frame_decode(&decoder, (const char *)data + at,
                                    piece < size - at ? piece : size - at, &message, &body, &err);
        if (used < 0)
            break;
        at += used;
        if (message) {
            message_check(message, &err);
            frame_encode(&again, message, &body);
        }
        buffer_free(&body);
        buffer_free(&again);
    }
    frame_decoder_free(&decoder);
    return 0;
}
