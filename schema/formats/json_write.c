/* json_write.c - the whole profile as JSON, as docs/reference/formats.md describes it. A tree of
 * cJSON items would take a kilobyte for each of millions of rows, so tables of numbers go in as
 * ready text. */
#include "common/json.h"
#include "common/utf8.h"
#include "schema/analysis/analysis.h"
#include "schema/formats/callgrind.h"
#include "schema/formats/export.h"
#include "schema/formats/text.h"

enum { JSON_VERSION = 1 };

static void add_cost(cJSON *object, const char *key, const struct profile *p, const int64_t *cost)
{
    cJSON *counts = cJSON_AddObjectToObject(object, key);
    for (uint32_t e = 0; e < p->event_count; e++)
        json_add_int(counts, p->events[e].name, cost[e]);
}

static void add_meta(cJSON *root, const struct profile_meta *m)
{
#define TEXT(field) json_add_string(root, #field, m->field)
#define NUMBER(field) json_add_int(root, #field, m->field)
    TEXT(id), TEXT(host), TEXT(service), TEXT(command), TEXT(trigger), TEXT(note);
    TEXT(engine), TEXT(cpu_model), TEXT(locale);
    NUMBER(start_ns), NUMBER(end_ns), NUMBER(wall_ns), NUMBER(user_ns), NUMBER(system_ns);
    NUMBER(samples);
    cJSON_AddBoolToObject(root, "sampled", m->flags & PROFILE_SAMPLED);
    outcome_add_json(root, m);
    cJSON_AddBoolToObject(root, "recovered", (m->flags & PROFILE_RECOVERED) != 0);
    cJSON_AddBoolToObject(root, "paths_cut", (m->flags & PROFILE_PATHS_CUT) != 0);
    cJSON_AddBoolToObject(root, "graph_approximate", (m->flags & PROFILE_GRAPH_APPROXIMATE) != 0);

    cJSON *labels = cJSON_AddObjectToObject(root, "labels");
    for (size_t i = 0; i < m->labels.count; i++)
        json_add_string(labels, m->labels.items[i].key, m->labels.items[i].value);
    cJSON *remarks = cJSON_AddArrayToObject(root, "remarks");
    for (size_t i = 0; i < m->remarks.count; i++)
        cJSON_AddItemToArray(remarks, cJSON_CreateString(m->remarks.items[i]));
    cJSON *caches = cJSON_AddObjectToObject(root, "caches");
    for (int level = 0; level < CACHE_LEVELS && m->caches[level].size; level++) {
        cJSON *cache = cJSON_AddObjectToObject(caches, cache_level_names[level]);
        json_add_int(cache, "size", m->caches[level].size);
        json_add_int(cache, "ways", m->caches[level].ways);
        json_add_int(cache, "line_size", m->caches[level].line_size);
    }
}

static void add_events(cJSON *root, const struct profile *p)
{
    cJSON *events = cJSON_AddArrayToObject(root, "events");
    cJSON *descriptions = cJSON_AddObjectToObject(root, "event_descriptions");
    for (uint32_t e = 0; e < p->event_count; e++) {
        cJSON_AddItemToArray(events, cJSON_CreateString(p->events[e].name));
        json_add_string(descriptions, p->events[e].name, p->events[e].description);
    }
}

static void add_objects_and_files(cJSON *root, const struct profile *p)
{
    cJSON *objects = cJSON_AddArrayToObject(root, "objects");
    for (size_t i = 0; i < p->objects.count; i++) {
        cJSON *object = json_append_object(objects);
        json_add_string(object, "path", p->objects.items[i].path);
        json_add_string(object, "build_id", p->objects.items[i].build_id);
    }
    cJSON *files = cJSON_AddArrayToObject(root, "files");
    for (size_t i = 0; i < p->files.count; i++)
        cJSON_AddItemToArray(files, cJSON_CreateString(p->files.items[i].path));
}

/* With the fields of `report --json`. */
static void add_functions(cJSON *root, const struct profile *p)
{
    struct analysis *a = analysis_new(p, 0, 0);
    add_cost(root, "totals", p, a->totals);
    cJSON *functions = cJSON_AddArrayToObject(root, "functions");
    for (size_t i = 0; i < p->functions.count; i++) {
        const struct profile_function *f = &p->functions.items[i];
        cJSON *function = json_append_object(functions);
        json_add_string(function, "name", f->name);
        json_add_string(function, "object", p->objects.items[f->object].path);
        json_add_string(function, "file", p->files.items[f->file].path);
        json_add_int(function, "line", f->line);
        json_add_int(function, "address", (int64_t)f->address);
        json_add_int(function, "calls", a->functions[i].calls);
        add_cost(function, "self", p, a->functions[i].self);
        add_cost(function, "inclusive", p, a->functions[i].inclusive);
    }
    analysis_free(a);
}

static void put_number(struct buffer *row, int64_t number)
{
    text_put(row, row->data[row->size - 1] == '[' ? "" : ",");
    text_put_number(row, number);
}

/* `layout` has a letter for each field of the key: w for 64 bits, n for 32 (all ones is -1). */
static void add_table(cJSON *object, const char *key, const struct table *t, const char *layout)
{
    struct buffer text = { 0 };
    text_put(&text, "[");
    for (uint32_t row = 0; row < t->count; row++) {
        const char *field = table_key(t, row), *end = field + t->row_size;
        text_put(&text, row ? ",\n[" : "\n[");
        for (const char *kind = layout; field < end; kind += *kind != '\0') {
            put_number(&text, *kind == 'n' ? *(const int32_t *)field : *(const int64_t *)field);
            field += *kind == 'n' ? sizeof(int32_t) : sizeof(int64_t);
        }
        text_put(&text, "]");
    }
    text_put(&text, "]");
    cJSON_AddRawToObject(object, key, text.data);
    buffer_free(&text);
}

static void add_parts(cJSON *root, const struct profile *p)
{
#define POSITION "wnnnn"
    cJSON *parts = cJSON_AddArrayToObject(root, "parts");
    for (size_t i = 0; i < p->parts.count; i++) {
        const struct profile_part *part = p->parts.items[i];
        cJSON *item = json_append_object(parts);
        json_add_int(item, "pid", part->pid);
        json_add_int(item, "tid", part->tid);
        json_add_string(item, "command", part->command);
        add_table(item, "self", &part->self, POSITION);
        add_table(item, "calls", &part->calls, POSITION "w");
        add_table(item, "jumps", &part->jumps, POSITION POSITION);
        add_table(item, "paths", &part->paths, "nn");
    }
}

void export_json(const struct profile *p, struct buffer *out)
{
    cJSON *root = cJSON_CreateObject();
    json_add_int(root, "version", JSON_VERSION);
    add_meta(root, &p->meta);
    add_events(root, p);
    add_functions(root, p);
    add_objects_and_files(root, p);
    add_table(root, "inlines", &p->inlines, "nnnn");
    add_parts(root, p);

    char *text = cJSON_Print(root), *valid = utf8_repair(text ?: "null");
    cJSON_Delete(root);
    free(text);
    text_put(out, valid);
    text_put(out, "\n");
    free(valid);
}
