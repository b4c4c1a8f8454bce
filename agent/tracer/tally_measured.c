/* tally_measured.c - the measured calls in a tally. Until they are named, a path's `function` and
 * its site's `address` are rows of the part's places. */
#include "agent/symbols/namer.h"
#include "agent/tracer/tally.h"

/* A process may yet be dumped alone, so more is kept than one profile takes. */
enum { KEPT_PROFILES = 8 };

struct measured *tally_measured(struct tally_part *part, struct place function)
{
    return table_at(&part->measured, &function);
}

void tally_place_path(struct tally_part *part, struct call_path *path, struct place function,
                      struct place site)
{
    path->function = table_intern(&part->places, &function);
    path->site = (struct profile_position){ .address = table_intern(&part->places, &site) };
}

static struct place place_at(const struct table *t, uint64_t row)
{
    return *(const struct place *)table_key(t, row);
}

void tally_free_measured(struct tally_part *part)
{
    for (uint32_t row = 0; row < part->measured.count; row++)
        measured_free(table_value(&part->measured, row));
    table_free(&part->measured);
    table_free(&part->places);
}

struct move {
    struct tally_part *into;
    const struct table *places;
};

static void move_path(void *context, struct call_path *path)
{
    const struct move *move = context;
    tally_place_path(move->into, path, place_at(move->places, path->function),
                     place_at(move->places, path->site.address));
}

void tally_move_measured(struct tally_part *into, struct tally_part *from)
{
    struct move move = { into, &from->places };
    for (uint32_t row = 0; row < from->measured.count; row++)
        measured_add(tally_measured(into, place_at(&from->measured, row)),
                     table_value(&from->measured, row), (struct path_map){ move_path, &move });
}

/* The list of a function's that is meant, and how good a call is for it: the less the better. */
static kept_calls *list_of(struct measured *m, bool drawn)
{
    return drawn ? &m->drawn : &m->slowest;
}

static uint64_t rank_of(const struct kept_call *call, bool drawn)
{
    return drawn ? call->lot : ~call->time_ns;
}

typedef VECTOR(uint64_t) ranks;

static int compare_ranks(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void gather_ranks(struct tally_part *part, bool drawn, struct table *all)
{
    for (uint32_t row = 0; row < part->measured.count; row++) {
        const kept_calls *list = list_of(table_value(&part->measured, row), drawn);
        ranks *of_function = table_at(all, table_key(&part->measured, row));
        for (size_t i = 0; i < list->count; i++)
            vector_push(of_function, rank_of(&list->items[i], drawn));
    }
}

static void drop_outranked(struct tally_part *part, bool drawn, struct table *all, size_t most)
{
    for (uint32_t row = 0; row < part->measured.count; row++) {
        kept_calls *list = list_of(table_value(&part->measured, row), drawn);
        const ranks *sorted = table_at(all, table_key(&part->measured, row));
        while (sorted->count > most && list->count &&
               rank_of(&list->items[list->count - 1], drawn) > sorted->items[most - 1])
            kept_call_free(&list->items[--list->count]);
    }
}

static void trim(struct tally *t, bool drawn, size_t most)
{
    struct table all; /* place -> ranks */
    table_init(&all, sizeof(struct place), sizeof(ranks));
    for (size_t i = 0; i < t->parts.count; i++)
        gather_ranks(t->parts.items[i], drawn, &all);
    for (uint32_t row = 0; row < all.count; row++) {
        ranks *of_function = table_value(&all, row);
        if (of_function->count > most)
            qsort(of_function->items, of_function->count, sizeof(uint64_t), compare_ranks);
    }
    for (size_t i = 0; i < t->parts.count; i++)
        drop_outranked(t->parts.items[i], drawn, &all, most);
    for (uint32_t row = 0; row < all.count; row++)
        vector_free((ranks *)table_value(&all, row));
    table_free(&all);
}

void tally_trim_measured(struct tally *t)
{
    trim(t, false, KEPT_PROFILES * MEASURED_SLOWEST);
    trim(t, true, KEPT_PROFILES * MEASURED_DRAWN);
}

struct naming {
    struct namer *namer;
    const struct table *places;
};

static void note_path(void *context, struct call_path *path)
{
    const struct naming *n = context;
    namer_note_function(n->namer, place_at(n->places, path->function));
    if (path->parent != PROFILE_NO_PARENT)
        namer_note_position(n->namer, place_at(n->places, path->site.address));
}

void tally_note_measured(const struct tally_part *part, struct namer *namer)
{
    struct naming n = { namer, &part->places };
    for (uint32_t row = 0; row < part->measured.count; row++) {
        namer_note_function(namer, place_at(&part->measured, row));
        measured_renumber(table_value(&part->measured, row), (struct path_map){ note_path, &n });
    }
}

static void name_path(void *context, struct call_path *path)
{
    const struct naming *n = context;
    path->function = namer_function(n->namer, place_at(n->places, path->function));
    path->site = path->parent == PROFILE_NO_PARENT
                     ? (struct profile_position){ 0 }
                     : namer_position(n->namer, place_at(n->places, path->site.address));
}

void tally_name_measured(const struct tally_part *part, struct namer *namer, struct profile *p)
{
    struct naming n = { namer, &part->places };
    for (uint32_t row = 0; row < part->measured.count; row++) {
        uint32_t function = namer_function(namer, place_at(&part->measured, row));
        measured_add(measured_at(&p->measured, p->functions.items[function].name),
                     table_value(&part->measured, row), (struct path_map){ name_path, &n });
    }
}
