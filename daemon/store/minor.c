#include "daemon/store/minor.h"

#include <string.h>

#include "common/varint.h"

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
        varint_append(out, cost->calls);
        varint_append(out, cost->self);
        varint_append(out, (uint64_t)cost->inclusive - cost->self);
    }
}

bool minor_find(const void *packed, size_t size, uint64_t key, struct store_cost *cost)
{
    for (const uint8_t *at = packed, *end = size ? at + size : at; end - at > KEY_BYTES;) {
        bool found = memcmp(at, &key, KEY_BYTES) == 0;
        uint64_t calls, self, callees;
        at += KEY_BYTES;
        if (!varint_take(&at, end, &calls) || !varint_take(&at, end, &self) ||
            !varint_take(&at, end, &callees))
            return false;
        if (found) {
            *cost = (struct store_cost){ NULL, (int64_t)calls, (int64_t)self,
                                         (int64_t)(self + callees) };
            return true;
        }
    }
    return false;
}
