/* callgrind_resolve.c - what can be settled only when the whole of a Callgrind file has been read.
 */
#include <string.h>

#include "schema/formats/callgrind_read.h"

#define AMBIGUOUS UINT64_MAX

/* Files every function that has costs under its whole name, and under ever less of it. */
static void index_functions(const struct profile *p, struct table *index)
{
    table_init(index, sizeof(struct function_name), sizeof(uint64_t));
    for (uint32_t i = 1; i < p->functions.count; i++) {
        const struct profile_function *f = &p->functions.items[i];
        struct function_name keys[] = { { f->name, f->object, f->file },
                                        { f->name, NO_NUMBER, f->file },
                                        { f->name, NO_NUMBER, NO_NUMBER } };
        for (size_t k = 0; k < COUNT_OF(keys); k++) {
            uint64_t *number = table_at(index, &keys[k]);
            *number = *number ? AMBIGUOUS : i;
        }
    }
}

/* Several writers leave out a callee's object or file where it differs from the caller's. */
static uint32_t find_callee(struct profile *p, struct table *index, const struct function_name *f)
{
    struct function_name keys[] = { *f,
                                    { f->name, NO_NUMBER, f->file },
                                    { f->name, NO_NUMBER, NO_NUMBER } };
    for (size_t k = 0; k < COUNT_OF(keys) && index->count; k++) {
        uint32_t row = table_find(index, &keys[k]);
        if (row != TABLE_NONE && *(uint64_t *)table_value(index, row) != AMBIGUOUS)
            return *(uint64_t *)table_value(index, row);
    }
    return profile_function(p, f->name, f->object, f->file);
}

static void renumber_callees(struct table *calls, const uint32_t *functions, bool may_coincide)
{
    for (uint32_t row = 0; row < calls->count; row++) {
        struct profile_call *call = table_key(calls, row);
        call->callee = functions[call->callee];
    }
    struct table renumbered;
    uint32_t value_size = calls->row_size - calls->key_size;
    table_init(&renumbered, calls->key_size, value_size);
    for (uint32_t row = 0; row < calls->count; row++) {
        const void *key = table_key(calls, row);
        uint32_t to =
            may_coincide ? table_intern(&renumbered, key) : table_append(&renumbered, key);
        cost_add(table_value(&renumbered, to), table_value(calls, row),
                 value_size / sizeof(int64_t));
    }
    table_free(calls);
    *calls = renumbered;
}

static uint32_t final_number(struct callgrind_reader *r, enum name_space space, uint32_t number)
{
    uint32_t row = table_find(&r->stand_ins, &(struct stand_in){ space, number });
    return row == TABLE_NONE ? number : *(uint64_t *)table_value(&r->stand_ins, row) ?: number;
}

static void resolve_callees(struct callgrind_reader *r)
{
    struct profile *p = r->p;
    bool exact = r->dialect == DIALECT_CALLGRIND;
    struct table index = { 0 };
    if (!exact)
        index_functions(p, &index);
    uint32_t *functions = xcalloc(r->callees.count, sizeof *functions);
    for (uint32_t row = 0; row < r->callees.count; row++) {
        const struct profile_position *entry = table_value(&r->callees, row);
        struct function_name name = *(const struct function_name *)table_key(&r->callees, row);
        name.object = final_number(r, NAMES_OBJECT, name.object);
        name.file = final_number(r, NAMES_FILE, name.file);
        functions[row] = find_callee(p, &index, &name);
        struct profile_function *f = &p->functions.items[functions[row]];
        if (functions[row] && (exact || !f->line))
            f->line = entry->line;
        if (functions[row] && exact)
            f->address = entry->address;
    }
    for (size_t i = 0; i < p->parts.count; i++)
        renumber_callees(&p->parts.items[i]->calls, functions, !exact || r->stand_ins.count);
    free(functions);
    table_free(&index);
}

/* Cachegrind names only the file of each line. A function's own is the one with most of its lines.
 */
static void choose_files(struct profile *p)
{
    struct table lines; /* a position without address or line -> how many rows it has */
    uint64_t *most = xcalloc(p->functions.count, sizeof *most);
    table_init(&lines, sizeof(struct profile_position), sizeof(uint64_t));
    for (size_t i = 0; i < p->parts.count; i++) {
        const struct table *self = &p->parts.items[i]->self;
        for (uint32_t row = 0; row < self->count; row++) {
            const struct profile_position *at = table_key(self, row);
            struct profile_position key = { .function = at->function, .file = at->file };
            uint64_t count = ++*(uint64_t *)table_at(&lines, &key);
            if (at->function && count > most[at->function]) {
                most[at->function] = count;
                p->functions.items[at->function].file = at->file;
            }
        }
    }
    table_free(&lines);
    free(most);
}

static void describe_events(struct callgrind_reader *r)
{
#define EVENT_INFO(id, name, help) { name, help },
    static const struct profile_event ours[] = { EVENTS(EVENT_INFO) };
#undef EVENT_INFO
    for (uint32_t e = 0; e < r->p->event_count; e++) {
        struct profile_event *event = &r->p->events[e];
        const char *given = *(const char **)table_at(&r->long_names, &event->name);
        for (size_t i = 0; !given && i < COUNT_OF(ours); i++)
            if (strcmp(ours[i].name, event->name) == 0)
                given = ours[i].description;
        event->description = profile_string(r->p, given);
    }
}

/* Callgrind calls code without a symbol by its address. */
static void note_debug_information(struct profile *p)
{
    for (size_t i = 1; i < p->functions.count; i++) {
        const struct profile_function *f = &p->functions.items[i];
        p->objects.items[f->object].has_symbols |= f->object && strncmp(f->name, "0x", 2) != 0;
        p->objects.items[f->object].has_lines |= f->object && f->file;
    }
}

void callgrind_resolve(struct callgrind_reader *r)
{
    struct profile *p = r->p;
    resolve_callees(r);
    describe_events(r);
    if (r->by_name)
        choose_files(p);
    note_debug_information(p);
    if (!*p->meta.engine)
        p->meta.engine =
            profile_string(p, r->dialect == DIALECT_CACHEGRIND ? "cachegrind" : "callgrind format");
}
