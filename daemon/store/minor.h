/* minor.h - the costs of a profile's lesser functions, which would take too much room as rows. They
 * go by a hash of their names, and in SQLite are packed into one blob, the costliest first:
 *
 *     | key: 5 bytes, lowest first | calls | self | inclusive - self | key ...
 *
 * with the counts as varints. What is stored must stay readable: neither ever changes. */
#ifndef DAEMON_STORE_MINOR_H
#define DAEMON_STORE_MINOR_H

#include "common/varint.h"
#include "daemon/store/store.h"

/* 40 bits: in a profile of 1,000 functions, a name is mistaken for another once in 10^9. */
uint64_t minor_key(const char *name);
void minor_pack(const struct store_entry *entry, struct buffer *out);
/* Takes the first function off `packed`, which is borrowed. Returns false at its end. */
bool minor_take(struct buffer *packed, uint64_t *key, struct store_cost *cost);

static inline void minor_append_counts(struct buffer *out, const struct store_cost *cost)
{
    varint_append(out, cost->calls);
    varint_append(out, cost->self);
    varint_append(out, (uint64_t)cost->inclusive - cost->self);
}

static inline bool minor_take_counts(const uint8_t **at, const uint8_t *end,
                                     struct store_cost *cost)
{
    uint64_t calls, self, callees;
    if (!varint_take(at, end, &calls) || !varint_take(at, end, &self) ||
        !varint_take(at, end, &callees))
        return false;
    *cost = (struct store_cost){ NULL, (int64_t)calls, (int64_t)self, (int64_t)(self + callees) };
    return true;
}

#endif
