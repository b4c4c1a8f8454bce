#include "agent/runtime/sys/map.h"

#include "agent/runtime/sys/heap.h"

static struct map_entry *find(const struct map *map, uint64_t key)
{
    uint32_t at = hash_word(key) & map->mask;
    while (map->entries[at].key && map->entries[at].key != key)
        at = (at + 1) & map->mask;
    return &map->entries[at];
}

void *map_get(const struct map *map, uint64_t key)
{
    return map->entries ? find(map, key)->value : NULL;
}

static void grow(struct map *map)
{
    struct map old = *map;
    map->mask = old.entries ? 2 * old.mask + 1 : 255;
    map->entries = heap_alloc((map->mask + 1ul) * sizeof *map->entries);
    for (uint32_t i = 0; old.entries && i <= old.mask; i++)
        if (old.entries[i].key)
            *find(map, old.entries[i].key) = old.entries[i];
}

void **map_at(struct map *map, uint64_t key)
{
    if (map->count >= map->mask - map->mask / 4)
        grow(map);
    struct map_entry *entry = find(map, key);
    map->count += !entry->key;
    entry->key = key;
    return &entry->value;
}
