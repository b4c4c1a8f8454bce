#include "ctl/compat/sheet.h"

#include <errno.h>
#include <string.h>

#include "schema/analysis/cost.h"

static const char *renamed(const struct sheet *s, const struct substitution *rule, const char *name)
{
    char *changed = substitution_apply(rule, name);
    name = profile_string(s->first, changed);
    free(changed);
    return name;
}

static const char *file_name(const struct sheet *s, const struct profile *p, uint32_t file)
{
    const char *name = !file && s->header.empty_files ? "" : p->files.items[file].path;
    if (s->strip && strncmp(name, s->strip, strlen(s->strip)) == 0)
        name += strlen(s->strip);
    return renamed(s, s->rename_files, name);
}

const char *sheet_file_name(const struct sheet *s, uint32_t file)
{
    return file_name(s, s->first, file);
}

static void add_cost(const struct sheet *s, int64_t *sum, const int64_t *cost, bool subtract)
{
    (subtract ? cost_subtract : cost_add)(sum, cost, s->first->event_count);
}

static void add_profile(struct sheet *s, const struct profile *p, bool subtract)
{
    const char **files = xcalloc(p->files.count, sizeof *files);
    const char **functions = xcalloc(p->functions.count, sizeof *functions);
    for (size_t i = 0; i < p->files.count; i++) {
        files[i] = file_name(s, p, i);
        table_intern(&s->origins, (const char *[]){
                                      files[i], profile_string(s->first, p->files.items[i].path) });
    }
    for (size_t i = 0; i < p->functions.count; i++)
        functions[i] = renamed(s, s->rename_functions, p->functions.items[i].name);

    for (size_t i = 0; i < p->parts.count; i++) {
        const struct table *self = &p->parts.items[i]->self;
        for (uint32_t row = 0; row < self->count; row++) {
            const struct profile_position *at = table_key(self, row);
            const int64_t *cost = table_value(self, row);
            struct entry entry = { files[at->file], functions[at->function] };
            add_cost(s, table_at(&s->entries, &entry), cost, subtract);
            add_cost(s, table_at(&s->lines, &(struct line){ entry.file, at->line }), cost,
                     subtract);
            add_cost(s, s->totals, cost, subtract);
        }
    }
    free(files);
    free(functions);
}

int sheet_check_events(const struct profile *a, const struct profile *b, const char *path_of_b,
                       struct error *err)
{
    bool same = a->event_count == b->event_count;
    for (uint32_t e = 0; same && e < a->event_count; e++)
        same = strcmp(a->events[e].name, b->events[e].name) == 0;
    return same ? 0
                : error_set(err, EINVAL,
                            "%s: its events don't match those of the first file; profile both with "
                            "the same options",
                            path_of_b);
}

static void add_descriptions(struct sheet *s, const struct callgrind_header *header)
{
    struct buffer text = { 0 };
    for (size_t i = 0; i < header->descriptions.count; i++)
        buffer_printf(&text, "%s\n", header->descriptions.items[i]);
    vector_push(&s->descriptions, profile_string(s->first, text.data));
    buffer_free(&text);
}

int sheet_add(struct sheet *s, const char *path, bool subtract, struct error *err)
{
    struct profile *p;
    struct callgrind_header header = { 0 };
    int rc = import_file(path, &(struct import_request){ DETAIL_LINES, &header }, &p, err);
    if (rc < 0) {
        vector_free(&header.descriptions);
        return rc;
    }
    if (!s->first) {
        s->first = p;
        s->header = header;
        table_init(&s->entries, sizeof(struct entry), p->event_count * sizeof(int64_t));
        table_init(&s->lines, sizeof(struct line), p->event_count * sizeof(int64_t));
        table_init(&s->origins, 2 * sizeof(char *), 0);
    }
    rc = p->event_count ? sheet_check_events(s->first, p, path, err)
                        : error_set(err, ENODATA, "%s: nothing was counted", path);
    if (rc == 0) {
        vector_push(&s->commands, profile_string(s->first, p->meta.command));
        add_descriptions(s, &header);
        add_profile(s, p, subtract);
    }
    if (p != s->first) {
        vector_free(&header.descriptions);
        profile_free(p);
    }
    return rc;
}

void sheet_free(struct sheet *s)
{
    substitution_free(s->rename_files);
    substitution_free(s->rename_functions);
    profile_free(s->first);
    vector_free(&s->header.descriptions);
    vector_free(&s->commands);
    vector_free(&s->descriptions);
    table_free(&s->entries);
    table_free(&s->lines);
    table_free(&s->origins);
}

int entry_compare(const struct entry *a, const struct entry *b)
{
    if (a->file == b->file)
        return strcmp(a->function, b->function);
    const unsigned char *left = (const void *)a->file, *right = (const void *)b->file;
    while (*left && *left == *right)
        left++, right++;
    int order = (*left ? *left : ':') - (*right ? *right : ':');
    return order ? order : *left - *right;
}
