/* tally_profile.c - from counts by address to a profile with names. */
#include "agent/tracer/tally.h"

#include "agent/symbols/namer.h"

struct path_entry {
    uint32_t function;
    uint32_t shared; /* another entry has the same function */
};

struct conversion {
    struct namer *namer;
    const struct tally_part *from;
    struct profile_part *to;
    /* Paths are many and their functions few, so each of those is looked up once. */
    struct table entries;   /* place -> path_entry */
    uint32_t *path_entries; /* for each path, its row there */
};

/* Only a call that was seen is sure to lead to a function's first instruction. */
static void note_callee(struct namer *n, struct place callee, const struct profile_inclusive *value)
{
    if (value->calls)
        namer_note_entry(n, callee);
    else
        namer_note_function(n, callee);
}

static void note_paths(struct conversion *c)
{
    const struct table *paths = &c->from->paths;
    table_init(&c->entries, sizeof(struct place), sizeof(struct path_entry));
    c->path_entries = xcalloc(paths->count, sizeof *c->path_entries);
    for (uint32_t row = 0; row < paths->count; row++)
        c->path_entries[row] = table_intern(
            &c->entries, &((const struct tally_path *)table_key(paths, row))->function);
    for (uint32_t row = 0; row < c->entries.count; row++)
        namer_note_function(c->namer, *(const struct place *)table_key(&c->entries, row));
}

static void note_places(struct conversion *c)
{
    struct namer *n = c->namer;
    const struct tally_part *part = c->from;
    for (uint32_t row = 0; row < part->self.count; row++)
        namer_note_position(n, *(const struct place *)table_key(&part->self, row));
    for (uint32_t row = 0; row < part->calls.count; row++) {
        const struct tally_call *call = table_key(&part->calls, row);
        namer_note_position(n, call->site);
        note_callee(n, call->callee, table_value(&part->calls, row));
    }
    note_paths(c);
    tally_note_measured(part, n);
    for (uint32_t row = 0; row < part->jumps.count; row++) {
        const struct tally_jump *jump = table_key(&part->jumps, row);
        namer_note_position(n, jump->from);
        namer_note_position(n, jump->to);
    }
    for (uint32_t row = 0; row < part->inclusive.count; row++)
        note_callee(n, *(const struct place *)table_key(&part->inclusive, row),
                    table_value(&part->inclusive, row));
}

/* Every value in these tables is an array of counts. */
static void add_row(struct table *to, uint32_t to_row, const struct table *from, uint32_t from_row)
{
    cost_add(table_value(to, to_row), table_value(from, from_row),
             (from->row_size - from->key_size) / sizeof(int64_t));
}

static void convert_self(const struct conversion *c)
{
    const struct table *from = &c->from->self;
    bool distinct = namer_is_one_to_one(c->namer);
    table_reserve(&c->to->self, from->count);
    for (uint32_t row = 0; row < from->count; row++) {
        struct profile_position position =
            namer_position(c->namer, *(const struct place *)table_key(from, row));
        add_row(&c->to->self, (distinct ? table_append : table_intern)(&c->to->self, &position),
                from, row);
    }
}

static void convert_calls_and_jumps(const struct conversion *c)
{
    table_reserve(&c->to->calls, c->from->calls.count);
    for (uint32_t row = 0; row < c->from->calls.count; row++) {
        const struct tally_call *call = table_key(&c->from->calls, row);
        struct profile_call key = { namer_position(c->namer, call->site),
                                    namer_function(c->namer, call->callee) };
        add_row(&c->to->calls, table_intern(&c->to->calls, &key), &c->from->calls, row);
    }
    for (uint32_t row = 0; row < c->from->jumps.count; row++) {
        const struct tally_jump *jump = table_key(&c->from->jumps, row);
        struct profile_jump key = { namer_position(c->namer, jump->from),
                                    namer_position(c->namer, jump->to) };
        add_row(&c->to->jumps, table_intern(&c->to->jumps, &key), &c->from->jumps, row);
    }
}

static void name_path_entries(const struct conversion *c)
{
    struct table firsts; /* uint64_t function -> its first path_entry * */
    table_init(&firsts, sizeof(uint64_t), sizeof(struct path_entry *));
    for (uint32_t row = 0; row < c->entries.count; row++) {
        struct path_entry *entry = table_value(&c->entries, row);
        entry->function =
            namer_function(c->namer, *(const struct place *)table_key(&c->entries, row));
        struct path_entry **first = table_at(&firsts, &(uint64_t){ entry->function });
        if (*first)
            entry->shared = (*first)->shared = true;
        else
            *first = entry;
    }
    table_free(&firsts);
}

/* Two paths become one only where a function is shared, or below two that did. All the others are
 * appended without a search. */
static void convert_paths(const struct conversion *c)
{
    const struct table *from = &c->from->paths;
    struct table *to = &c->to->paths, mergeable; /* profile_path -> uint64_t row + 1 */
    table_init(&mergeable, sizeof(struct profile_path), sizeof(uint64_t));
    struct {
        uint32_t row, mergeable;
    } *made = xcalloc(from->count, sizeof *made);
    name_path_entries(c);
    table_reserve(to, from->count);
    for (uint32_t row = 0; row < from->count; row++) {
        uint64_t parent = ((const struct tally_path *)table_key(from, row))->parent;
        const struct path_entry *entry = table_value(&c->entries, c->path_entries[row]);
        struct profile_path key = { parent < row ? made[parent].row : PROFILE_NO_PARENT,
                                    entry->function };
        made[row].mergeable = entry->shared || (parent < row && made[parent].mergeable);
        uint64_t unknown = 0, *known = made[row].mergeable ? table_at(&mergeable, &key) : &unknown;
        if (!*known)
            *known = table_append(to, &key) + 1;
        made[row].row = *known - 1;
        add_row(to, made[row].row, from, row);
    }
    free(made);
    table_free(&mergeable);
}

static void convert_inclusive(const struct conversion *c)
{
    const struct table *from = &c->from->inclusive;
    for (uint32_t row = 0; row < from->count; row++) {
        uint64_t function = namer_function(c->namer, *(const struct place *)table_key(from, row));
        add_row(&c->to->inclusive, table_intern(&c->to->inclusive, &function), from, row);
    }
}

/* For an engine that knows only paths: a node counts unless its function is above it too. */
static void inclusive_from_paths(struct profile_part *part)
{
    for (uint32_t row = 0; row < part->paths.count; row++) {
        const struct profile_path *node = table_key(&part->paths, row), *above = node;
        do
            above =
                above->parent == PROFILE_NO_PARENT ? NULL : table_key(&part->paths, above->parent);
        while (above && above->function != node->function);
        uint64_t function = node->function;
        if (!above)
            add_row(&part->inclusive, table_intern(&part->inclusive, &function), &part->paths, row);
    }
}

void tally_bound_inclusive(const struct profile *p, struct profile_part *part)
{
    int64_t totals[PROFILE_MAX_EVENTS];
    profile_part_totals(p, part, totals);
    struct table own;
    table_init(&own, sizeof(uint64_t), p->event_count * sizeof(int64_t));
    uint64_t function = 0;
    uint32_t own_row = TABLE_NONE;
    for (uint32_t row = 0; row < part->self.count; row++) {
        const struct profile_position *position = table_key(&part->self, row);
        if (own_row == TABLE_NONE || position->function != function) {
            function = position->function;
            own_row = table_intern(&own, &function);
        }
        add_row(&own, own_row, &part->self, row);
    }
    for (uint32_t row = 0; row < own.count; row++)
        table_intern(&part->inclusive, table_key(&own, row));
    for (uint32_t row = 0; row < part->inclusive.count; row++) {
        int64_t *cost = ((struct profile_inclusive *)table_value(&part->inclusive, row))->cost;
        const int64_t *self = table_at(&own, table_key(&part->inclusive, row));
        for (uint32_t event = 0; event < p->event_count; event++) {
            cost[event] = cost[event] < self[event] ? self[event] : cost[event];
            cost[event] = cost[event] > totals[event] ? totals[event] : cost[event];
        }
    }
    table_free(&own);
}

static void convert_part(struct conversion *c, struct profile *p)
{
    c->to = profile_part(p, c->from->pid, c->from->tid);
    c->to->command = profile_string(p, c->from->command);
    convert_self(c);
    convert_calls_and_jumps(c);
    convert_paths(c);
    convert_inclusive(c);
    tally_name_measured(c->from, c->namer, p);
    if (!c->from->inclusive.count)
        inclusive_from_paths(c->to);
    if (c->to->inclusive.count || !c->to->calls.count) /* else it is derived from the calls */
        tally_bound_inclusive(p, c->to);
    table_free(&c->entries);
    free(c->path_entries);
}

struct profile *tally_to_profile(const struct tally *t, struct symbols *symbols, bool lines)
{
    struct profile *p = profile_new();
    for (uint32_t i = 0; i < t->event_count; i++)
        profile_add_event(p, t->columns[i].name, t->columns[i].description);
    p->meta.flags = t->flags;
    p->meta.samples = t->samples;
    for (size_t i = 0; i < t->remarks.count; i++)
        profile_remark(p, t->remarks.items[i]);
    for (size_t i = 0; i < t->gaps.count; i++)
        profile_gap(p, t->gaps.items[i]);

    struct namer *namer = namer_new(symbols, p, lines);
    struct conversion *conversions = xcalloc(t->parts.count, sizeof *conversions);
    for (size_t i = 0; i < t->parts.count; i++) {
        conversions[i] = (struct conversion){ .namer = namer, .from = t->parts.items[i] };
        note_places(&conversions[i]);
    }
    namer_resolve(namer);
    for (size_t i = 0; i < t->parts.count; i++)
        convert_part(&conversions[i], p);
    free(conversions);
    namer_free(namer);
    return p;
}
