/* cache.h - a folder of results that can be computed again, private to one user and bounded in
 * size. An entry is one file, which holds its whole key and a checksum, and is put in place by a
 * rename. So any number of processes may share the folder, and an entry that is torn, damaged or
 * somebody else's is simply missing. Nothing here fails: what cannot be stored is not.
 *
 * Entries are read, not mapped, so that a file that is cut short later cannot raise SIGBUS.
 * Thread-safe. Every function accepts a NULL cache, which holds nothing. */
#ifndef COMMON_CACHE_H
#define COMMON_CACHE_H

#include <stdbool.h>
#include <stdint.h>

#include "common/buffer.h"

#define CACHE_DEFAULT_BYTES (UINT64_C(1) << 30)

struct cache;

/* NULL unless the folder is this user's, and nobody else can write to it. An entry may take a
 * quarter of limit_bytes. Those that were used longest ago go first. */
struct cache *cache_open(const char *folder, uint64_t limit_bytes);
void cache_close(struct cache *c);

/* Replaces the content of value. */
bool cache_get(struct cache *c, const struct buffer *key, struct buffer *value);
/* Whether there is a file for the key, which is not read. It counts as a use. */
bool cache_touch(struct cache *c, const struct buffer *key);
/* The value is the pieces in a row. The size of each but the last is a multiple of 8. */
void cache_put(struct cache *c, const struct buffer *key, const struct buffer *pieces,
               size_t count);
bool cache_has_room_for(const struct cache *c, uint64_t size);

#endif
