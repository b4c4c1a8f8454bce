/* pprof_read.c - pprof's protocol buffers. As in pprof, an inlined call is a frame of its own. */
#include <errno.h>
#include <string.h>

#include "schema/formats/import.h"
#include "schema/formats/pprof.pb-c.h"

enum { MAX_FRAMES_PER_BYTE = 64 };

struct span {
    uint32_t first, count; /* of reader.frames */
};

struct reader {
    const Pprof__Profile *in;
    struct profile *p;
    struct table mappings, functions; /* id -> its message */
    struct table locations;           /* id -> span */
    VECTOR(struct profile_position) frames, stack;
    size_t columns[PROFILE_MAX_EVENTS]; /* which of a sample's values each event is */
    uint64_t magnitudes[PROFILE_MAX_EVENTS];
    size_t frames_left;
    const char *fault; /* the first */
};

static const char *string_at(struct reader *r, int64_t index)
{
    if ((uint64_t)index < r->in->n_strings)
        return r->in->strings[index];
    r->fault = "a name is missing from its table of strings";
    return "";
}

static const void *find(struct reader *r, struct table *t, uint64_t id)
{
    uint32_t row = table_find(t, &id);
    if (row == TABLE_NONE)
        r->fault = "it refers to a location or function that it does not hold";
    return row == TABLE_NONE ? NULL : table_value(t, row);
}

static void add_event(struct reader *r, size_t column)
{
    const char *type = string_at(r, r->in->sample_types[column]->type);
    const char *unit = string_at(r, r->in->sample_types[column]->unit);
    bool is_count = strcmp(unit, "count") == 0 || !*unit;
    char *name = profile_find_event(r->p, type) < 0 && *type
                     ? xstrdup(type)
                     : xasprintf("%s#%zu", type, column + 1);
    char *description = is_count ? xstrdup("") : xasprintf("%s of %s", unit, type);
    r->columns[r->p->event_count] = column;
    profile_add_event(r->p, name, description);
    free(name);
    free(description);
}

/* What pprof shows by default, the last type unless it names another, becomes our first event. */
static void read_events(struct reader *r)
{
    size_t count = r->in->n_sample_types, first = count - 1;
    for (size_t i = 0; i < count; i++)
        if (r->in->default_sample_type &&
            r->in->sample_types[i]->type == r->in->default_sample_type)
            first = i;
    add_event(r, first);
    for (size_t i = 0; i < count; i++)
        if (i != first)
            add_event(r, i);
}

/* Lines from several files make several entries of one function. That with a first line is its own.
 */
static uint32_t function_of(struct reader *r, const Pprof__Function *f, uint32_t object,
                            uint32_t file)
{
    uint32_t number = profile_function(r->p, string_at(r, f->name ?: f->system_name), object, 0);
    struct profile_function *function = &r->p->functions.items[number];
    if (number && !function->line) {
        function->file = file;
        function->line = f->line > 0 && f->line <= INT32_MAX ? f->line : 0;
    }
    return number;
}

static void add_named_frame(struct reader *r, uint32_t object, const Pprof__Line *line)
{
    const Pprof__Function *const *found = find(r, &r->functions, line->function);
    if (!found)
        return;
    const Pprof__Function *f = *found;
    struct profile_position frame = { .file = profile_file(r->p, string_at(r, f->file)) };
    frame.function = function_of(r, f, object, frame.file);
    frame.line = line->line > 0 && line->line <= INT32_MAX ? line->line : 0;

    r->p->objects.items[object].has_symbols = object != 0;
    r->p->objects.items[object].has_lines |= object && frame.line;
    vector_push(&r->frames, frame);
}

static void read_location(struct reader *r, const Pprof__Location *location)
{
    uint32_t row = table_find(&r->mappings, &location->mapping), object = 0;
    uint64_t offset = location->address;
    if (row != TABLE_NONE) {
        const Pprof__Mapping *m = *(const Pprof__Mapping **)table_value(&r->mappings, row);
        object = profile_object(r->p, string_at(r, m->path), string_at(r, m->build_id));
        offset += m->offset - m->start;
    }
    uint32_t first = r->frames.count;
    for (size_t i = location->n_lines; i-- > 0;)
        add_named_frame(r, object, location->lines[i]);
    if (location->n_lines == 0)
        vector_push(&r->frames, import_nameless(r->p, object, offset));
    *(struct span *)table_at(&r->locations, &location->id) =
        (struct span){ first, r->frames.count - first };
}

static void read_stack(struct reader *r, const Pprof__Sample *sample)
{
    r->stack.count = 0;
    for (size_t i = sample->n_locations; i-- > 0 && !r->fault;) {
        const struct span *span = find(r, &r->locations, sample->locations[i]);
        if (span && __builtin_sub_overflow(r->frames_left, span->count, &r->frames_left))
            r->fault = "its stacks are far deeper than any program's";
        for (uint32_t k = 0; !r->fault && span && k < span->count; k++)
            vector_push(&r->stack, r->frames.items[span->first + k]);
    }
}

static void read_sample(struct reader *r, const Pprof__Sample *sample)
{
    int64_t cost[PROFILE_MAX_EVENTS];
    if (sample->n_values != r->p->event_count) {
        r->fault = "a sample does not have one value for each type";
        return;
    }
    for (uint32_t e = 0; e < r->p->event_count; e++) {
        cost[e] = sample->values[r->columns[e]];
        if (!import_admit(&r->magnitudes[e], cost[e]))
            r->fault = "its values add up to more than 63 bits can hold";
    }
    read_stack(r, sample);
    import_stack(r->p, profile_part(r->p, 0, 0), r->stack.items, r->stack.count, cost);
}

static void read_meta(struct reader *r)
{
    struct profile_meta *m = &r->p->meta;
    m->engine = profile_string(r->p, IMPORT_PPROF_ENGINE);
    m->end_ns = m->start_ns = r->in->start_ns;
    m->wall_ns = r->in->duration_ns;
    if (m->start_ns)
        cost_add(&m->end_ns, &m->wall_ns, 1);
    if (r->in->n_mappings)
        m->command = profile_string(r->p, string_at(r, r->in->mappings[0]->path));
    for (size_t i = 0; i < r->in->n_comments; i++) {
        static const char gap[] = "Incomplete: ";
        const char *comment = string_at(r, r->in->comments[i]);
        if (strncmp(comment, gap, strlen(gap)) == 0)
            profile_gap(r->p, comment + strlen(gap));
        else
            profile_remark(r->p, comment);
    }
    if (r->in->period > 1) {
        int column = profile_find_event(r->p, "samples");
        m->flags |= PROFILE_SAMPLED;
        m->samples =
            (int64_t)(column >= 0 ? r->magnitudes[column] : r->magnitudes[0] / r->in->period);
    }
}

static void read_profile(struct reader *r)
{
    const Pprof__Profile *in = r->in;
    table_init(&r->mappings, sizeof(uint64_t), sizeof(void *));
    table_init(&r->functions, sizeof(uint64_t), sizeof(void *));
    table_init(&r->locations, sizeof(uint64_t), sizeof(struct span));

    read_events(r);
    for (size_t i = 0; i < in->n_mappings; i++)
        *(void **)table_at(&r->mappings, &in->mappings[i]->id) = in->mappings[i];
    for (size_t i = 0; i < in->n_functions; i++)
        *(void **)table_at(&r->functions, &in->functions[i]->id) = in->functions[i];
    for (size_t i = 0; i < in->n_locations && !r->fault; i++)
        read_location(r, in->locations[i]);
    for (size_t i = 0; i < in->n_samples && !r->fault; i++)
        read_sample(r, in->samples[i]);
    read_meta(r);

    table_free(&r->mappings);
    table_free(&r->functions);
    table_free(&r->locations);
    vector_free(&r->frames);
    vector_free(&r->stack);
}

/* A message starts with the number of a field and its type: a number, or a run of bytes. */
static bool starts_with_field(const struct buffer *head)
{
    unsigned char tag = head->data[0];
    return tag >> 3 != 0 && ((tag & 7) == 0 || (tag & 7) == 2);
}

int import_pprof(struct input *input, struct profile *p, struct error *err)
{
    if (!starts_with_field(&input->window))
        return error_set(err, EBADMSG, "it is " IMPORT_NO_PROFILE);
    int rc = input_limit(input, IMPORT_MAX_PPROF_BYTES, "a pprof profile", err);
    if (rc < 0 || (rc = input_slurp(input, err)) < 0)
        return rc;
    size_t size = input->window.size;
    Pprof__Profile *in = pprof__profile__unpack(NULL, size, (uint8_t *)input->window.data);
    if (!in)
        return error_set(err, EBADMSG,
                         "it is either a truncated pprof profile or " IMPORT_NO_PROFILE);
    struct reader r = { .in = in, .p = p, .frames_left = size * MAX_FRAMES_PER_BYTE };
    if (in->n_sample_types == 0 || in->n_sample_types > PROFILE_MAX_EVENTS)
        r.fault = "it must have from 1 to 64 types of sample";
    else
        read_profile(&r);
    pprof__profile__free_unpacked(in, NULL);
    if (r.fault)
        return error_set(err, EBADMSG, "the pprof profile is truncated or damaged: %s", r.fault);
    return 0;
}
