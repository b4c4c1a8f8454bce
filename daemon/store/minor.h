/* minor.h - the costs of a profile's lesser functions, which would take too much room as rows. They
 * go by a hash of their names, and in SQLite are packed into one blob, the costliest first:
 *
 *     | key: 5 bytes, lowest first | calls | self | inclusive - self | key ...
 *
 * with the counts as varints. What is stored must stay readable: neither ever changes. */
#ifndef DAEMON_STORE_MINOR_H
#define DAEMON_STORE_MINOR_H

#include "daemon/store/store.h"

/* 40 bits: in a profile of 1,000 functions, a name is mistaken for another once in 10^9. */
uint64_t minor_key(const char *name);
void minor_pack(const struct store_entry *entry, struct buffer *out);
/* Fills in the counts of *cost if the function is there. */
bool minor_find(const void *packed, size_t size, uint64_t key, struct store_cost *cost);

#endif
