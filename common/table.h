/* table.h - rows of fixed size, numbered in the order they were added and found by their key.
 * A row is its key followed by its value. Keys are compared as bytes, so a key type must have no
 * padding; both sizes are multiples of 8. Adding a row may move all of them. */
#ifndef COMMON_TABLE_H
#define COMMON_TABLE_H

#include <stddef.h>
#include <stdint.h>

#define TABLE_NONE UINT32_MAX

struct table {
    char *rows;
    uint32_t count;
    uint32_t key_size, row_size;
    size_t capacity;
    uint32_t *buckets; /* built by the first search, so appending is cheap */
    uint32_t bucket_count, indexed;
};

void table_init(struct table *t, size_t key_size, size_t value_size);
/* Leaves t empty and ready for more rows of the same shape. */
void table_free(struct table *t);

/* Makes room for this many rows in all, which saves moving and indexing them again on the way. */
void table_reserve(struct table *t, size_t count);

/* The number of the row with this key, or TABLE_NONE. */
uint32_t table_find(struct table *t, const void *key);
/* The same, but adds the row, with a value of zeroes, if it is missing. */
uint32_t table_intern(struct table *t, const void *key);
/* Adds a row whose key the caller knows to be new. */
uint32_t table_append(struct table *t, const void *key);

static inline void *table_key(const struct table *t, uint32_t row)
{
    return t->rows + (size_t)row * t->row_size;
}

static inline void *table_value(const struct table *t, uint32_t row)
{
    return (char *)table_key(t, row) + t->key_size;
}

/* The value for this key, added if it is missing. */
static inline void *table_at(struct table *t, const void *key)
{
    return table_value(t, table_intern(t, key));
}

#endif
