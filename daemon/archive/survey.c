/* survey.c - walks a span's cells from the smallest up. Each hands its parent the pieces that add
 * up to it, and a cell with too many of them makes them one. */
#include "daemon/archive/survey.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/hash.h"
#include "daemon/archive/summing.h"
#include "daemon/archive/traits.h"
#include "schema/formats/formats.h"

/* The weights at which a cell gets a subtotal. A profile weighs 1, and a subtotal 2. Selectors ask
 * for the whole of a cell of traits more often than for the whole of a cell of time. */
#define TIME_WEIGHT 12
#define TRAITS_WEIGHT 6
/* A selector's times cut through each series of a service, so they must be few. */
#define MOST_SERIES 16
#define LEAST_ASIDE 48
#define MOST_COLUMNS_ASIDE 3

/* A cell is left alone until it has missed so many arrivals, and retention has passed. */
#define QUIET_ARRIVALS 4
#define LEAST_QUIET_NS NS_PER_SECOND
#define MOST_QUIET_NS (3600 * NS_PER_SECOND)
#define QUIET_AFTER_REMOVAL_NS (30 * NS_PER_SECOND)

#define MOST_UNSAVED_BYTES (4 << 20)

struct walk {
    struct survey *survey;
    struct store *store;
    struct selection selection;
    struct traits traits;
    VECTOR(struct store_subtotal) unsaved; /* the selection's last ones */
    size_t unsaved_bytes;
    bool out_of_time;
    int rc; /* the first failure sticks */
    struct error *err;
};

struct cell {
    uint32_t *members;
    size_t count;
    bool aside;
};

/* What a cell comes to. */
struct result {
    piece_list pieces;
    bool refused; /* it, or a cell in it, was not worth a subtotal */
};

static void save(struct walk *w)
{
    if (w->rc == 0 && w->unsaved.count)
        w->rc = w->store->put_subtotals(w->store, w->unsaved.items, w->unsaved.count, w->err);
    for (size_t i = 0; i < w->unsaved.count; i++) {
        buffer_free(&w->unsaved.items[i].members);
        buffer_free(&w->unsaved.items[i].body);
    }
    vector_free(&w->unsaved);
    w->unsaved_bytes = 0;
}

/* Returns false if the sum cannot be made, or saves too little to be kept. */
static bool encode_sum(struct walk *w, const piece_list *pieces, struct buffer *body)
{
    int64_t bytes = 0;
    for (const struct piece *piece = pieces->items; piece < pieces->items + pieces->count;
         piece++) {
        bytes += piece_size(&w->selection, *piece);
        if (piece->is_subtotal && piece->number + w->unsaved.count >= w->selection.subtotals.count)
            save(w);
    }
    struct profile *sum = NULL;
    int rc = w->rc ?: sum_pieces(w->survey->archive, &w->selection, pieces, &sum, w->err);
    if (rc == 0)
        profile_encode(sum, body);
    else if (rc != -E2BIG && rc != -EFBIG && rc != -EBADMSG && rc != -ENOTSUP && rc != -EINVAL)
        w->rc = rc; /* no fault of these profiles */
    profile_free(sum);
    return rc == 0 && (int64_t)body->size < bytes / 3 * 2;
}

static void add_subtotal(struct walk *w, struct cell cell, struct buffer body)
{
    struct store_subtotal t = {
        .size = (int64_t)body.size,
        .service = traits_shared(&w->traits, COLUMN_SERVICE, cell.members, cell.count),
        .host = traits_shared(&w->traits, COLUMN_HOST, cell.members, cell.count),
        .aside = cell.aside,
        .body = body,
    };
    for (size_t i = 0; i < cell.count; i++) {
        buffer_append(&t.members, table_key(&w->selection.members, cell.members[i]),
                      sizeof(struct store_key));
        t.end_ns = MAX(t.end_ns, selection_member(&w->selection, cell.members[i])->end_ns);
    }
    store_subtotal_id(&t);
    selection_add_subtotal(&w->selection, &t, NULL);
    vector_push(&w->unsaved, t);
    if ((w->unsaved_bytes += body.size) > MOST_UNSAVED_BYTES)
        save(w);
}

static uint64_t hash_cell(const struct walk *w, struct cell cell)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < cell.count; i++)
        hash +=
            hash_text(table_key(&w->selection.members, cell.members[i]), sizeof(struct store_key));
    return hash;
}

static void make_one(struct walk *w, struct cell cell, struct result *result)
{
    uint64_t hash = hash_cell(w, cell);
    struct buffer body = { 0 };
    result->refused = table_find(w->survey->refusals, &hash) != TABLE_NONE ||
                      !encode_sum(w, &result->pieces, &body);
    w->out_of_time = clock_ns(CLOCK_REALTIME) > w->survey->deadline_ns;
    if (result->refused) {
        buffer_free(&body);
        if (w->rc == 0)
            table_intern(w->survey->refusals, &hash);
        return;
    }
    result->pieces.count = 0;
    vector_push(&result->pieces, (struct piece){ w->selection.subtotals.count, true });
    add_subtotal(w, cell, body);
}

/* A subtotal that is made while profiles still come or go is soon out of date. */
static int64_t quiet_from_ns(const struct walk *w, struct cell cell)
{
    int64_t first_ns = INT64_MAX, last_ns = 0, first_slot = INT64_MAX, last_slot = 0;
    for (size_t i = 0; i < cell.count; i++) {
        const struct member *m = selection_member(&w->selection, cell.members[i]);
        first_ns = MIN(first_ns, m->stored_ns);
        last_ns = MAX(last_ns, m->stored_ns);
        first_slot = MIN(first_slot, m->end_ns >> SLOT_BITS);
        last_slot = MAX(last_slot, m->end_ns >> SLOT_BITS);
    }
    int64_t wait_ns = (last_ns - first_ns) / MAX((int64_t)cell.count - 1, 1) * QUIET_ARRIVALS;
    int64_t quiet_ns = last_ns + MIN(MAX(wait_ns, LEAST_QUIET_NS), MOST_QUIET_NS);
    const struct store_slot *slots = w->survey->slots;
    for (size_t i = 0; i < w->survey->slot_count; i++)
        if (slots[i].number >= first_slot && slots[i].number <= last_slot)
            quiet_ns = MAX(quiet_ns, slots[i].removed_ns + QUIET_AFTER_REMOVAL_NS);
    return quiet_ns;
}

static size_t weight_of(const piece_list *pieces)
{
    size_t weight = 0;
    for (size_t i = 0; i < pieces->count; i++)
        weight += 1 + pieces->items[i].is_subtotal;
    return weight;
}

/* `result` has the children's pieces. A subtotal that the cell had before may beat them. */
static struct result settle(struct walk *w, struct cell cell, struct result result,
                            size_t most_weight)
{
    piece_list cover = selection_cover(&w->selection, cell.members, cell.count);
    bool better = cover.count <= result.pieces.count;
    free(better ? result.pieces.items : cover.items);
    if (better)
        result.pieces = cover;
    if (weight_of(&result.pieces) >= most_weight && !result.refused && !w->out_of_time &&
        w->rc == 0) {
        int64_t quiet_ns = quiet_from_ns(w, cell);
        if (quiet_ns <= w->survey->now_ns)
            make_one(w, cell, &result);
        else
            w->survey->due_ns = MIN(w->survey->due_ns, quiet_ns);
    }
    for (size_t i = 0; i < result.pieces.count; i++)
        if (result.pieces.items[i].is_subtotal)
            w->selection.subtotals.items[result.pieces.items[i].number].used = true;
    return result;
}

/* Takes child. */
static void adopt(struct result *parent, struct result child)
{
    for (size_t i = 0; i < child.pieces.count; i++)
        vector_push(&parent->pieces, child.pieces.items[i]);
    parent->refused |= child.refused;
    vector_free(&child.pieces);
}

static struct result as_they_are(struct cell cell)
{
    struct result result = { 0 };
    for (size_t i = 0; i < cell.count; i++)
        vector_push(&result.pieces, (struct piece){ cell.members[i], false });
    return result;
}

static struct cell part_of(struct cell cell, size_t first, size_t count)
{
    return (struct cell){ cell.members + first, count, cell.aside };
}

/* Time is cut at the roundest number in binary, so that a cell keeps its bounds as others fill.
 * Profiles that ended at one moment are cut by their count in the same way. */
static size_t count_earlier(const struct walk *w, struct cell cell)
{
    uint64_t first_ns = selection_member(&w->selection, cell.members[0])->end_ns;
    uint64_t last_ns = selection_member(&w->selection, cell.members[cell.count - 1])->end_ns;
    if (first_ns == last_ns)
        return (size_t)1 << (63 - __builtin_clzll(cell.count - 1));
    int bit = 63 - __builtin_clzll(first_ns ^ last_ns);
    size_t count = 1;
    while (!(selection_member(&w->selection, cell.members[count])->end_ns >> bit & 1))
        count++;
    return count;
}

// NOLINTBEGIN(misc-no-recursion): no deeper than there are columns, and bits in a time and a count

/* The members are in order of time. */
static struct result walk_time(struct walk *w, struct cell cell)
{
    if (cell.count < TIME_WEIGHT)
        return as_they_are(cell);
    size_t earlier = count_earlier(w, cell);
    struct result result = walk_time(w, part_of(cell, earlier, cell.count - earlier));
    adopt(&result, walk_time(w, part_of(cell, 0, earlier)));
    return settle(w, cell, result, TIME_WEIGHT);
}

static int by_time(const void *left, const void *right, void *selection)
{
    const struct member *a = selection_member(selection, *(const uint32_t *)left);
    const struct member *b = selection_member(selection, *(const uint32_t *)right);
    return (a->end_ns > b->end_ns) - (a->end_ns < b->end_ns)
               ?: (a->stored_ns > b->stored_ns) - (a->stored_ns < b->stored_ns);
}

static struct result walk_series(struct walk *w, struct cell cell)
{
    qsort_r(cell.members, cell.count, sizeof *cell.members, by_time, &w->selection);
    return walk_time(w, cell);
}

/* Gives a series of its own to each value, such as a host's name, that many of the members have. */
static void walk_aside(struct walk *w, struct cell cell, uint32_t column)
{
    cell.aside = true;
    traits_sort(&w->traits, column, cell.members, cell.count);
    for (size_t first = 0, run; first < cell.count; first += run) {
        run = traits_run(&w->traits, column, cell.members + first, cell.count - first);
        if (run >= LEAST_ASIDE)
            free(walk_series(w, part_of(cell, first, run)).pieces.items);
    }
}

struct choice {
    uint32_t column;
    size_t variety;
};

static int by_variety(const void *left, const void *right)
{
    const struct choice *a = left, *b = right;
    return (a->variety > b->variety) - (a->variety < b->variety) ?: (int)a->column - (int)b->column;
}

/* The columns in which the members differ, those with the fewest values first. */
static size_t list_choices(struct walk *w, struct cell cell, struct choice choices[MAX_COLUMNS])
{
    size_t count = 0;
    for (uint32_t column = 0; column < w->traits.column_count; column++) {
        choices[count] =
            (struct choice){ column, traits_variety(&w->traits, column, cell.members, cell.count) };
        count += choices[count].variety > 1;
    }
    qsort(choices, count, sizeof *choices, by_variety);
    return count;
}

/* NULL if the cell is better divided by time. */
static const struct choice *choose(struct cell cell, const struct choice *choices, size_t count,
                                   size_t most_series)
{
    const struct choice *best = NULL;
    for (const struct choice *c = choices; c < choices + count; c++) {
        bool full = cell.count / c->variety >= TIME_WEIGHT;
        if (full && (c->column == COLUMN_SERVICE ||
                     (!best && c->column != COLUMN_HOST && c->variety <= most_series)))
            best = c;
    }
    return best;
}

static struct result walk_traits(struct walk *w, struct cell cell, size_t most_series);

static struct result walk_values(struct walk *w, struct cell cell, uint32_t column,
                                 size_t most_series)
{
    struct result result = { 0 };
    traits_sort(&w->traits, column, cell.members, cell.count);
    for (size_t first = 0, run; first < cell.count; first += run) {
        run = traits_run(&w->traits, column, cell.members + first, cell.count - first);
        adopt(&result, walk_traits(w, part_of(cell, first, run), most_series));
    }
    return result;
}

static struct result walk_traits(struct walk *w, struct cell cell, size_t most_series)
{
    if (cell.count < TIME_WEIGHT)
        return as_they_are(cell);
    struct choice choices[MAX_COLUMNS];
    size_t count = list_choices(w, cell, choices);
    const struct choice *c = choose(cell, choices, count, most_series);
    struct result result =
        c ? walk_values(w, cell, c->column,
                        c->column == COLUMN_SERVICE ? most_series : most_series / c->variety)
          : walk_series(w, cell);
    result = settle(w, cell, result, TRAITS_WEIGHT);
    for (size_t i = 0; !c && !result.refused && i < MIN(count, MOST_COLUMNS_ASIDE); i++)
        walk_aside(w, cell, choices[i].column);
    return result;
}

// NOLINTEND(misc-no-recursion)

/* After a walk that was cut short, the cells that it did not mend may yet need any that is whole.
 */
static void drop_unused(struct walk *w)
{
    VECTOR(struct store_subtotal) unused = { 0 };
    for (size_t i = 0; i < w->selection.subtotals.count; i++) {
        const struct subtotal *t = &w->selection.subtotals.items[i];
        if (!t->members.count || (!t->used && !w->out_of_time))
            vector_push(&unused, t->stored);
    }
    if (w->rc == 0 && unused.count)
        w->rc = w->store->drop_subtotals(w->store, unused.items, unused.count, w->err);
    vector_free(&unused);
}

static int add_member(void *walk, const struct store_outline *outline, struct error *err)
{
    (void)err;
    struct walk *w = walk;
    if (selection_add_member(&w->selection, outline))
        traits_add(&w->traits, outline);
    return 0;
}

int survey_run(struct survey *survey, struct error *err)
{
    struct walk w = { survey, survey->archive->store, .err = err };
    struct store_query query = { .filter = { .since_ns = survey->since_ns,
                                             .until_ns = survey->until_ns },
                                 .owner = OWNER_ANY,
                                 .this_shard = true };
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    selection_init(&w.selection);
    traits_init(&w.traits);
    w.rc = w.store->scan(w.store, &query, true, add_member, &w, err)
               ?: w.store->subtotals(w.store, &query, selection_add_subtotal, &w.selection, err);
    survey->looking_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
    survey->due_ns = INT64_MAX;

    struct cell all = { selection_numbers(&w.selection), w.selection.members.count, false };
    free(walk_values(&w, all, COLUMN_KIND, MOST_SERIES).pieces.items);
    save(&w);
    drop_unused(&w);
    if (w.out_of_time)
        survey->due_ns = survey->looking_ns = 0;
    free(all.members);
    traits_free(&w.traits);
    selection_free(&w.selection);
    return w.rc;
}
