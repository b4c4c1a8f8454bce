/* hash.h - a quick hash, for tables and to notice damage. Not for secrets, and not stable between
 * releases. */
#ifndef COMMON_HASH_H
#define COMMON_HASH_H

#include <stdint.h>
#include <string.h>

static inline uint64_t hash_word(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0xff51afd7ed558ccd;
    return hash ^ hash >> 29;
}

/* Goes on from an earlier hash. Splitting the bytes at multiples of 8 does not change the result.
 */
static inline uint64_t hash_more(uint64_t hash, const void *bytes, size_t size)
{
    const unsigned char *at = bytes;
    uint64_t word;
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = hash_word(hash, word);
    }
    word = 0;
    for (size_t i = 0; i < size; i++)
        word |= (uint64_t)at[i] << 8 * i;
    return size ? hash_word(hash, word) : hash;
}

static inline uint64_t hash_text(const char *text, size_t length)
{
    return hash_more(length, text, length);
}

#endif
