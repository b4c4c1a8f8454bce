#include "common/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "common/memory.h"

char *buffer_reserve(struct buffer *b, size_t size)
{
    b->data = vector_grow(b->data, &b->capacity, b->size + size + 1, 1);
    return b->data + b->size;
}

void buffer_commit(struct buffer *b, size_t size)
{
    b->size += size;
    b->data[b->size] = '\0';
}

void buffer_append(struct buffer *b, const void *bytes, size_t size)
{
    char *end = buffer_reserve(b, size);
    if (size)
        memcpy(end, bytes, size);
    buffer_commit(b, size);
}

void buffer_printf(struct buffer *b, const char *format, ...)
{
    for (size_t room = 128;;) {
        va_list args;
        va_start(args, format);
        int length = vsnprintf(buffer_reserve(b, room), room + 1, format, args);
        va_end(args);
        if (length < 0 || (size_t)length <= room) {
            buffer_commit(b, length < 0 ? 0 : length);
            return;
        }
        room = length;
    }
}

void buffer_free(struct buffer *b)
{
    free(b->data);
    *b = (struct buffer){ 0 };
}
