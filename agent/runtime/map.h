/* map.h - a hash table from a non-zero word to a pointer, on the runtime's heap. Under the lock. */
#ifndef RUNTIME_MAP_H
#define RUNTIME_MAP_H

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
    uint64_t sum = 0;
    __asm__("crc32 %1, %0" : "+r"(sum) : "r"(word));
    return sum;
}

#endif
