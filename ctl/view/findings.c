/* findings.c - the locks and the cache lines that were contended for, each with its worst pairs of
 * source lines. */
#include "ctl/view/findings.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "ctl/view/heading.h"
#include "ctl/view/shorten.h"
#include "schema/analysis/names.h"
#include "schema/profile/contention.h"
#include "schema/profile/levels.h"

enum { PAIRS_OF_A_LOCK = 3, PAIRS_OF_A_LINE = 2, NAME_COLUMNS = 32 };

static const struct kind {
    uint32_t set;
    const char *key, *events[CONTENTION_COUNTS], *sides[2];
} kinds[CONTENTION_KINDS] = {
    [CONTENDED_LOCK] = { EVENTS_LOCKS,
                         "locks",
                         { "LockWait", "LockBlame" },
                         { "waiter", "releaser" } },
    [CONTENDED_LINE] = { EVENTS_SHARING,
                         "cache_lines",
                         { "FalseShare", "TrueShare" },
                         { "user", "writer" } },
};

/* One lock or line: a run of the rows in their order. */
struct subject {
    uint32_t *rows, count;
    int64_t counts[CONTENTION_COUNTS];
};

struct subjects {
    const struct table *table;
    int column; /* that they are ranked by */
    uint32_t *order;
    VECTOR(struct subject) list;
};

static int compare_subjects(const void *left, const void *right, void *context)
{
    const struct subject *a = left, *b = right;
    int column = ((const struct subjects *)context)->column;
    if (a->counts[column] == b->counts[column])
        column = !column;
    return (a->counts[column] < b->counts[column]) - (a->counts[column] > b->counts[column])
               ?: (a->rows > b->rows) - (a->rows < b->rows);
}

static struct subjects find_subjects(const struct view *v, enum contention_kind kind, size_t limit)
{
    const struct profile *p = v->profile;
    struct subjects s = { &p->contention, strcmp(view_leader(v)->name, "TrueShare") == 0,
                          .order = contention_order(p) };
    s.column &= kind == CONTENDED_LINE;
    const char *identity = NULL;
    for (uint32_t i = 0; i < s.table->count; i++) {
        const struct contention *row = table_key(s.table, s.order[i]);
        if (row->kind != kind)
            continue;
        if (!s.list.count || row->identity != identity)
            vector_push(&s.list, (struct subject){ .rows = s.order + i });
        identity = row->identity;
        struct subject *last = &s.list.items[s.list.count - 1];
        last->count++;
        cost_add(last->counts, table_value(s.table, s.order[i]), CONTENTION_COUNTS);
    }
    if (s.list.count)
        qsort_r(s.list.items, s.list.count, sizeof *s.list.items, compare_subjects, &s);
    s.list.count = limit ? MIN(limit, s.list.count) : s.list.count;
    return s;
}

static void free_subjects(struct subjects *s)
{
    free(s->order);
    vector_free(&s->list);
}

static char *say_code(const struct contention_side *side)
{
    char *name = shorten_name(*side->function ? side->function : "(nobody yet)", NAME_COLUMNS);
    char *text = side->line
                     ? xasprintf("%s (%s:%" PRIu64 ")", name, name_base(side->file), side->line)
                     : xstrdup(name);
    free(name);
    return text;
}

static void add_code(struct grid *g, const struct contention_side *side)
{
    char *code = say_code(side);
    grid_text(g, "%s", code);
    free(code);
}

static void add_datum(struct grid *g, const struct contention_side *side, bool always_offset)
{
    if (side->offset || always_offset)
        grid_text(g, "%s +%" PRId64, side->variable, side->offset);
    else
        grid_text(g, "%s", side->variable);
}

static void add_lock(struct grid *g, const struct subjects *s, const struct subject *lock)
{
    for (uint32_t i = 0; i < lock->count && i < PAIRS_OF_A_LOCK; i++) {
        const struct contention *row = table_key(s->table, lock->rows[i]);
        if (i == 0) {
            grid_text(g, "%s", format_duration(lock->counts[0]).text);
            add_datum(g, &row->sides[0], false);
        }
        grid_skip(g, i ? 2 : 0);
        grid_text(g, "%s", format_duration(*(int64_t *)table_value(s->table, lock->rows[i])).text);
        add_code(g, &row->sides[1]);
        add_code(g, &row->sides[0]);
    }
}

static void add_line(struct grid *g, const struct subjects *s, const struct subject *line)
{
    grid_count(g, line->counts[0]);
    grid_count(g, line->counts[1]);
    for (uint32_t i = 0; i < line->count && i < PAIRS_OF_A_LINE; i++) {
        const struct contention *row = table_key(s->table, line->rows[i]);
        for (int side = 1; side >= 0; side--) {
            grid_skip(g, i || !side ? 2 : 0);
            grid_text(g, side ? "written" : "  used");
            add_datum(g, &row->sides[side], true);
            add_code(g, &row->sides[side]);
        }
    }
}

static void add_columns(struct grid *g, enum contention_kind kind)
{
    grid_column(g, COLUMN_NUMBER, "%s", kinds[kind].events[0]);
    if (kind == CONTENDED_LOCK) {
        grid_column(g, COLUMN_CODE, "Lock");
        grid_column(g, COLUMN_NUMBER, "Of that");
        grid_column(g, COLUMN_CODE, "Released by");
        grid_column(g, COLUMN_CODE, "To");
        return;
    }
    grid_column(g, COLUMN_NUMBER, "%s", kinds[kind].events[1]);
    grid_column(g, COLUMN_TEXT, "%s", "");
    grid_column(g, COLUMN_CODE, "Variable");
    grid_column(g, COLUMN_CODE, "By");
}

static void print_subjects(FILE *out, const struct view *v, enum contention_kind kind, size_t limit)
{
    struct subjects s = find_subjects(v, kind, limit);
    struct grid g = { 0 };
    if (s.list.count) {
        add_columns(&g, kind);
        for (size_t i = 0; i < s.list.count; i++)
            (kind == CONTENDED_LOCK ? add_lock : add_line)(&g, &s, &s.list.items[i]);
        grid_print(&g, out);
    }
    if (kind == CONTENDED_LINE)
        heading_say(out, STYLE_DIM,
                    "These counts depend on how the threads interleave, and vary between runs.");
    if (s.list.count || kind == CONTENDED_LINE)
        fputc('\n', out);
    free_subjects(&s);
}

/* The lists are of the whole profile, whatever stacks have been chosen. */
void findings_print(FILE *out, const struct view *v, size_t limit)
{
    uint32_t set = watched_set_of(view_leader(v)->name);
    if (set == EVENTS_HEAP)
        allocations_print(out, v, limit);
    for (int kind = 0; kind < CONTENTION_KINDS; kind++)
        if (set == kinds[kind].set && !v->filtered)
            print_subjects(out, v, kind, limit);
}

static void add_counts(cJSON *object, const struct kind *kind, const int64_t *counts)
{
    for (int i = 0; i < CONTENTION_COUNTS; i++)
        json_add_int(object, kind->events[i], counts[i]);
}

static void add_side(cJSON *object, const struct contention_side *side)
{
    json_add_string(object, "variable", side->variable);
    json_add_int(object, "offset", side->offset);
    json_add_string(object, "function", side->function);
    json_add_string(object, "file", side->file);
    json_add_int(object, "line", (int64_t)side->line);
}

static void add_subject(cJSON *item, const struct subjects *s, const struct subject *subject)
{
    const struct contention *row = table_key(s->table, subject->rows[0]);
    const struct kind *kind = &kinds[row->kind];
    json_add_string(item, "name", row->sides[0].variable);
    add_counts(item, kind, subject->counts);
    cJSON *pairs = cJSON_AddArrayToObject(item, "pairs");
    for (uint32_t i = 0; i < subject->count; i++) {
        cJSON *pair = json_append_object(pairs);
        row = table_key(s->table, subject->rows[i]);
        add_counts(pair, kind, table_value(s->table, subject->rows[i]));
        for (int side = 0; side < 2; side++)
            add_side(cJSON_AddObjectToObject(pair, kind->sides[side]), &row->sides[side]);
    }
}

void findings_add_json(cJSON *root, const struct view *v, size_t limit)
{
    enum { MOST_PATHS = 100 };
    if (watched_set_of(view_leader(v)->name) == EVENTS_HEAP)
        allocations_add_json(root, v, limit ?: MOST_PATHS);
    for (int kind = 0; kind < CONTENTION_KINDS; kind++) {
        if (profile_find_event(v->profile, kinds[kind].events[0]) < 0)
            continue;
        struct subjects s = find_subjects(v, kind, limit);
        cJSON *list = cJSON_AddArrayToObject(root, kinds[kind].key);
        for (size_t i = 0; i < s.list.count; i++)
            add_subject(json_append_object(list), &s, &s.list.items[i]);
        free_subjects(&s);
    }
}
