/* selection.h - some profiles, and the fewest stored pieces that add up to them.
 *
 * A subtotal lists its members, and is used only where every one of them is wanted. So a sum is
 * exact whatever subtotals the store has: stale, overlapping, or none. */
#ifndef DAEMON_ARCHIVE_SELECTION_H
#define DAEMON_ARCHIVE_SELECTION_H

#include "daemon/store/store.h"

/* Members are known by their numbers. */
typedef VECTOR(uint32_t) member_list;

struct member {
    int64_t end_ns, stored_ns, size;
    uint32_t first_subtotal; /* of those whose first member this is, or TABLE_NONE */
    uint32_t mark;
};

struct subtotal {
    struct store_subtotal stored; /* without its members and body */
    member_list members;          /* empty if any of them is not in the selection */
    uint32_t next;                /* with the same first member */
    bool used;                    /* for the survey */
};

struct selection {
    struct table members; /* struct store_key -> struct member */
    VECTOR(struct subtotal) subtotals;
    uint32_t last_mark;
};

/* A member's body, or a subtotal's. */
struct piece {
    uint32_t number;
    bool is_subtotal;
};

typedef VECTOR(struct piece) piece_list;

void selection_init(struct selection *s);
void selection_free(struct selection *s);

static inline struct member *selection_member(const struct selection *s, uint32_t number)
{
    return table_value(&s->members, number);
}

/* Returns false, and adds nothing, if it is there already. */
bool selection_add_member(struct selection *s, const struct store_outline *outline);
/* A store_subtotal_visitor, on a selection that has all its members. */
int selection_add_subtotal(void *selection, const struct store_subtotal *stored, struct error *err);

/* The number of every member. The caller frees them. */
uint32_t *selection_numbers(const struct selection *s);
/* Pieces that hold each of these members once, and no other. The caller frees them. */
piece_list selection_cover(struct selection *s, const uint32_t *members, size_t count);
int64_t piece_size(const struct selection *s, struct piece piece);

#endif
