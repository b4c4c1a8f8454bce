/* sum.c - adding one profile to another, whose names are numbered differently. */
#include <errno.h>
#include <string.h>

#include "schema/profile/contention.h"
#include "schema/profile/levels.h"
#include "schema/profile/measured.h"

/* What each number of `from` is in `into`. */
struct sum {
    struct profile *into;
    const struct profile *from;
    int columns[PROFILE_MAX_EVENTS]; /* the other way round: for each event of `into` */
    uint64_t settled;                /* the columns of `into` that keep their own levels */
    uint32_t *objects, *files, *functions, *inlines;
};

static void map_objects(struct sum *s)
{
    s->objects = xcalloc(s->from->objects.count, sizeof *s->objects);
    for (size_t i = 1; i < s->from->objects.count; i++) {
        const struct profile_object *old = &s->from->objects.items[i];
        s->objects[i] = profile_object(s->into, old->path, old->build_id);
        s->into->objects.items[s->objects[i]].has_symbols |= old->has_symbols;
        s->into->objects.items[s->objects[i]].has_lines |= old->has_lines;
    }
}

static void map_files(struct sum *s)
{
    s->files = xcalloc(s->from->files.count, sizeof *s->files);
    for (size_t i = 1; i < s->from->files.count; i++) {
        s->files[i] = profile_file(s->into, s->from->files.items[i].path);
        struct profile_file *file = &s->into->files.items[s->files[i]];
        if (!file->mtime_ns)
            file->mtime_ns = s->from->files.items[i].mtime_ns;
    }
}

static void map_functions(struct sum *s)
{
    s->functions = xcalloc(s->from->functions.count, sizeof *s->functions);
    for (size_t i = 1; i < s->from->functions.count; i++) {
        const struct profile_function *old = &s->from->functions.items[i];
        s->functions[i] =
            profile_function(s->into, old->name, s->objects[old->object], s->files[old->file]);
        struct profile_function *function = &s->into->functions.items[s->functions[i]];
        if (!function->line)
            function->line = old->line;
        if (!function->address)
            function->address = old->address;
    }
}

static void map_inlines(struct sum *s)
{
    s->inlines = xcalloc(s->from->inlines.count, sizeof *s->inlines);
    for (uint32_t i = 1; i < s->from->inlines.count; i++) {
        const struct profile_inline *old = table_key(&s->from->inlines, i);
        struct profile_inline key = { s->inlines[old->parent], s->functions[old->function],
                                      s->files[old->file], old->line };
        s->inlines[i] = table_intern(&s->into->inlines, &key);
    }
}

static struct profile_position map_position(const struct sum *s, const struct profile_position *at)
{
    return (struct profile_position){ at->address, s->functions[at->function], s->files[at->file],
                                      at->line, s->inlines[at->inlined] };
}

static void add_cost(const struct sum *s, int64_t *into, const int64_t *from)
{
    for (uint32_t e = 0; e < s->into->event_count; e++)
        if (!(s->settled >> e & 1))
            cost_add(&into[e], &from[s->columns[e]], 1);
}

static void add_inclusive(const struct sum *s, struct profile_inclusive *into,
                          const struct profile_inclusive *from)
{
    cost_add(&into->calls, &from->calls, 1);
    add_cost(s, into->cost, from->cost);
}

/* Profiles of one program list a function's rows in one order, so the row after the last one that
 * was found is most often the next, and is far quicker to try than the index. */
static inline void *value_after(struct table *t, const void *key, size_t key_size, uint32_t *last)
{
    if (++*last >= t->count || memcmp(table_key(t, *last), key, key_size) != 0)
        *last = table_intern(t, key);
    return table_value(t, *last);
}

static void add_positions(const struct sum *s, struct profile_part *into,
                          const struct profile_part *from)
{
    uint32_t last = 0;
    for (uint32_t row = 0; row < from->self.count; row++) {
        struct profile_position key = map_position(s, table_key(&from->self, row));
        add_cost(s, value_after(&into->self, &key, sizeof key, &last),
                 table_value(&from->self, row));
    }
    for (uint32_t row = 0; row < from->calls.count; row++) {
        const struct profile_call *old = table_key(&from->calls, row);
        struct profile_call key = { map_position(s, &old->site), s->functions[old->callee] };
        add_inclusive(s, value_after(&into->calls, &key, sizeof key, &last),
                      table_value(&from->calls, row));
    }
    for (uint32_t row = 0; row < from->jumps.count; row++) {
        const struct profile_jump *old = table_key(&from->jumps, row);
        struct profile_jump key = { map_position(s, &old->from), map_position(s, &old->to) };
        cost_add(value_after(&into->jumps, &key, sizeof key, &last), table_value(&from->jumps, row),
                 2);
    }
}

static void add_paths(const struct sum *s, struct table *into, const struct table *from)
{
    uint32_t *rows = xcalloc(from->count, sizeof *rows);
    for (uint32_t row = 0; row < from->count; row++) {
        struct profile_path key = *(struct profile_path *)table_key(from, row);
        key.function = s->functions[key.function];
        if (key.parent != PROFILE_NO_PARENT)
            key.parent = rows[key.parent];
        rows[row] = table_intern(into, &key);
        add_inclusive(s, table_value(into, rows[row]), table_value(from, row));
    }
    free(rows);
}

static void add_functions(const struct sum *s, struct table *into, const struct table *from)
{
    for (uint32_t row = 0; row < from->count; row++) {
        uint64_t key = s->functions[*(uint64_t *)table_key(from, row)];
        add_inclusive(s, table_at(into, &key), table_value(from, row));
    }
}

/* Paths and inclusive costs are optional. Those of only one addend would pass for the whole, so
 * the sum has them if every addend with any cost has. */
static void add_part(const struct sum *s, struct profile_part *into,
                     const struct profile_part *from)
{
    bool had_costs = into->self.count > 0, adds_costs = from->self.count > 0;
    if ((had_costs && !into->paths.count) || (adds_costs && !from->paths.count))
        table_free(&into->paths);
    else
        add_paths(s, &into->paths, &from->paths);
    if ((had_costs && !into->inclusive.count) || (adds_costs && !from->inclusive.count))
        table_free(&into->inclusive);
    else
        add_functions(s, &into->inclusive, &from->inclusive);
    add_positions(s, into, from);
    if (!*into->command)
        into->command = profile_string(s->into, from->command);
}

static void map_call_path(void *sum, struct call_path *path)
{
    path->function = ((const struct sum *)sum)->functions[path->function];
    path->site = map_position(sum, &path->site);
}

/* What belongs to no part. */
static void add_wholes(struct sum *s)
{
    contention_add(s->into, s->from);
    for (size_t i = 0; i < s->from->measured.count; i++) {
        const struct measured *m = s->from->measured.items[i];
        measured_add(measured_at(&s->into->measured, m->name), m,
                     (struct path_map){ map_call_path, s });
    }
}

static void copy_meta(struct profile *into, const struct profile_meta *from)
{
    struct profile_meta *m = &into->meta, own = *m;
    *m = *from;
    m->labels = own.labels;
    m->remarks = own.remarks;
    m->gaps = own.gaps;
    const char **texts[] = { &m->id,   &m->host,   &m->service,   &m->command, &m->trigger,
                             &m->note, &m->engine, &m->cpu_model, &m->locale };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = profile_string(into, *texts[i]);
    for (size_t i = 0; i < from->labels.count; i++)
        profile_label(into, from->labels.items[i].key, from->labels.items[i].value);
}

static bool has_label(const struct profile_meta *m, const struct profile_label *label)
{
    for (size_t i = 0; i < m->labels.count; i++)
        if (strcmp(m->labels.items[i].key, label->key) == 0)
            return strcmp(m->labels.items[i].value, label->value) == 0;
    return false;
}

static void keep_if_shared(struct profile *p, const char **text, const char *other)
{
    if (strcmp(*text, other) != 0)
        *text = profile_string(p, "");
}

static void add_meta(struct profile *into, const struct profile_meta *from)
{
    struct profile_meta *m = &into->meta;
    m->id = profile_string(into, "");
    keep_if_shared(into, &m->host, from->host);
    keep_if_shared(into, &m->service, from->service);
    keep_if_shared(into, &m->trigger, from->trigger);
    keep_if_shared(into, &m->note, from->note);
    keep_if_shared(into, &m->engine, from->engine);
    keep_if_shared(into, &m->cpu_model, from->cpu_model);
    keep_if_shared(into, &m->locale, from->locale);
    size_t kept = 0;
    for (size_t i = 0; i < m->labels.count; i++)
        if (has_label(from, &m->labels.items[i]))
            m->labels.items[kept++] = m->labels.items[i];
    m->labels.count = kept;

    if (from->start_ns && (!m->start_ns || from->start_ns < m->start_ns))
        m->start_ns = from->start_ns;
    if (from->end_ns > m->end_ns)
        m->end_ns = from->end_ns;
    cost_add(&m->wall_ns, &from->wall_ns, 1);
    cost_add(&m->user_ns, &from->user_ns, 1);
    cost_add(&m->system_ns, &from->system_ns, 1);
    cost_add(&m->samples, &from->samples, 1);
    const uint32_t only_if_all = PROFILE_REPEATABLE | PROFILE_CLEAN_ENV;
    m->flags = (m->flags & from->flags) | ((m->flags | from->flags) & ~only_if_all);
    if (endings_differ(m->ending, from->ending))
        m->ending = (struct profile_ending){ ENDING_VARIOUS, 0 };
    else if (m->ending.kind == ENDING_UNKNOWN)
        m->ending = from->ending;
    if (!from->caches[CACHE_LL].size)
        memset(m->caches, 0, sizeof m->caches);
    else if (m->caches[CACHE_LL].size && memcmp(m->caches, from->caches, sizeof m->caches) != 0)
        profile_remark(into, "This is a sum of profiles that simulated different caches.");
}

/* Takes one 64-bit word out of the value of every row. */
static void drop_word(struct table *t, size_t word)
{
    size_t before = t->key_size + word * 8, after = t->row_size - before - 8;
    for (uint32_t row = 0; row < t->count; row++) {
        char *old = table_key(t, row), *shrunk = t->rows + row * (before + after);
        memmove(shrunk, old, before);
        memmove(shrunk + before, old + before + 8, after);
    }
    t->row_size -= 8;
}

static void drop_event(struct profile *p, uint32_t column)
{
    for (size_t i = 0; i < p->parts.count; i++) {
        struct profile_part *part = p->parts.items[i];
        drop_word(&part->self, column);
        drop_word(&part->calls, column + 1);
        drop_word(&part->paths, column + 1);
        drop_word(&part->inclusive, column + 1);
    }
    p->event_count--;
    memmove(&p->events[column], &p->events[column + 1],
            (p->event_count - column) * sizeof *p->events);
}

static void remark_dropped(struct profile *p, const char *event)
{
    char *text =
        xasprintf("%s is left out of this sum: not every profile in it counts it alike.", event);
    profile_remark(p, text);
    free(text);
}

/* The unit of sysTime is a choice, which its description records. */
static bool has_event(const struct profile *p, const struct profile_event *event)
{
    int column = profile_find_event(p, event->name);
    return column >= 0 && (strcmp(event->name, "sysTime") != 0 ||
                           strcmp(event->description, p->events[column].description) == 0);
}

static int keep_shared_events(struct profile *into, const struct profile *from, struct error *err)
{
    if ((into->meta.flags ^ from->meta.flags) & PROFILE_SAMPLED)
        return error_set(err, EINVAL,
                         "exact and sampled profiles cannot be summed; choose those of one kind");
    bool shared = false;
    for (uint32_t e = 0; e < from->event_count; e++)
        shared |= has_event(into, &from->events[e]);
    if (!shared)
        return error_set(err, EINVAL,
                         "one profile counts %s and another %s; only profiles that share an event "
                         "can be summed",
                         into->events[0].name, from->events[0].name);
    for (uint32_t e = 0; e < from->event_count; e++)
        if (!has_event(into, &from->events[e]))
            remark_dropped(into, from->events[e].name);
    for (uint32_t e = 0; e < into->event_count;) {
        if (has_event(from, &into->events[e])) {
            e++;
            continue;
        }
        remark_dropped(into, into->events[e].name);
        drop_event(into, e);
    }
    return 0;
}

static void adopt(struct profile *into, const struct profile *from)
{
    copy_meta(into, &from->meta);
    for (uint32_t e = 0; e < from->event_count; e++)
        profile_add_event(into, from->events[e].name, from->events[e].description);
}

/* `from` must have every event of `into`. */
static struct sum sum_begin(struct profile *into, const struct profile *from)
{
    struct sum s = { .into = into, .from = from };
    for (size_t i = 0; i < from->meta.remarks.count; i++)
        profile_remark(into, from->meta.remarks.items[i]);
    for (size_t i = 0; i < from->meta.gaps.count; i++)
        profile_gap(into, from->meta.gaps.items[i]);
    for (uint32_t e = 0; e < into->event_count; e++)
        s.columns[e] = profile_find_event(from, into->events[e].name);
    map_objects(&s);
    map_files(&s);
    map_functions(&s);
    map_inlines(&s);
    return s;
}

static void sum_end(struct sum *s)
{
    free(s->objects);
    free(s->files);
    free(s->functions);
    free(s->inlines);
}

static int add_all(struct profile *into, const struct profile *from, bool fold, struct error *err)
{
    if (from->event_count == 0)
        return 0;
    uint64_t settled = 0;
    if (into->event_count == 0) {
        adopt(into, from);
    } else {
        int rc = keep_shared_events(into, from, err);
        if (rc < 0)
            return rc;
        settled = levels_prepare_sum(into, from);
        add_meta(into, &from->meta);
    }
    struct sum s = sum_begin(into, from);
    s.settled = settled;
    for (size_t i = 0; i < from->parts.count; i++) {
        const struct profile_part *part = from->parts.items[i];
        add_part(&s, profile_part(into, fold ? 0 : part->pid, fold ? 0 : part->tid), part);
    }
    add_wholes(&s);
    sum_end(&s);
    return 0;
}

int profile_add(struct profile *into, const struct profile *from, struct error *err)
{
    return add_all(into, from, false, err);
}

int profile_fold(struct profile *into, const struct profile *from, struct error *err)
{
    return add_all(into, from, true, err);
}

struct profile *profile_select(const struct profile *p, int32_t pid, int32_t tid)
{
    struct profile *chosen = profile_new();
    adopt(chosen, p);
    struct sum s = sum_begin(chosen, p);
    struct profile_part *sum = profile_part(chosen, pid, tid);
    for (size_t i = 0; i < p->parts.count; i++) {
        const struct profile_part *part = p->parts.items[i];
        if ((!pid || part->pid == pid) && (!tid || part->tid == tid))
            add_part(&s, sum, part);
    }
    if (!pid && !tid)
        add_wholes(&s);
    sum_end(&s);
    if (p->meta.samples > 0) {
        int64_t all[PROFILE_MAX_EVENTS];
        profile_totals(p, all);
        profile_recount_samples(chosen, all);
    }
    return chosen;
}
