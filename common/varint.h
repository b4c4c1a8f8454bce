/* varint.h - unsigned integers in groups of seven bits, the lowest first (LEB128). */
#ifndef COMMON_VARINT_H
#define COMMON_VARINT_H

#include <stdbool.h>
#include <stdint.h>

#include "common/buffer.h"

static inline void varint_append(struct buffer *out, uint64_t value)
{
    uint8_t *start = (uint8_t *)buffer_reserve(out, 10), *at = start;
    for (; value >= 0x80; value >>= 7)
        *at++ = value | 0x80;
    *at++ = value;
    buffer_commit(out, at - start);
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
