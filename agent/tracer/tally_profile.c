/* tally_profile.c - from counts by address to a profile with names. */
#include "agent/tracer/tally.h"

#include "agent/tracer/symbols/namer.h"

struct conversion {
    struct namer *namer;
    const struct tally_part *from;
    struct profile_part *to;
};

/* Only a call that was seen is sure to lead to a function's first instruction. */
static void note_callee(struct namer *n, struct place callee, const struct profile_inclusive *value)
{
    if (value->calls)
        namer_note_entry(n, callee);
    else
        namer_note_function(n, callee);
}

static void note_places(struct namer *n, const struct tally_part *part)
{
    for (uint32_t row = 0; row < part->self.count; row++)
        namer_note_position(n, *(const struct place *)table_key(&part->self, row));
    for (uint32_t row = 0; row < part->calls.count; row++) {
        const struct tally_call *call = table_key(&part->calls, row);
        namer_note_position(n, call->site);
        note_callee(n, call->callee, table_value(&part->calls, row));
    }
    for (uint32_t row = 0; row < part->paths.count; row++)
        namer_note_function(n, ((const struct tally_path *)table_key(&part->paths, row))->function);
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
    for (uint32_t row = 0; row < from->count; row++) {
        struct profile_position position =
            namer_position(c->namer, *(const struct place *)table_key(from, row));
        add_row(&c->to->self, (distinct ? table_append : table_intern)(&c->to->self, &position),
                from, row);
    }
}

static void convert_calls_and_jumps(const struct conversion *c)
{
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

static void convert_paths(const struct conversion *c)
{
    const struct table *from = &c->from->paths;
    uint32_t *rows = xcalloc(from->count, sizeof *rows);
    for (uint32_t row = 0; row < from->count; row++) {
        const struct tally_path *path = table_key(from, row);
        struct profile_path key = { path->parent < row ? rows[path->parent] : PROFILE_NO_PARENT,
                                    namer_function(c->namer, path->function) };
        rows[row] = table_intern(&c->to->paths, &key);
        add_row(&c->to->paths, rows[row], from, row);
    }
    free(rows);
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

static void convert_part(struct namer *n, const struct tally_part *from, struct profile *p)
{
    struct conversion c = { n, from, profile_part(p, from->pid, from->tid) };
    c.to->command = profile_string(p, from->command);
    convert_self(&c);
    convert_calls_and_jumps(&c);
    convert_paths(&c);
    convert_inclusive(&c);
    if (!from->inclusive.count)
        inclusive_from_paths(c.to);
    if (c.to->inclusive.count || !c.to->calls.count) /* else it is derived from the calls */
        tally_bound_inclusive(p, c.to);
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

    struct namer *namer = namer_new(symbols, p, lines);
    for (size_t i = 0; i < t->parts.count; i++)
        note_places(namer, t->parts.items[i]);
    namer_resolve(namer);
    for (size_t i = 0; i < t->parts.count; i++)
        convert_part(namer, t->parts.items[i], p);
    namer_free(namer);
    return p;
}
