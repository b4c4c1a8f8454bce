/* buffer.h - a growing run of bytes, always followed by a NUL so that it can serve as text. */
#ifndef COMMON_BUFFER_H
#define COMMON_BUFFER_H

#include <stddef.h>

/* All zeroes is the empty buffer, whose data is NULL. */
struct buffer {
    char *data;
    size_t size, capacity;
};

/* Returns room for `size` more bytes at the end. buffer_commit() keeps those that were filled. */
char *buffer_reserve(struct buffer *b, size_t size);
void buffer_commit(struct buffer *b, size_t size);
void buffer_append(struct buffer *b, const void *bytes, size_t size);
__attribute__((format(printf, 2, 3))) void buffer_printf(struct buffer *b, const char *format, ...);
void buffer_free(struct buffer *b);

#endif
