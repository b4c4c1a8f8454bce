/* tally_fold.c - a bound on what is kept about generated code. A JIT compiler can make code at new
 * addresses without end, so the cheapest functions are added up at address 0 of their object, which
 * the namer calls "[generated]". Every sum stays as it is. */
#include "agent/tracer/tally.h"

#include <string.h>

#include "agent/symbols/addresses.h"

enum { MAX_INSTRUCTIONS = 1 << 18, KEPT_INSTRUCTIONS = MAX_INSTRUCTIONS / 2, OBJECT_SHIFT = 48 };

struct function {
    uint64_t cost, instructions, folded;
};

struct stretch {
    uint64_t start;    /* see order_of() */
    uint64_t function; /* its row */
};

struct folding {
    struct table functions; /* place of the entry -> struct function */
    VECTOR(struct stretch) stretches;
};

static uint64_t order_of(struct place place)
{
    return place.object << OBJECT_SHIFT | place.address;
}

static void list_stretches(struct folding *f, const struct table *all, struct symbols *symbols)
{
    for (uint32_t row = 0; row < all->count; row++) {
        const struct tally_stretch *s = table_key(all, row);
        if (s->start.address && symbols_object(symbols, s->start.object)->generated)
            vector_push(
                &f->stretches,
                (struct stretch){ order_of(s->start), table_intern(&f->functions, &s->function) });
    }
    addresses_sort(f->stretches.items, f->stretches.count, sizeof *f->stretches.items);
}

/* NULL unless it is generated code whose bounds are not known. */
static struct function *function_at(const struct folding *f, struct place place)
{
    const struct stretch *all = f->stretches.items;
    size_t after = addresses_below(all, f->stretches.count, sizeof *all, order_of(place) + 1);
    return after && all[after - 1].start >> OBJECT_SHIFT == place.object
               ? table_value(&f->functions, all[after - 1].function)
               : NULL;
}

/* Returns whether there is too much. */
static bool weigh_functions(struct folding *f, const struct table *self)
{
    size_t instructions = 0;
    for (uint32_t row = 0; row < self->count; row++) {
        struct function *function = function_at(f, *(const struct place *)table_key(self, row));
        if (!function)
            continue;
        function->cost += *(const uint64_t *)table_value(self, row);
        function->instructions++;
        instructions++;
    }
    return instructions > MAX_INSTRUCTIONS;
}

static void choose_cheapest(struct folding *f)
{
    struct {
        uint64_t cost;
        struct function *function;
    } *sorted = xcalloc(f->functions.count, sizeof *sorted);
    for (uint32_t row = 0; row < f->functions.count; row++) {
        sorted[row].function = table_value(&f->functions, row);
        sorted[row].cost = sorted[row].function->cost;
    }
    addresses_sort(sorted, f->functions.count, sizeof *sorted);
    for (size_t i = f->functions.count, kept = 0; i-- > 0;) {
        kept += sorted[i].function->instructions;
        sorted[i].function->folded = kept > KEPT_INSTRUCTIONS;
    }
    free(sorted);
}

static void fold_place(const struct folding *f, struct place *place)
{
    const struct function *function = function_at(f, *place);
    if (function && function->folded)
        place->address = 0;
}

/* A key is made of places, after its parent's row if the table is a tree. */
static void fold_table(const struct folding *f, struct table *t, bool is_tree)
{
    struct table old = *t;
    for (uint32_t row = 0; row < old.count; row++) {
        char *key = table_key(&old, row);
        for (size_t at = is_tree * sizeof(uint64_t); at < old.key_size; at += sizeof(struct place))
            fold_place(f, (struct place *)(key + at));
    }
    table_init(t, old.key_size, old.row_size - old.key_size);
    tally_add_rows(t, &old, is_tree);
    table_free(&old);
}

static void add_outermost_paths(int64_t *cost, const struct table *paths, struct place sum,
                                uint32_t event_count)
{
    bool *inside = xcalloc(paths->count, sizeof *inside);
    for (uint32_t row = 0; row < paths->count; row++) {
        const struct tally_path *path = table_key(paths, row);
        const struct profile_inclusive *of_path = table_value(paths, row);
        bool nested = path->parent < row && inside[path->parent];
        inside[row] = nested || order_of(path->function) == order_of(sum);
        if (inside[row] && !nested)
            cost_add(cost, of_path->cost, event_count);
    }
    free(inside);
}

/* Too much where the calls go out and come back in, which only paths can tell. */
static void add_calls_from_outside(int64_t *cost, const struct table *calls, struct place sum,
                                   uint32_t event_count)
{
    for (uint32_t row = 0; row < calls->count; row++) {
        const struct tally_call *call = table_key(calls, row);
        const struct profile_inclusive *of_call = table_value(calls, row);
        if (order_of(call->callee) == order_of(sum) && order_of(call->site) != order_of(sum))
            cost_add(cost, of_call->cost, event_count);
    }
}

/* Functions that are now one may have called each other, which must count once. */
static void mend_inclusive(struct tally_part *part, struct place sum, uint32_t event_count)
{
    struct profile_inclusive *inclusive = table_at(&part->inclusive, &sum);
    memset(inclusive->cost, 0, event_count * sizeof *inclusive->cost);
    if (part->paths.count)
        add_outermost_paths(inclusive->cost, &part->paths, sum, event_count);
    else
        add_calls_from_outside(inclusive->cost, &part->calls, sum, event_count);
}

static void fold_part(struct tally *t, struct tally_part *part, struct symbols *symbols)
{
    struct folding f = { 0 };
    table_init(&f.functions, sizeof(struct place), sizeof(struct function));
    list_stretches(&f, &part->stretches, symbols);
    if (f.stretches.count && weigh_functions(&f, &part->self)) {
        choose_cheapest(&f);
        fold_table(&f, &part->self, false);
        fold_table(&f, &part->calls, false);
        fold_table(&f, &part->paths, true);
        fold_table(&f, &part->jumps, false);
        fold_table(&f, &part->inclusive, false);
        fold_table(&f, &part->stretches, false);
        for (uint32_t row = 0; row < part->inclusive.count; row++) {
            struct place entry = *(const struct place *)table_key(&part->inclusive, row);
            if (!entry.address && symbols_object(symbols, entry.object)->generated)
                mend_inclusive(part, entry, t->event_count);
        }
        tally_remark(t, "so much generated code ran that its cheapest functions are added up as "
                        "[generated]; dump more often to keep each apart");
    }
    table_free(&f.functions);
    vector_free(&f.stretches);
}

void tally_fold_generated(struct tally *t, struct symbols *symbols)
{
    for (size_t i = 0; i < t->parts.count; i++)
        if (t->parts.items[i]->self.count > MAX_INSTRUCTIONS)
            fold_part(t, t->parts.items[i], symbols);
}
