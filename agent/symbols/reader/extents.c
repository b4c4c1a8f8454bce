/* extents.c - from all that claims to be a function to one sorted list without overlaps. */
#include "agent/symbols/reader/binary.h"

#include <string.h>

#include "agent/symbols/addresses.h"
#include "agent/symbols/reader/display.h"
#include "agent/symbols/symbols.h"
#include "common/table.h"

static bool is_better(const struct candidate *a, const struct candidate *b)
{
    if (a->rank != b->rank)
        return a->rank < b->rank;
    return a->name && b->name && strcmp(a->name, b->name) < 0;
}

/* Merges the candidates that share the start of *at, and moves on past them. */
static struct candidate merge_aliases(const struct candidate **at, const struct candidate *end)
{
    const struct candidate *best = *at, *named = NULL;
    for (; *at < end && (*at)->start == best->start; ++*at) {
        if (is_better(*at, best))
            best = *at;
        if ((*at)->name && (!named || is_better(*at, named)))
            named = *at;
    }
    struct candidate merged = *best;
    if (named) {
        merged.name = named->name;
        merged.kind = named->kind;
        merged.unit = named->unit;
        merged.hash = named->hash;
    }
    return merged;
}

/* A label or a frame description inside a function is no function of its own. Another function may
 * be, if the first merely runs on into it. */
static bool is_swallowed(const struct candidate *inner, const struct candidate *outer)
{
    /* A local label is mostly a loop, so it counts only where nothing else reaches. */
    if (inner->rank >= RANK_LABEL)
        return inner->start < (outer->size ? outer->start + outer->size : outer->limit);
    uint64_t end = outer->start + outer->size;
    if (inner->start >= end)
        return false;
    if (!outer->name)
        return !inner->name && inner->start + inner->size <= end;
    return outer->kind == EXTENT_PLT || inner->rank >= RANK_FRAME ||
           inner->start + inner->size < end;
}

static void choose(const struct candidates *all, struct candidates *chosen)
{
    const struct candidate *at = all->list.items, *end = at + all->list.count;
    while (at < end) {
        struct candidate next = merge_aliases(&at, end);
        if (!chosen->list.count ||
            !is_swallowed(&next, &chosen->list.items[chosen->list.count - 1]))
            vector_push(&chosen->list, next);
    }
}

static void add_extents(struct binary *b, const struct candidates *chosen)
{
    for (size_t i = 0; i < chosen->list.count; i++) {
        const struct candidate *c = &chosen->list.items[i];
        uint64_t size = c->size ? c->size : c->limit - c->start;
        uint64_t room = (i + 1 < chosen->list.count ? c[1].start : UINT64_MAX) - c->start;
        size = size < room ? size : room;
        vector_push(&b->extents,
                    (struct wire_extent){ c->start, size < UINT32_MAX ? size : UINT32_MAX, i,
                                          c->kind, c->name != NULL });
        vector_push(&b->names, c->name);
    }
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

static void adopt_fragments(struct binary *b, const struct candidates *all,
                            const struct candidates *chosen)
{
    struct table parents; /* parent_key -> address; unit 0 has a global one, or else any */
    table_init(&parents, sizeof(struct parent_key), sizeof(uint64_t));
    VECTOR(uint32_t) fragments = { 0 };
    for (size_t i = 0; i < chosen->list.count; i++) {
        const struct candidate *c = &chosen->list.items[i];
        if (c->name && c->kind == EXTENT_FRAGMENT) {
            table_intern(&parents, &(struct parent_key){ c->hash, 0 });
            vector_push(&fragments, i);
        }
    }
    if (fragments.count)
        find_parents(all, &parents);
    for (size_t i = 0; i < fragments.count; i++) {
        const struct candidate *c = &chosen->list.items[fragments.items[i]];
        uint64_t start = *(uint64_t *)table_at(&parents, &(struct parent_key){ c->hash, c->unit });
        if (!start)
            start = *(uint64_t *)table_at(&parents, &(struct parent_key){ c->hash, 0 });
        struct wire_extent *extents = b->extents.items;
        size_t parent = addresses_below(extents, b->extents.count, sizeof *extents, start);
        if (parent < b->extents.count && extents[parent].start == start &&
            extents[parent].kind == EXTENT_FUNCTION)
            extents[fragments.items[i]].owner = parent;
    }
    vector_free(&fragments);
    table_free(&parents);
}

static void list_extents(struct binary *b)
{
    if (b->listed)
        return;
    b->listed = true;
    struct candidates all = { 0 }, chosen = { 0 };
    candidates_from_symbols(b, &all);
    candidates_from_frames(b, &all);
    addresses_sort(all.list.items, all.list.count, sizeof *all.list.items);
    choose(&all, &chosen);
    add_extents(b, &chosen);
    adopt_fragments(b, &all, &chosen);
    vector_free(&all.list);
    vector_free(&chosen.list);
}

void answer_extents(struct binary *b, struct buffer *answer)
{
    list_extents(b);
    if (b->extents.count)
        buffer_append(answer, b->extents.items, b->extents.count * sizeof *b->extents.items);
}

void answer_names(struct binary *b, const uint32_t *extents, size_t count, struct buffer *answer)
{
    list_extents(b);
    for (size_t i = 0; i < count; i++) {
        const char *name = extents[i] < b->names.count ? b->names.items[extents[i]] : NULL;
        symbol_display(name ? name : "", b->image.keep_mangled, answer);
    }
}
