#include "common/table.h"

#include <assert.h>
#include <string.h>

#include "common/memory.h"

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

static uint32_t hash_key(const struct table *t, const void *key)
{
    uint64_t hash = 0;
    for (size_t at = 0; at < t->key_size; at += 8) {
        uint64_t word;
        memcpy(&word, (const char *)key + at, 8);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    return hash * 0x9e3779b97f4a7c15 >> 32;
}

/* Enters the rows that are not yet in the index, which stays at most half full. */
static void update_index(struct table *t)
{
    if (t->count >= t->bucket_count / 2) {
        for (t->bucket_count = 16; t->count >= t->bucket_count / 2;)
            t->bucket_count *= 2;
        free(t->buckets);
        t->buckets = xcalloc(t->bucket_count, sizeof *t->buckets);
        t->indexed = 0;
    }
    uint32_t mask = t->bucket_count - 1;
    while (t->indexed < t->count) {
        uint32_t at = hash_key(t, table_key(t, t->indexed)) & mask;
        while (t->buckets[at])
            at = (at + 1) & mask;
        t->buckets[at] = ++t->indexed;
    }
}

/* The bucket that holds key, or the empty one where it belongs. */
static uint32_t *find_bucket(struct table *t, const void *key)
{
    update_index(t);
    uint32_t mask = t->bucket_count - 1, at = hash_key(t, key) & mask;
    while (t->buckets[at] && memcmp(table_key(t, t->buckets[at] - 1), key, t->key_size) != 0)
        at = (at + 1) & mask;
    return &t->buckets[at];
}

uint32_t table_find(struct table *t, const void *key)
{
    return *find_bucket(t, key) - 1;
}

uint32_t table_intern(struct table *t, const void *key)
{
    uint32_t *bucket = find_bucket(t, key);
    if (!*bucket)
        *bucket = t->indexed = table_append(t, key) + 1;
    return *bucket - 1;
}

uint32_t table_append(struct table *t, const void *key)
{
    t->rows = vector_grow(t->rows, &t->capacity, t->count + 1, t->row_size);
    memcpy(table_key(t, t->count), key, t->key_size);
    memset(table_value(t, t->count), 0, t->row_size - t->key_size);
    return t->count++;
}
