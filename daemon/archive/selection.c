#include "daemon/archive/selection.h"

#include <string.h>

void selection_init(struct selection *s)
{
    *s = (struct selection){ 0 };
    table_init(&s->members, sizeof(struct store_key), sizeof(struct member));
}

void selection_free(struct selection *s)
{
    for (size_t i = 0; i < s->subtotals.count; i++)
        vector_free(&s->subtotals.items[i].members);
    vector_free(&s->subtotals);
    table_free(&s->members);
}

bool selection_add_member(struct selection *s, const struct store_outline *outline)
{
    uint32_t next = s->members.count;
    if (table_intern(&s->members, &outline->key) != next)
        return false;
    *selection_member(s, next) =
        (struct member){ outline->end_ns, outline->stored_ns, outline->size, TABLE_NONE, 0 };
    return true;
}

/* None if one of them is unknown or repeated. */
static member_list find_members(struct selection *s, const struct buffer *keys)
{
    member_list members = { 0 };
    uint32_t seen = ++s->last_mark;
    for (size_t i = 0; i < keys->size / sizeof(struct store_key); i++) {
        uint32_t number = table_find(&s->members, keys->data + i * sizeof(struct store_key));
        if (number == TABLE_NONE || selection_member(s, number)->mark == seen) {
            vector_free(&members);
            break;
        }
        selection_member(s, number)->mark = seen;
        vector_push(&members, number);
    }
    return members;
}

int selection_add_subtotal(void *selection, const struct store_subtotal *stored, struct error *err)
{
    (void)err;
    struct selection *s = selection;
    struct subtotal t = { *stored, find_members(s, &stored->members), .next = TABLE_NONE };
    t.stored.members = t.stored.body = (struct buffer){ 0 };
    if (t.members.count) {
        struct member *first = selection_member(s, t.members.items[0]);
        t.next = first->first_subtotal;
        first->first_subtotal = s->subtotals.count;
    }
    vector_push(&s->subtotals, t);
    return 0;
}

uint32_t *selection_numbers(const struct selection *s)
{
    uint32_t *all = xcalloc(s->members.count, sizeof *all);
    for (uint32_t i = 0; i < s->members.count; i++)
        all[i] = i;
    return all;
}

/* The largest first. Those that are aside cut across the others, and so come last. */
static int by_merit(const void *left, const void *right, void *selection)
{
    const struct subtotal *all = ((struct selection *)selection)->subtotals.items;
    const struct subtotal *a = &all[*(const uint32_t *)left], *b = &all[*(const uint32_t *)right];
    return (a->stored.aside - b->stored.aside)
               ?: (a->members.count < b->members.count) - (a->members.count > b->members.count)
               ?: strcmp(a->stored.id, b->stored.id);
}

/* If all its members are still wanted, they no longer are. */
static bool take(struct selection *s, const struct subtotal *t, uint32_t wanted)
{
    for (size_t i = 0; i < t->members.count; i++)
        if (selection_member(s, t->members.items[i])->mark != wanted)
            return false;
    for (size_t i = 0; i < t->members.count; i++)
        selection_member(s, t->members.items[i])->mark = 0;
    return true;
}

piece_list selection_cover(struct selection *s, const uint32_t *members, size_t count)
{
    piece_list pieces = { 0 };
    VECTOR(uint32_t) candidates = { 0 };
    uint32_t wanted = ++s->last_mark;
    for (size_t i = 0; i < count; i++) {
        struct member *member = selection_member(s, members[i]);
        member->mark = wanted;
        for (uint32_t t = member->first_subtotal; t != TABLE_NONE; t = s->subtotals.items[t].next)
            if (s->subtotals.items[t].members.count <= count)
                vector_push(&candidates, t);
    }
    if (candidates.count)
        qsort_r(candidates.items, candidates.count, sizeof *candidates.items, by_merit, s);
    for (size_t i = 0; i < candidates.count; i++)
        if (take(s, &s->subtotals.items[candidates.items[i]], wanted))
            vector_push(&pieces, (struct piece){ candidates.items[i], true });
    for (size_t i = 0; i < count; i++)
        if (selection_member(s, members[i])->mark == wanted)
            vector_push(&pieces, (struct piece){ members[i], false });
    vector_free(&candidates);
    return pieces;
}

int64_t piece_size(const struct selection *s, struct piece piece)
{
    return piece.is_subtotal ? s->subtotals.items[piece.number].stored.size
                             : selection_member(s, piece.number)->size;
}
