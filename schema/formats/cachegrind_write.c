/* cachegrind_write.c - writes Cachegrind's format: self costs, sorted by file, function and line,
 * with every column present, since cg_merge accepts nothing less. */
#include <string.h>

#include "schema/formats/callgrind.h"
#include "schema/formats/export.h"
#include "schema/formats/text.h"

/* Strings are interned, so equal names have equal pointers. */
struct source_line {
    const char *file, *function;
    uint64_t line;
};

/* Cachegrind puts each kind of access before its misses. Other events follow in their order. */
static void order_columns(const struct profile *p, uint32_t *columns)
{
    static const char *const usual[] = { "Ir",   "I1mr", "ILmr", "Dr",  "D1mr",
                                         "DLmr", "Dw",   "D1mw", "DLmw" };
    uint64_t placed = 0;
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        int column = profile_find_event(p, usual[i]);
        if (column >= 0) {
            *columns++ = column;
            placed |= 1ull << column;
        }
    }
    for (uint32_t e = 0; e < p->event_count; e++)
        if (!(placed >> e & 1))
            *columns++ = e;
}

static int compare_lines(const void *left, const void *right)
{
    const struct source_line *a = left, *b = right;
    if (a->file != b->file)
        return strcmp(a->file, b->file);
    if (a->function != b->function)
        return strcmp(a->function, b->function);
    return (a->line > b->line) - (a->line < b->line);
}

static struct table sum_lines(const struct profile *p)
{
    struct table lines;
    table_init(&lines, sizeof(struct source_line), p->event_count * sizeof(int64_t));
    for (size_t i = 0; i < p->parts.count; i++) {
        const struct table *self = &p->parts.items[i]->self;
        for (uint32_t row = 0; row < self->count; row++) {
            const struct profile_position *at = table_key(self, row);
            struct source_line key = { p->files.items[at->file].path,
                                       p->functions.items[at->function].name, at->line };
            cost_add(table_at(&lines, &key), table_value(self, row), p->event_count);
        }
    }
    if (lines.count)
        qsort(lines.rows, lines.count, lines.row_size, compare_lines);
    return lines;
}

static void put_named(struct buffer *out, const char *key, const char *name)
{
    text_put(out, key);
    text_put_name(out, name, "");
    text_put(out, "\n");
}

static void put_costs(struct buffer *out, const int64_t *cost, const uint32_t *columns,
                      uint32_t count)
{
    for (uint32_t e = 0; e < count; e++) {
        text_put(out, " ");
        text_put_number(out, cost[columns[e]]);
    }
}

void cachegrind_write_body(const struct profile *p, bool padded, struct buffer *out)
{
    uint32_t columns[PROFILE_MAX_EVENTS] = { 0 };
    order_columns(p, columns);
    put_named(out, "cmd: ", *p->meta.command ? p->meta.command : "(unknown)");
    text_put(out, "events:");
    for (uint32_t e = 0; e < p->event_count; e++) {
        text_put(out, " ");
        text_put_name(out, p->events[columns[e]].name, " ");
        if (e + 1 == p->event_count && strcmp(p->events[columns[e]].name, "DLmw") == 0)
            text_put(out, " "); /* as Cachegrind has it */
    }
    text_put(out, "\n");

    struct table lines = sum_lines(p);
    struct source_line last = { 0 };
    for (uint32_t row = 0; row < lines.count; row++) {
        const struct source_line *line = table_key(&lines, row);
        bool is_new = line->file != last.file || line->function != last.function;
        if (line->file != last.file || (padded && is_new))
            put_named(out, "fl=", line->file);
        if (is_new)
            put_named(out, "fn=", line->function);
        text_put_number(out, (int64_t)line->line);
        text_put(out, padded ? "  " : "");
        put_costs(out, table_value(&lines, row), columns, p->event_count);
        text_put(out, padded ? " \n" : "\n");
        last = *line;
    }
    table_free(&lines);

    int64_t totals[PROFILE_MAX_EVENTS];
    profile_totals(p, totals);
    text_put(out, "summary:");
    put_costs(out, totals, columns, p->event_count);
    text_put(out, "\n");
}

void export_cachegrind(const struct profile *p, struct buffer *out)
{
    for (int level = 0; level < CACHE_LEVELS; level++) {
        buffer_printf(out, "desc: %s cache:         %s", cache_level_names[level],
                      p->meta.caches[level].ways ? "" : "not simulated");
        text_put_cache(out, &p->meta.caches[level]);
        text_put(out, "\n");
    }
    valgrind_put_descriptions(p, out);
    cachegrind_write_body(p, false, out);
}

void cachegrind_write_dump(const struct profile *p, const struct file_options *o,
                           const struct valgrind_dump *dump, struct buffer *out)
{
    struct file_options as_cachegrind = *o;
    as_cachegrind.tool = TOOL_CACHEGRIND;
    struct profile *chosen = valgrind_select(p, &as_cachegrind, dump);
    export_cachegrind(chosen, out);
    profile_free(chosen);
}
