/* fragments.c - the pieces that compilers and BOLT move out of a function, and whose they are. */
#include "agent/symbols/reader/binary.h"

#include <string.h>

#include "agent/symbols/addresses.h"

/* f.cold and f.cold.1 come from all of them; f.warm from BOLT; f.__part.1 and f.eh from Clang's
 * sections for basic blocks. GCC's f.part.0 is not one: it is called, with a frame of its own. */
static size_t without_suffix(const char *name, size_t length)
{
    static const char *const suffixes[] = { ".cold", ".warm", ".__part", ".eh" };
    size_t end = length;
    while (end && name[end - 1] >= '0' && name[end - 1] <= '9')
        end--;
    end = end < length && end && name[end - 1] == '.' ? end - 1 : length;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        size_t size = strlen(suffixes[i]);
        if (end > size && memcmp(name + end - size, suffixes[i], size) == 0)
            return end - size;
    }
    return length;
}

/* BOLT may split a piece again. */
size_t fragment_stem(const char *name, size_t length)
{
    if (!memchr(name, '.', length))
        return length;
    for (size_t shorter; (shorter = without_suffix(name, length)) < length;)
        length = shorter;
    return length;
}

struct parent_key {
    uint64_t name_hash, unit;
};

/* Static functions of different files may share a name, so a fragment's own file is tried first. */
static void find_parents(const struct candidates *all, struct table *parents)
{
    for (const struct candidate *c = all->list.items; c < all->list.items + all->list.count; c++) {
        if (!c->name || c->kind != EXTENT_FUNCTION)
            continue;
        uint32_t any = table_find(parents, &(struct parent_key){ c->hash, 0 });
        if (any == TABLE_NONE)
            continue;
        *(uint64_t *)table_at(parents, &(struct parent_key){ c->hash, c->unit }) = c->start;
        if (!*(uint64_t *)table_value(parents, any))
            *(uint64_t *)table_value(parents, any) = c->start;
    }
}

static uint64_t parent_by_name(struct table *parents, const struct candidate *c)
{
    uint64_t start = *(uint64_t *)table_at(parents, &(struct parent_key){ c->hash, c->unit });
    return start ?: *(uint64_t *)table_at(parents, &(struct parent_key){ c->hash, 0 });
}

/* Looks for the bytes of a jump with a 32-bit distance. Nothing is decoded: that other bytes spell
 * just such a distance is unlikely enough. */
static bool jumps_into(struct binary *b, const struct extent *from, const struct extent *to)
{
    uint8_t *code = xrealloc(NULL, from->size, 1);
    size_t size = binary_read(b, from->start, code, from->size);
    bool found = false;
    for (size_t at = 0; at + 5 <= size && !found; at++) {
        if (code[at] != 0xe9 && !(at && code[at - 1] == 0x0f && (code[at] & 0xf0) == 0x80))
            continue;
        int32_t distance;
        memcpy(&distance, code + at + 1, sizeof distance);
        found = from->start + at + 5 + (int64_t)distance - to->start < to->size;
    }
    free(code);
    return found;
}

static bool find_function(const struct binary *b, uint64_t start, uint32_t *found)
{
    const struct extent *extents = b->extents.items;
    *found = addresses_below(extents, b->extents.count, sizeof *extents, start);
    return *found < b->extents.count && extents[*found].start == start &&
           extents[*found].kind == EXTENT_FUNCTION;
}

/* A name that only looks like a fragment's, such as Go's main.warm, has no function to go with it.
 * In a stripped file, a fragment's frame is described right after its function's. */
void adopt_fragments(struct binary *b, const struct candidates *chosen)
{
    struct table parents; /* parent_key -> address; unit 0 has a global one, or else any */
    table_init(&parents, sizeof(struct parent_key), sizeof(uint64_t));
    for (size_t i = 0; i < chosen->list.count; i++) {
        const struct candidate *c = &chosen->list.items[i];
        if (c->name && c->kind == EXTENT_FRAGMENT)
            table_intern(&parents, &(struct parent_key){ c->hash, 0 });
    }
    if (parents.count)
        find_parents(&b->functions, &parents);
    for (size_t i = 0; i < chosen->list.count; i++) {
        const struct candidate *c = &chosen->list.items[i];
        struct extent *extents = b->extents.items;
        uint32_t parent;
        if (c->kind != EXTENT_FRAGMENT)
            continue;
        if (find_function(b, c->name ? parent_by_name(&parents, c) : c->follows, &parent) &&
            (c->name || jumps_into(b, &extents[parent], &extents[i])))
            b->owners.items[i] = parent;
        else if (c->name)
            extents[i].kind = EXTENT_FUNCTION;
    }
    table_free(&parents);
}
