/* cursor.h - bytes that know their linked address. Reading past the end gives zeroes. */
#ifndef AGENT_READER_CURSOR_H
#define AGENT_READER_CURSOR_H

#include <libelf.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *at, *end;
    uint64_t address;
};

/* data may be NULL. */
static inline struct cursor cursor_at(const Elf_Data *data, uint64_t offset)
{
    static const uint8_t nothing[1];
    if (!data || !data->d_buf || offset >= data->d_size)
        return (struct cursor){ nothing, nothing, 0 };
    const uint8_t *bytes = data->d_buf;
    return (struct cursor){ bytes + offset, bytes + data->d_size, 0 };
}

/* A little-endian number of up to 8 bytes. */
static inline uint64_t take_bytes(struct cursor *c, size_t size)
{
    uint64_t value = 0;
    size = size < (size_t)(c->end - c->at) ? size : (size_t)(c->end - c->at);
    memcpy(&value, c->at, size);
    c->at += size;
    c->address += size;
    return value;
}

static inline uint64_t number_at(const Elf_Data *data, uint64_t offset, size_t size)
{
    struct cursor c = cursor_at(data, offset);
    return take_bytes(&c, size);
}

static inline uint64_t take_uleb(struct cursor *c)
{
    uint64_t value = 0, byte = 0x80;
    for (int shift = 0; shift < 64 && byte & 0x80; shift += 7) {
        byte = take_bytes(c, 1);
        value |= (byte & 0x7f) << shift;
    }
    return value;
}

/* NULL if it does not end. */
static inline const char *take_text(struct cursor *c)
{
    const uint8_t *start = c->at, *last = memchr(start, '\0', c->end - start);
    c->at = last ? last + 1 : c->end;
    return last ? (const char *)start : NULL;
}

#endif
