#include "daemon/store/names.h"

#include <string.h>
#include <zlib.h>

#define BYTES_PER_NAME 2

void names_probes(const char *name, uint32_t probes[NAMES_PROBES])
{
    uint64_t state = crc32_z(0, (const Bytef *)name, strlen(name));
    for (int i = 0; i < NAMES_PROBES; i++) {
        /* A linear congruential generator, whose high bits are the good ones. */
        state = state * 6364136223846793005u + 1442695040888963407u;
        probes[i] = state >> 32;
    }
}

void names_init(struct buffer *filter, size_t count)
{
    size_t size = (count + 4) * BYTES_PER_NAME;
    memset(buffer_reserve(filter, size), 0, size);
    buffer_commit(filter, size);
}

void names_add(struct buffer *filter, const char *name)
{
    uint32_t probes[NAMES_PROBES];
    names_probes(name, probes);
    for (int i = 0; i < NAMES_PROBES; i++)
        ((uint8_t *)filter->data)[probes[i] / 8 % filter->size] |= 1u << probes[i] % 8;
}

bool names_may_hold(const void *filter, size_t size, const char *name)
{
    uint32_t probes[NAMES_PROBES];
    names_probes(name, probes);
    for (int i = 0; i < NAMES_PROBES && size; i++)
        if (!(((const uint8_t *)filter)[probes[i] / 8 % size] >> probes[i] % 8 & 1))
            return false;
    return true;
}
