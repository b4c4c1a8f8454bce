/* tally_profile.c - from counts by address to a profile with names. */
#include "agent/tracer/tally.h"

#include "agent/symbols/addresses.h"
#include "agent/symbols/namer.h"

/* A place that stands for its function. Calls, paths and parts are many and their functions few, so
 * each of those is looked up once. */
struct entry {
    uint32_t function;
    uint16_t called; /* only a call that was seen is sure to lead to a first instruction */
    uint16_t shared; /* another entry has the same function */
};

struct listed_call {
    uint64_t order; /* that of the sites, in which symbols and lines are read in one sweep */
    uint32_t row, entry;
};

struct conversion {
    struct namer *namer;
    struct table *entries; /* place -> entry, of all parts */
    const struct tally_part *from;
    struct profile_part *to;
    const struct conversion *previous; /* or NULL */
    struct listed_call *calls;
    uint32_t *path_entries; /* for each path, its row of entries */
};

/* Forked children run much the same code, so a part is walked beside the one before it. Both list
 * their places object by object, and by address. In any other order fewer are found. */
struct echo {
    const struct table *places; /* or NULL */
    uint32_t row;
    uint64_t object;
};

static struct echo echo_of(const struct conversion *c)
{
    return (struct echo){ .places = c->previous ? &c->previous->from->self : NULL };
}

/* The row of the same place in the part before, or TABLE_NONE. */
static uint32_t find_echo(struct echo *e, struct place place)
{
    uint64_t finished = e->object;
    e->object = place.object;
    for (; e->places && e->row < e->places->count; e->row++) {
        const struct place *other = table_key(e->places, e->row);
        if (other->object == place.object ? other->address >= place.address
                                          : other->object != finished)
            return other->object == place.object && other->address == place.address ? e->row++
                                                                                    : TABLE_NONE;
    }
    return TABLE_NONE;
}

static struct place place_at(const struct table *t, uint32_t row)
{
    return *(const struct place *)table_key(t, row);
}

static uint32_t add_entry(struct table *entries, struct place place, bool called)
{
    uint32_t row = table_intern(entries, &place);
    ((struct entry *)table_value(entries, row))->called |= called;
    return row;
}

static bool has_calls(const struct table *t, uint32_t row)
{
    return ((const struct profile_inclusive *)table_value(t, row))->calls != 0;
}

static void note_calls(struct conversion *c)
{
    const struct table *calls = &c->from->calls;
    c->calls = xrealloc(NULL, calls->count, sizeof *c->calls);
    for (uint32_t row = 0; row < calls->count; row++) {
        const struct tally_call *call = table_key(calls, row);
        c->calls[row] =
            (struct listed_call){ (call->site.object << 32) + call->site.address, row,
                                  add_entry(c->entries, call->callee, has_calls(calls, row)) };
    }
    addresses_sort(c->calls, calls->count, sizeof *c->calls);
    for (uint32_t i = 0; i < calls->count; i++)
        namer_note_position(c->namer, place_at(calls, c->calls[i].row));
}

static void note_places(struct conversion *c)
{
    const struct tally_part *part = c->from;
    struct echo echo = echo_of(c);
    for (uint32_t row = 0; row < part->self.count; row++)
        if (find_echo(&echo, place_at(&part->self, row)) == TABLE_NONE)
            namer_note_position(c->namer, place_at(&part->self, row));
    note_calls(c);
    c->path_entries = xrealloc(NULL, part->paths.count, sizeof *c->path_entries);
    for (uint32_t row = 0; row < part->paths.count; row++)
        c->path_entries[row] = table_intern(
            c->entries, &((const struct tally_path *)table_key(&part->paths, row))->function);
    for (uint32_t row = 0; row < part->stretches.count; row++) {
        const struct tally_stretch *stretch = table_key(&part->stretches, row);
        namer_note_stretch(c->namer, stretch->start, stretch->function);
    }
    tally_note_measured(part, c->namer);
    tally_note_watched(&part->watched, c->namer);
    for (uint32_t row = 0; row < part->jumps.count; row++) {
        const struct tally_jump *jump = table_key(&part->jumps, row);
        namer_note_position(c->namer, jump->from);
        namer_note_position(c->namer, jump->to);
    }
    for (uint32_t row = 0; row < part->inclusive.count; row++)
        add_entry(c->entries, place_at(&part->inclusive, row), has_calls(&part->inclusive, row));
}

static void note_entries(struct namer *n, const struct table *entries)
{
    for (uint32_t row = 0; row < entries->count; row++) {
        const struct entry *entry = table_value(entries, row);
        (entry->called ? namer_note_entry : namer_note_function)(n, place_at(entries, row));
    }
}

static void name_entries(struct namer *n, const struct profile *p, struct table *entries)
{
    struct entry **firsts = xcalloc(p->functions.count, sizeof *firsts);
    for (uint32_t row = 0; row < entries->count; row++) {
        struct entry *entry = table_value(entries, row);
        entry->function = namer_function(n, place_at(entries, row));
        if (firsts[entry->function])
            entry->shared = firsts[entry->function]->shared = true;
        else
            firsts[entry->function] = entry;
    }
    free(firsts);
}

/* Every value in these tables is an array of counts. */
static inline void add_row(struct table *to, uint32_t to_row, const struct table *from,
                           uint32_t from_row)
{
    cost_add(table_value(to, to_row), table_value(from, from_row),
             (from->row_size - from->key_size) / sizeof(int64_t));
}

/* Few keys can come twice. Only those are indexed, in `mergeable`, with their row plus one. */
static uint32_t row_for(struct table *to, const void *key, struct table *mergeable)
{
    if (!mergeable)
        return table_append(to, key);
    uint64_t *known = table_at(mergeable, key);
    if (!*known)
        *known = table_append(to, key) + 1;
    return *known - 1;
}

static void convert_self(const struct conversion *c)
{
    const struct table *from = &c->from->self;
    struct table *to = &c->to->self;
    bool distinct = namer_is_one_to_one(c->namer);
    struct echo echo = echo_of(c);
    table_reserve(to, from->count);
    for (uint32_t row = 0; row < from->count; row++) {
        uint32_t same = distinct ? find_echo(&echo, place_at(from, row)) : TABLE_NONE;
        struct profile_position position =
            same == TABLE_NONE
                ? namer_position(c->namer, place_at(from, row))
                : *(const struct profile_position *)table_key(&c->previous->to->self, same);
        add_row(to, distinct ? table_append(to, &position) : table_intern(to, &position), from,
                row);
    }
}

static void convert_calls(const struct conversion *c)
{
    const struct table *from = &c->from->calls;
    struct table *to = &c->to->calls, mergeable;
    bool distinct = namer_is_one_to_one(c->namer);
    table_init(&mergeable, sizeof(struct profile_call), sizeof(uint64_t));
    table_reserve(to, from->count);
    for (const struct listed_call *call = c->calls; call < c->calls + from->count; call++) {
        const struct entry *callee = table_value(c->entries, call->entry);
        struct profile_call key = { namer_position(c->namer, place_at(from, call->row)),
                                    callee->function };
        add_row(to, row_for(to, &key, callee->shared || !distinct ? &mergeable : NULL), from,
                call->row);
    }
    table_free(&mergeable);
}

static void convert_jumps(const struct conversion *c)
{
    for (uint32_t row = 0; row < c->from->jumps.count; row++) {
        const struct tally_jump *jump = table_key(&c->from->jumps, row);
        struct profile_jump key = { namer_position(c->namer, jump->from),
                                    namer_position(c->namer, jump->to) };
        add_row(&c->to->jumps, table_intern(&c->to->jumps, &key), &c->from->jumps, row);
    }
}

/* Two paths become one only where a function is shared, or below two that did. */
static void convert_paths(const struct conversion *c)
{
    const struct table *from = &c->from->paths;
    struct table *to = &c->to->paths, mergeable;
    table_init(&mergeable, sizeof(struct profile_path), sizeof(uint64_t));
    struct {
        uint32_t row, mergeable;
    } *made = xcalloc(from->count, sizeof *made);
    table_reserve(to, from->count);
    for (uint32_t row = 0; row < from->count; row++) {
        uint64_t parent = ((const struct tally_path *)table_key(from, row))->parent;
        const struct entry *entry = table_value(c->entries, c->path_entries[row]);
        struct profile_path key = { parent < row ? made[parent].row : PROFILE_NO_PARENT,
                                    entry->function };
        made[row].mergeable = entry->shared || (parent < row && made[parent].mergeable);
        made[row].row = row_for(to, &key, made[row].mergeable ? &mergeable : NULL);
        add_row(to, made[row].row, from, row);
    }
    free(made);
    table_free(&mergeable);
}

static void convert_inclusive(const struct conversion *c)
{
    const struct table *from = &c->from->inclusive;
    table_reserve(&c->to->inclusive, from->count);
    for (uint32_t row = 0; row < from->count; row++) {
        uint64_t function = ((struct entry *)table_at(c->entries, table_key(from, row)))->function;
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

static struct profile_part *new_part(struct profile *p, const struct tally_part *from)
{
    enum { BEYOND_PIDS = 10000000 };
    size_t count = p->parts.count;
    struct profile_part *part = from->pid ? profile_part(p, from->pid, from->tid) : NULL;
    return p->parts.count > count ? part : profile_part(p, BEYOND_PIDS + (pid_t)count, from->tid);
}

static void convert_part(struct conversion *c, struct profile *p)
{
    c->to = new_part(p, c->from);
    c->to->command = profile_string(p, c->from->command);
    convert_self(c);
    convert_calls(c);
    convert_jumps(c);
    convert_paths(c);
    convert_inclusive(c);
    tally_name_measured(c->from, c->namer, p);
    if (!c->from->inclusive.count)
        inclusive_from_paths(c->to);
    if (c->to->inclusive.count || !c->to->calls.count) /* else it is derived from the calls */
        profile_bound_inclusive(p, c->to);
    free(c->calls);
    free(c->path_entries);
}

struct profile *tally_to_profile(const struct tally *t, struct symbols *symbols, bool lines)
{
    struct profile *p = profile_new();
    for (uint32_t i = 0; i < t->event_count; i++)
        profile_add_event(p, t->columns[i].name, t->columns[i].description);
    tally_add_watched_events(t, p);
    p->meta.flags = t->flags;
    p->meta.samples = t->samples;
    for (size_t i = 0; i < t->remarks.count; i++)
        profile_remark(p, t->remarks.items[i]);
    for (size_t i = 0; i < t->gaps.count; i++)
        profile_gap(p, t->gaps.items[i]);

    struct namer *namer = namer_new(symbols, p, lines);
    struct conversion *conversions = xcalloc(t->parts.count, sizeof *conversions);
    struct table entries;
    table_init(&entries, sizeof(struct place), sizeof(struct entry));
    for (size_t i = 0; i < t->parts.count; i++) {
        conversions[i] = (struct conversion){ namer, &entries, t->parts.items[i],
                                              .previous = i ? &conversions[i - 1] : NULL };
        note_places(&conversions[i]);
    }
    note_entries(namer, &entries);
    namer_resolve(namer);
    name_entries(namer, p, &entries);
    for (size_t i = 0; i < t->parts.count; i++)
        convert_part(&conversions[i], p);
    tally_name_watched(t, namer, symbols, p);
    table_free(&entries);
    free(conversions);
    namer_free(namer);
    return p;
}
