#include "common/table.h"

#include <assert.h>
#include <stdbool.h>
#include <string.h>

#include "common/memory.h"

enum { LOOK_AHEAD = 12 };

void table_init(struct table *t, size_t key_size, size_t value_size)
{
    assert(key_size % 8 == 0 && value_size % 8 == 0);
    *t = (struct table){ .key_size = key_size, .row_size = key_size + value_size };
}

void table_free(struct table *t)
{
    free(t->rows);
    free(t->buckets);
    table_init(t, t->key_size, t->row_size - t->key_size);
}

/* Keys are a few words long, which plain loops handle sooner than a call to the C library. */
static uint64_t word_at(const void *key, size_t offset)
{
    uint64_t word;
    memcpy(&word, (const char *)key + offset, sizeof word);
    return word;
}

static uint32_t hash_key(const struct table *t, const void *key)
{
    uint64_t hash = 0;
    for (size_t at = 0; at < t->key_size; at += 8) {
        hash = (hash ^ word_at(key, at)) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    return hash * 0x9e3779b97f4a7c15 >> 32;
}

static bool has_key(const struct table *t, uint32_t row, const void *key)
{
    for (size_t at = 0; at < t->key_size; at += 8)
        if (word_at(table_key(t, row), at) != word_at(key, at))
            return false;
    return true;
}

/* Enters the rows that are not yet in the index, which stays at most half full. */
static void update_index(struct table *t)
{
    if (t->count >= t->bucket_count / 2) {
        for (t->bucket_count = 16;
             t->count >= t->bucket_count / 2 || t->capacity > t->bucket_count / 2;)
            t->bucket_count *= 2;
        free(t->buckets);
        t->buckets = xrealloc(NULL, t->bucket_count, sizeof *t->buckets);
        /* A fresh page that is read before it is written would fault twice. */
        explicit_bzero(t->buckets, t->bucket_count * sizeof *t->buckets);
        t->indexed = 0;
    }
    uint32_t mask = t->bucket_count - 1;
    while (t->indexed < t->count) {
        if (t->count - t->indexed > LOOK_AHEAD)
            __builtin_prefetch(
                &t->buckets[hash_key(t, table_key(t, t->indexed + LOOK_AHEAD)) & mask]);
        uint32_t hash = hash_key(t, table_key(t, t->indexed)), at = hash & mask;
        while (t->buckets[at])
            at = (at + 1) & mask;
        t->buckets[at] = (hash & ~mask) | ++t->indexed;
    }
}

static uint32_t row_in(const struct table *t, uint32_t bucket)
{
    return (bucket & (t->bucket_count - 1)) - 1;
}

/* The bucket that holds key, or the empty one where it belongs. A bucket's spare high bits repeat
 * those of the hash, so the rows of other keys are seldom fetched. */
static inline uint32_t *find_bucket(struct table *t, const void *key, uint32_t hash)
{
    if (t->indexed < t->count || t->count >= t->bucket_count / 2)
        update_index(t);
    uint32_t mask = t->bucket_count - 1, at = hash & mask;
    for (uint32_t bucket; (bucket = t->buckets[at]); at = (at + 1) & mask)
        if ((bucket ^ hash) <= mask && has_key(t, row_in(t, bucket), key))
            break;
    return &t->buckets[at];
}

uint32_t table_find(struct table *t, const void *key)
{
    uint32_t bucket = *find_bucket(t, key, hash_key(t, key));
    return row_in(t, bucket);
}

uint32_t table_intern(struct table *t, const void *key)
{
    uint32_t hash = hash_key(t, key), *bucket = find_bucket(t, key, hash);
    if (!*bucket) {
        t->indexed = table_append(t, key) + 1;
        *bucket = (hash & ~(t->bucket_count - 1)) | t->indexed;
    }
    return row_in(t, *bucket);
}

void table_reserve(struct table *t, size_t count)
{
    if (count > t->capacity)
        t->rows = vector_grow(t->rows, &t->capacity, count, t->row_size);
}

uint32_t table_append(struct table *t, const void *key)
{
    table_reserve(t, t->count + (size_t)1);
    uint64_t *row = table_key(t, t->count);
    for (size_t at = 0, key_size = t->key_size, size = t->row_size; at < size; at += 8)
        *row++ = at < key_size ? word_at(key, at) : 0;
    return t->count++;
}
