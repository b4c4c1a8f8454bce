#include "daemon/store/minor.h"

#include <string.h>

#define KEY_BYTES 5

/* FNV-1a, folded. */
uint64_t minor_key(const char *name)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * 0x100000001b3;
    return (hash ^ hash >> 8 * KEY_BYTES) & ((UINT64_C(1) << 8 * KEY_BYTES) - 1);
}

void minor_pack(const struct store_entry *entry, struct buffer *out)
{
    for (size_t i = entry->listed; i < entry->costs.count; i++) {
        const struct store_cost *cost = &entry->costs.items[i];
        buffer_append(out, &(uint64_t){ minor_key(cost->name) }, KEY_BYTES);
        minor_append_counts(out, cost);
    }
}

bool minor_take(struct buffer *packed, uint64_t *key, struct store_cost *cost)
{
    if (packed->size <= KEY_BYTES)
        return false;
    const uint8_t *start = (uint8_t *)packed->data, *at = start + KEY_BYTES;
    *key = 0;
    memcpy(key, start, KEY_BYTES);
    if (!minor_take_counts(&at, start + packed->size, cost))
        return false;
    packed->data += at - start;
    packed->size -= at - start;
    return true;
}
