#include "daemon/store/names.h"

#include <stdint.h>
#include <string.h>
#include <zlib.h>

#define BYTES_PER_NAME 2
#define PROBES 8

static uint64_t hash_of(const char *name)
{
    return crc32_z(0, (const Bytef *)name, strlen(name));
}

/* Steps a linear congruential generator, whose high bits are the good ones. */
static size_t next_bit(uint64_t *state, size_t size)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (*state >> 32) % (size * 8);
}

void names_init(struct buffer *filter, size_t count)
{
    size_t size = (count + 4) * BYTES_PER_NAME;
    memset(buffer_reserve(filter, size), 0, size);
    buffer_commit(filter, size);
}

void names_add(struct buffer *filter, const char *name)
{
    uint64_t state = hash_of(name);
    for (int i = 0; i < PROBES; i++) {
        size_t bit = next_bit(&state, filter->size);
        ((uint8_t *)filter->data)[bit / 8] |= 1u << bit % 8;
    }
}

bool names_may_hold(const void *filter, size_t size, const char *name)
{
    uint64_t state = hash_of(name);
    for (int i = 0; i < PROBES && size; i++) {
        size_t bit = next_bit(&state, size);
        if (!(((const uint8_t *)filter)[bit / 8] >> bit % 8 & 1))
            return false;
    }
    return true;
}
