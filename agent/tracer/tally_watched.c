#include <string.h>

#include "agent/tracer/tally.h"

#define WATCHED_INFO(id, set, name, help) { EVENTS_##set, { name, help } },
static const struct {
    uint32_t set;
    struct profile_event event;
} watched[WATCHED_COUNT] = { WATCHED_EVENTS(WATCHED_INFO) };

void tally_init_watched(struct tally_watched *w)
{
    table_init(&w->steps, sizeof(struct tally_step), 0);
    table_init(&w->charges, sizeof(struct tally_charge), WATCHED_COUNT * sizeof(int64_t));
    table_init(&w->contention, sizeof(struct tally_contention),
               CONTENTION_COUNTS * sizeof(int64_t));
}

void tally_free_watched(struct tally_watched *w)
{
    table_free(&w->steps);
    table_free(&w->charges);
    table_free(&w->contention);
}

void tally_renew_levels(struct tally *t, pid_t pid)
{
    for (size_t i = 0; i < t->parts.count; i++) {
        const struct table *charges = &t->parts.items[i]->watched.charges;
        bool renewed = t->parts.items[i]->pid == pid && !t->parts.items[i]->ended;
        for (uint32_t row = 0; renewed && row < charges->count; row++) {
            int64_t *counts = table_value(charges, row);
            counts[WATCHED_LIVE_BYTES] = counts[WATCHED_PEAK_BYTES] = 0;
        }
    }
}

void tally_move_watched(struct tally_watched *into, struct tally_watched *from)
{
    uint32_t *moved_to = xcalloc(from->steps.count, sizeof *moved_to);
    for (uint32_t row = 0; row < from->steps.count; row++) {
        struct tally_step *step = table_key(&from->steps, row);
        if (step->parent != PROFILE_NO_PARENT)
            step->parent = moved_to[step->parent];
        moved_to[row] = table_intern(&into->steps, step);
    }
    for (uint32_t row = 0; row < from->charges.count; row++) {
        struct tally_charge *charge = table_key(&from->charges, row);
        charge->step = moved_to[charge->step];
        cost_add(table_at(&into->charges, charge), table_value(&from->charges, row), WATCHED_COUNT);
    }
    for (uint32_t row = 0; row < from->contention.count; row++)
        cost_add(table_at(&into->contention, table_key(&from->contention, row)),
                 table_value(&from->contention, row), CONTENTION_COUNTS);
    into->has_levels |= from->has_levels;
    free(moved_to);
}

void tally_add_watched_events(const struct tally *t, struct profile *p)
{
    for (int i = 0; i < WATCHED_COUNT; i++)
        if (t->events & watched[i].set)
            profile_add_event(p, watched[i].event.name, watched[i].event.description);
}

void tally_note_watched(const struct tally_watched *w, struct namer *namer)
{
    for (uint32_t row = 0; row < w->steps.count; row++) {
        const struct tally_step *step = table_key(&w->steps, row);
        namer_note_function(namer, step->function);
        if (step->parent != PROFILE_NO_PARENT)
            namer_note_position(namer, step->site);
    }
    for (uint32_t row = 0; row < w->charges.count; row++)
        namer_note_position(namer, ((struct tally_charge *)table_key(&w->charges, row))->site);
    for (uint32_t row = 0; row < w->contention.count; row++) {
        const struct tally_contention *c = table_key(&w->contention, row);
        for (const struct tally_side *side = c->sides; side < c->sides + 2; side++) {
            if (side->site.address)
                namer_note_position(namer, side->site);
            if (side->kind == DATUM_IN_BLOCK)
                namer_note_position(namer, side->place);
            if (side->caller.address)
                namer_note_position(namer, side->caller);
        }
    }
}

struct named_step {
    uint32_t parent, function, path;
    bool costs;
    int64_t inclusive[WATCHED_COUNT];
};

struct naming {
    const struct tally *tally;
    struct namer *namer;
    const struct tally_watched *from;
    struct profile_part *to;
    struct named_step *steps;
};

/* They follow the engine's own columns. */
static void add_watched(const struct naming *n, int64_t *cost, const int64_t *counts)
{
    cost += n->tally->event_count;
    for (int i = 0; i < WATCHED_COUNT; i++)
        if (n->tally->events & watched[i].set)
            cost_add(cost++, &counts[i], 1);
}

static void add_inclusive(const struct naming *n, void *value, const struct named_step *step)
{
    add_watched(n, ((struct profile_inclusive *)value)->cost, step->inclusive);
}

static void name_charges(const struct naming *n)
{
    static const int64_t nothing[WATCHED_COUNT];
    for (uint32_t row = 0; row < n->from->charges.count; row++) {
        const struct tally_charge *charge = table_key(&n->from->charges, row);
        const int64_t *counts = table_value(&n->from->charges, row);
        if (memcmp(counts, nothing, sizeof nothing) == 0)
            continue;
        struct profile_position at = namer_position(n->namer, charge->site);
        add_watched(n, table_at(&n->to->self, &at), counts);
        cost_add(n->steps[charge->step].inclusive, counts, WATCHED_COUNT);
        n->steps[charge->step].costs = true;
    }
}

static bool is_outermost(const struct naming *n, const struct named_step *step)
{
    for (uint32_t above = step->parent; above != PROFILE_NO_PARENT; above = n->steps[above].parent)
        if (n->steps[above].function == step->function)
            return false;
    return true;
}

static void name_step(const struct naming *n, uint32_t row, bool with_paths)
{
    const struct tally_step *from = table_key(&n->from->steps, row);
    struct named_step *step = &n->steps[row];
    bool root = step->parent == PROFILE_NO_PARENT;
    step->function = namer_function(n->namer, from->function);
    if (!root) {
        struct profile_call call = { namer_position(n->namer, from->site), step->function };
        add_inclusive(n, table_at(&n->to->calls, &call), step);
    }
    if (with_paths) {
        struct profile_path path = { root ? PROFILE_NO_PARENT : n->steps[step->parent].path,
                                     step->function };
        step->path = table_intern(&n->to->paths, &path);
        add_inclusive(n, table_value(&n->to->paths, step->path), step);
    }
    if (is_outermost(n, step))
        add_inclusive(n, table_at(&n->to->inclusive, &(uint64_t){ step->function }), step);
}

static void name_part(struct naming *n)
{
    uint32_t count = n->from->steps.count;
    bool with_paths = n->to->paths.count || !n->to->self.count;
    n->steps = xcalloc(count, sizeof *n->steps);
    name_charges(n);
    for (uint32_t row = count; row-- > 0;) {
        struct named_step *step = &n->steps[row];
        step->parent = ((const struct tally_step *)table_key(&n->from->steps, row))->parent;
        if (step->parent == PROFILE_NO_PARENT || !step->costs)
            continue;
        cost_add(n->steps[step->parent].inclusive, step->inclusive, WATCHED_COUNT);
        n->steps[step->parent].costs = true;
    }
    for (uint32_t row = 0; row < count; row++)
        if (n->steps[row].costs)
            name_step(n, row, with_paths);
    free(n->steps);
}

/* Moves the last of `count` items, from number `first` on, to the front. */
static void rotate(void *items, size_t item_size, size_t first, size_t count)
{
    struct profile_event last[WATCHED_COUNT];
    size_t kept = first * item_size, moved = (count - first) * item_size;
    memcpy(last, (char *)items + kept, moved);
    memmove((char *)items + moved, items, kept);
    memcpy(items, last, moved);
}

static void rotate_costs(struct table *t, size_t words_before, size_t first, size_t count)
{
    for (uint32_t row = 0; row < t->count; row++)
        rotate((int64_t *)table_value(t, row) + words_before, sizeof(int64_t), first, count);
}

void tally_name_watched(const struct tally *t, struct namer *namer, struct symbols *symbols,
                        struct profile *p)
{
    if (p->event_count == t->event_count)
        return;
    for (size_t i = 0; i < t->parts.count; i++) {
        const struct tally_part *from = t->parts.items[i];
        struct profile_part *to = p->parts.items[i];
        name_part(&(struct naming){ t, namer, &from->watched, to, NULL });
        tally_name_contention(&from->watched.contention, namer, symbols, p);
        rotate_costs(&to->self, 0, t->event_count, p->event_count);
        rotate_costs(&to->calls, 1, t->event_count, p->event_count);
        rotate_costs(&to->paths, 1, t->event_count, p->event_count);
        rotate_costs(&to->inclusive, 1, t->event_count, p->event_count);
    }
    rotate(p->events, sizeof *p->events, t->event_count, p->event_count);
}
