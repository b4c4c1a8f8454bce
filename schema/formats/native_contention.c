/* native_contention.c - the section of the `livegrind` format that lists locks and cache lines. It
 * is all in the head column. */
#include "schema/formats/native_reader.h"
#include "schema/formats/native_writer.h"
#include "schema/profile/contention.h"

static void put_side(struct writer *w, const struct contention_side *side)
{
    put_text(w, COLUMN_HEAD, side->variable);
    put(w, COLUMN_HEAD, side->offset);
    put_text(w, COLUMN_HEAD, side->function);
    put_text(w, COLUMN_HEAD, side->file);
    put(w, COLUMN_HEAD, side->line);
}

static void get_side(struct reader *r, struct contention_side *side)
{
    side->variable = get_text(r, COLUMN_HEAD);
    side->offset = (int64_t)get(r, COLUMN_HEAD);
    side->function = get_text(r, COLUMN_HEAD);
    side->file = get_text(r, COLUMN_HEAD);
    side->line = get(r, COLUMN_HEAD);
}

void put_contention(struct writer *w)
{
    const struct table *rows = &w->p->contention;
    if (!rows->count)
        return;
    uint32_t *order = contention_order(w->p);
    put(w, COLUMN_HEAD, rows->count);
    for (uint32_t i = 0; i < rows->count; i++) {
        const struct contention *row = table_key(rows, order[i]);
        put(w, COLUMN_HEAD, row->kind);
        put_text(w, COLUMN_HEAD, row->identity);
        put_side(w, &row->sides[0]);
        put_side(w, &row->sides[1]);
        for (int count = 0; count < CONTENTION_COUNTS; count++)
            put(w, COLUMN_HEAD, ((const int64_t *)table_value(rows, order[i]))[count]);
    }
    free(order);
}

void get_contention(struct reader *r)
{
    enum { TEXTS = 7 };
    for (uint32_t n = get_count(r, (TEXTS + 2ul) * MEMORY_PER_NAME); n && !r->fault; n--) {
        struct contention row = { .kind = below(r, get(r, COLUMN_HEAD), CONTENTION_KINDS) };
        row.identity = get_text(r, COLUMN_HEAD);
        get_side(r, &row.sides[0]);
        get_side(r, &row.sides[1]);
        int64_t *counts = contention_at(r->p, row);
        for (int count = 0; count < CONTENTION_COUNTS; count++)
            counts[count] = (int64_t)get(r, COLUMN_HEAD);
    }
}
