/* map.h - a hash table from a non-zero word to a pointer, on the runtime's heap. Under the lock. */
#ifndef AGENT_RUNTIME_SYS_MAP_H
#define AGENT_RUNTIME_SYS_MAP_H

#include <stdint.h>

/* All zeroes is the empty map. */
struct map {
    struct map_entry {
        uint64_t key;
        void *value;
    } * entries;
    uint32_t mask, count;
};

void *map_get(const struct map *map, uint64_t key);
/* Where the value for key is kept; it is NULL if the key is new. Valid until the next call. */
void **map_at(struct map *map, uint64_t key);

static inline uint32_t hash_word(uint64_t word)
{
    return (word ^ word >> 32) * 0x9e3779b97f4a7c15 >> 32;
}

/* The hash of a sequence, with one more word. */
static inline uint64_t hash_more(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

#endif
