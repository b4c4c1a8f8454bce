/* hash.h - a quick hash of text, for tables. Not for secrets, and not stable between releases. */
#ifndef COMMON_HASH_H
#define COMMON_HASH_H

#include <stdint.h>
#include <string.h>

static inline uint64_t hash_text(const char *text, size_t length)
{
    uint64_t hash = length;
    for (size_t at = 0; at < length; at += 8) {
        uint64_t word = 0;
        memcpy(&word, text + at, length - at < 8 ? length - at : 8);
        hash = (hash ^ word) * 0xff51afd7ed558ccd;
        hash ^= hash >> 29;
    }
    return hash;
}

#endif
