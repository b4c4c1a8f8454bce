/* varint.h - unsigned integers in groups of seven bits, the lowest first (LEB128). */
#ifndef COMMON_VARINT_H
#define COMMON_VARINT_H

#include <stdbool.h>
#include <stdint.h>

#include "common/buffer.h"

static inline void varint_append(struct buffer *out, uint64_t value)
{
    enum { MOST_BYTES = 10 };
    if (out->size + MOST_BYTES >= out->capacity)
        buffer_reserve(out, MOST_BYTES);
    char *start = out->data, *at = start + out->size;
    for (; value >= 0x80; value >>= 7)
        *at++ = (char)(value | 0x80);
    *at++ = (char)value;
    *at = '\0';
    out->size = at - start;
}

/* Moves *at past the number. Returns false if it is cut short by `end`, or too long. */
static inline bool varint_take(const uint8_t **at, const uint8_t *end, uint64_t *value)
{
    *value = 0;
    for (int shift = 0; *at < end && shift < 64; shift += 7) {
        uint8_t byte = *(*at)++;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

#endif
