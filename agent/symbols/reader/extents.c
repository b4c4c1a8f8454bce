/* extents.c - from all that claims to be a function to one sorted list without overlaps. */
#include "agent/symbols/reader/binary.h"

#include <string.h>

#include "agent/symbols/addresses.h"

bool candidate_is_better(const struct candidate *a, const struct candidate *b)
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
        if (candidate_is_better(*at, best))
            best = *at;
        if ((*at)->name && (!named || candidate_is_better(*at, named)))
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
                    (struct extent){ c->start, size < UINT32_MAX ? size : UINT32_MAX, c->kind });
        vector_push(&b->owners, i);
        vector_push(&b->names, c->name);
    }
}

void list_extents(struct binary *b)
{
    if (b->listed)
        return;
    b->listed = true;
    struct candidates *all = &b->functions, chosen = { 0 };
    candidates_from_symbols(b, all);
    candidates_from_frames(b, all);
    addresses_sort(all->list.items, all->list.count, sizeof *all->list.items);
    choose(all, &chosen);
    add_extents(b, &chosen);
    adopt_fragments(b, &chosen);
    vector_free(&chosen.list);
}

void answer_extents(struct binary *b, struct wire_item key, struct buffer *value)
{
    (void)key;
    list_extents(b);
    struct wire_extents head = { .count = b->extents.count };
    for (size_t i = 0; i < head.count; i++)
        head.named_count += b->names.items[i] != NULL;
    buffer_append(value, &head, sizeof head);
    buffer_append(value, b->extents.items, head.count * sizeof *b->extents.items);
    buffer_append(value, b->owners.items, head.count * sizeof *b->owners.items);
}
