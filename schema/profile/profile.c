/* profile.c - making a profile, and numbering its names. Strings are interned, so the indexes of
 * objects, files and functions compare pointers. */
#include "schema/profile/profile.h"

#include <assert.h>
#include <string.h>

#include "common/hash.h"
#include "schema/profile/measured.h"

struct string_key {
    uint64_t hash, rank; /* rank tells apart the strings that share a hash */
};

struct name_key {
    const char *name;
    uint64_t scope;
};

struct profile_names {
    struct table strings;                          /* string_key -> char * */
    struct table objects, files, functions, parts; /* name_key -> number + 1 */
};

const char *profile_substring(struct profile *p, const char *text, size_t length)
{
    length = strnlen(text, length);
    for (struct string_key key = { hash_text(text, length), 0 };; key.rank++) {
        char **own = table_at(&p->names->strings, &key);
        if (!*own)
            *own = memcpy(xcalloc(length + 1, 1), text, length);
        if (strncmp(*own, text, length) == 0 && !(*own)[length])
            return *own;
    }
}

const char *profile_string(struct profile *p, const char *text)
{
    return text ? profile_substring(p, text, strlen(text)) : profile_substring(p, "", 0);
}

struct profile *profile_new(void)
{
    struct profile *p = xcalloc(1, sizeof *p);
    struct profile_names *names = p->names = xcalloc(1, sizeof *names);
    table_init(&names->strings, sizeof(struct string_key), sizeof(char *));
    table_init(&names->objects, sizeof(struct name_key), sizeof(uint64_t));
    names->files = names->functions = names->parts = names->objects;

    struct profile_meta *m = &p->meta;
    m->id = m->host = m->service = m->command = m->trigger = m->note = profile_string(p, "");
    m->engine = m->cpu_model = m->locale = m->id;
    profile_object(p, "", "");
    profile_file(p, "");
    profile_function(p, "", 0, 0);
    table_init(&p->inlines, sizeof(struct profile_inline), 0);
    table_append(&p->inlines, &(struct profile_inline){ 0 });
    return p;
}

void profile_part_free(struct profile_part *part)
{
    table_free(&part->self);
    table_free(&part->calls);
    table_free(&part->paths);
    table_free(&part->jumps);
    table_free(&part->inclusive);
    free(part);
}

static void names_free(struct profile_names *names)
{
    for (uint32_t row = 0; row < names->strings.count; row++)
        free(*(char **)table_value(&names->strings, row));
    table_free(&names->strings);
    table_free(&names->objects);
    table_free(&names->files);
    table_free(&names->functions);
    table_free(&names->parts);
    free(names);
}

void profile_free(struct profile *p)
{
    if (!p)
        return;
    for (size_t i = 0; i < p->parts.count; i++)
        profile_part_free(p->parts.items[i]);
    vector_free(&p->parts);
    measured_list_free(&p->measured);
    table_free(&p->contention);
    table_free(&p->inlines);
    vector_free(&p->functions);
    vector_free(&p->files);
    vector_free(&p->objects);
    vector_free(&p->meta.remarks);
    vector_free(&p->meta.gaps);
    vector_free(&p->meta.labels);
    names_free(p->names);
    free(p);
}

void profile_label(struct profile *p, const char *key, const char *value)
{
    struct profile_label label = { profile_string(p, key), profile_string(p, value) };
    for (size_t i = 0; i < p->meta.labels.count; i++) {
        if (strcmp(p->meta.labels.items[i].key, key) == 0) {
            p->meta.labels.items[i] = label;
            return;
        }
    }
    vector_push(&p->meta.labels, label);
}

void profile_remark(struct profile *p, const char *text)
{
    for (size_t i = 0; i < p->meta.remarks.count; i++)
        if (strcmp(p->meta.remarks.items[i], text) == 0)
            return;
    if (p->meta.remarks.count < PROFILE_MAX_REMARKS)
        vector_push(&p->meta.remarks, profile_string(p, text));
}

void profile_add_event(struct profile *p, const char *name, const char *description)
{
    assert(p->event_count < PROFILE_MAX_EVENTS && p->parts.count == 0);
    p->events[p->event_count++] =
        (struct profile_event){ profile_string(p, name), profile_string(p, description) };
}

int profile_find_event(const struct profile *p, const char *name)
{
    for (uint32_t i = 0; i < p->event_count; i++)
        if (strcmp(p->events[i].name, name) == 0)
            return (int)i;
    return -1;
}

static const char *known_name(struct profile *p, const char *name)
{
    return profile_string(p, name && *name ? name : PROFILE_UNKNOWN);
}

/* The number filed under a name, which is `next` if the name is new. */
static uint32_t number_of(struct table *index, const char *name, uint64_t scope, size_t next)
{
    uint64_t *number = table_at(index, &(struct name_key){ name, scope });
    if (!*number)
        *number = next + 1;
    return *number - 1;
}

uint32_t profile_object(struct profile *p, const char *path, const char *build_id)
{
    struct profile_object o = { .path = known_name(p, path),
                                .build_id = profile_string(p, build_id) };
    uint32_t number =
        number_of(&p->names->objects, o.path, (uintptr_t)o.build_id, p->objects.count);
    if (number == p->objects.count)
        vector_push(&p->objects, o);
    return number;
}

uint32_t profile_file(struct profile *p, const char *path)
{
    struct profile_file file = { .path = known_name(p, path) };
    uint32_t number = number_of(&p->names->files, file.path, 0, p->files.count);
    if (number == p->files.count)
        vector_push(&p->files, file);
    return number;
}

uint32_t profile_function(struct profile *p, const char *name, uint32_t object, uint32_t file)
{
    struct profile_function f = { .name = known_name(p, name), .object = object, .file = file };
    uint32_t number =
        number_of(&p->names->functions, f.name, (uint64_t)object << 32 | file, p->functions.count);
    if (number == p->functions.count)
        vector_push(&p->functions, f);
    return number;
}

struct profile_part *profile_part(struct profile *p, int32_t pid, int32_t tid)
{
    uint64_t scope = (uint64_t)(uint32_t)pid << 32 | (uint32_t)tid;
    uint32_t number = number_of(&p->names->parts, NULL, scope, p->parts.count);
    if (number < p->parts.count)
        return p->parts.items[number];

    struct profile_part *part = xcalloc(1, sizeof *part);
    *part = (struct profile_part){ .pid = pid, .tid = tid, .command = profile_string(p, "") };
    size_t cost_size = p->event_count * sizeof(int64_t);
    size_t inclusive_size = sizeof(struct profile_inclusive) + cost_size;
    table_init(&part->self, sizeof(struct profile_position), cost_size);
    table_init(&part->calls, sizeof(struct profile_call), inclusive_size);
    table_init(&part->paths, sizeof(struct profile_path), inclusive_size);
    table_init(&part->jumps, sizeof(struct profile_jump), sizeof(struct profile_jump_counts));
    table_init(&part->inclusive, sizeof(uint64_t), inclusive_size);
    vector_push(&p->parts, part);
    return part;
}

void profile_part_totals(const struct profile *p, const struct profile_part *part, int64_t *totals)
{
    memset(totals, 0, p->event_count * sizeof *totals);
    for (uint32_t row = 0; row < part->self.count; row++)
        cost_add(totals, table_value(&part->self, row), p->event_count);
}

void profile_totals(const struct profile *p, int64_t *totals)
{
    memset(totals, 0, p->event_count * sizeof *totals);
    for (size_t i = 0; i < p->parts.count; i++) {
        int64_t of_part[PROFILE_MAX_EVENTS];
        profile_part_totals(p, p->parts.items[i], of_part);
        cost_add(totals, of_part, p->event_count);
    }
}

void profile_recount_samples(struct profile *p, const int64_t *totals_before)
{
    if (p->meta.samples <= 0)
        return;
    int64_t totals[PROFILE_MAX_EVENTS];
    profile_totals(p, totals);
    uint32_t column = 0; /* without a count of samples, each is taken to weigh the same */
    for (uint32_t e = 0; e < p->event_count; e++)
        column = strcasecmp(p->events[e].name, "samples") == 0 ? e : column;
    if (p->event_count && totals[column] >= 0 && totals[column] < totals_before[column])
        p->meta.samples =
            (int64_t)(((__int128)p->meta.samples * totals[column] + totals_before[column] / 2) /
                      totals_before[column]);
}
