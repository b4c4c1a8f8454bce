#include "schema/formats/pprof_pack.h"

#include <assert.h>
#include <string.h>
#include <zlib.h>

#include "schema/analysis/program.h"
#include "schema/formats/pprof.pb-c.h"

enum { MAX_INLINED_FRAMES = 256 };

#define put_field(w, field, item)                             \
    do {                                                      \
        Pprof__Profile piece_ = PPROF__PROFILE__INIT;         \
        piece_.field = (__typeof__(*piece_.field)[]){ item }; \
        piece_.n_##field = 1;                                 \
        put_piece(w, &piece_);                                \
    } while (0)

static void put_piece(struct pprof_pack *w, const Pprof__Profile *piece)
{
    char *room = buffer_reserve(&w->packed, pprof__profile__get_packed_size(piece));
    buffer_commit(&w->packed, pprof__profile__pack(piece, (uint8_t *)room));
}

/* text must outlive the writer. */
static int64_t string_index(struct pprof_pack *w, const char *text)
{
    uint32_t known = w->strings.count, row = table_intern(&w->strings, &text);
    if (row == known)
        put_field(w, strings, (char *)text);
    return row;
}

static uint64_t function_id(struct pprof_pack *w, uint32_t number, uint32_t file)
{
    struct profile_position key = { .function = number, .file = file };
    uint32_t known = w->functions.count, row = table_intern(&w->functions, &key);
    if (row == known) {
        const struct profile_function *f = &w->p->functions.items[number];
        Pprof__Function function = PPROF__FUNCTION__INIT;
        function.id = row + 1;
        function.name = string_index(w, f->name); /* with a system name, pprof would shorten it */
        function.file = file ? string_index(w, w->p->files.items[file].path) : 0;
        function.line = file == f->file ? f->line : 0;
        put_field(w, functions, &function);
    }
    return row + 1;
}

static void put_location(struct pprof_pack *w, uint64_t id, struct profile_position at)
{
    Pprof__Line lines[MAX_INLINED_FRAMES], *pointers[MAX_INLINED_FRAMES];
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = id;
    location.mapping = w->p->functions.items[at.function].object;
    location.lines = pointers;
    for (bool outermost = false; !outermost && location.n_lines < MAX_INLINED_FRAMES;) {
        const struct profile_inline *call = table_key(&w->p->inlines, at.inlined);
        Pprof__Line *line = pointers[location.n_lines] = &lines[location.n_lines];
        location.n_lines++;
        outermost = !at.inlined;
        pprof__line__init(line);
        line->function = function_id(w, outermost ? at.function : call->function, at.file);
        line->line = at.line;
        at = (struct profile_position){ 0, at.function, call->file, call->line, call->parent };
    }
    put_field(w, locations, &location);
}

uint64_t pprof_pack_location(struct pprof_pack *w, struct profile_position at)
{
    at.address = 0;
    uint32_t known = w->locations.count, row = table_intern(&w->locations, &at);
    if (row == known)
        put_location(w, row + 1, at);
    return row + 1;
}

void pprof_pack_sample(struct pprof_pack *w, const uint64_t *locations, size_t depth,
                       const int64_t *values)
{
    int64_t any = 0;
    for (uint32_t i = 0; i < w->type_count; i++)
        any |= values[i];
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    sample.locations = (uint64_t *)locations;
    sample.n_locations = depth;
    sample.values = (int64_t *)values;
    sample.n_values = w->type_count;
    if (any)
        put_field(w, samples, &sample);
}

void pprof_pack_comment(struct pprof_pack *w, const char *text)
{
    put_field(w, comments, string_index(w, text));
}

/* pprof takes the first mapping for the program. */
static void put_mappings(struct pprof_pack *w)
{
    size_t program = program_object(w->p);
    for (size_t n = 1; n < w->p->objects.count; n++) {
        size_t i = n == 1 ? program : n == program ? 1 : n;
        Pprof__Mapping mapping = PPROF__MAPPING__INIT;
        mapping.id = i;
        mapping.path = string_index(w, w->p->objects.items[i].path);
        mapping.build_id = string_index(w, w->p->objects.items[i].build_id);
        mapping.has_functions = mapping.has_files = mapping.has_lines = true; /* ask no binary */
        put_field(w, mappings, &mapping);
    }
}

static Pprof__ValueType type_of(struct pprof_pack *w, const struct profile_event *event)
{
    static const char *const units[] = { "nanoseconds", "microseconds", "milliseconds", "bytes" };
    Pprof__ValueType type = PPROF__VALUE_TYPE__INIT;
    type.type = string_index(w, event->name);
    type.unit = string_index(w, "count");
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strcasestr(event->description, units[i]))
            type.unit = string_index(w, units[i]);
    return type;
}

static void put_meta(struct pprof_pack *w)
{
    const struct profile *p = w->p;
    static const struct profile_event weights = { "samples", "" };
    for (uint32_t e = 0; e < w->type_count; e++) {
        Pprof__ValueType type = type_of(w, e < p->event_count ? &p->events[e] : &weights);
        put_field(w, sample_types, &type);
    }
    for (size_t i = 0; i < p->meta.gaps.count; i++) {
        char *comment = xasprintf("Incomplete: %s", p->meta.gaps.items[i]);
        put_field(w, strings, comment);
        put_field(w, comments, (int64_t)table_append(&w->strings, &(char *){ NULL }));
        free(comment);
    }
    for (size_t i = 0; i < p->meta.remarks.count; i++)
        pprof_pack_comment(w, p->meta.remarks.items[i]);

    Pprof__Profile head = PPROF__PROFILE__INIT;
    Pprof__ValueType first = type_of(w, &p->events[0]);
    head.start_ns = p->meta.start_ns;
    head.duration_ns = p->meta.wall_ns;
    head.default_sample_type = first.type;
    head.period_type = &first;
    if (p->meta.flags & PROFILE_SAMPLED && p->meta.samples > 0) {
        int64_t totals[PROFILE_MAX_EVENTS];
        profile_totals(p, totals);
        head.period = totals[0] / p->meta.samples;
    }
    put_piece(w, &head);
}

static void put_gzipped(const struct buffer *in, struct buffer *out)
{
    enum { GZIP_WINDOW = 15 + 16, MEMORY_LEVEL = 8 };
    z_stream z = { .next_in = (Bytef *)in->data, .avail_in = in->size };
    deflateInit2(&z, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                 Z_DEFAULT_STRATEGY);
    z.avail_out = deflateBound(&z, in->size);
    z.next_out = (Bytef *)buffer_reserve(out, z.avail_out);
    int state = deflate(&z, Z_FINISH);
    assert(state == Z_STREAM_END);
    buffer_commit(out, z.total_out);
    deflateEnd(&z);
}

void pprof_pack_begin(struct pprof_pack *w, const struct profile *p, bool with_weights)
{
    *w = (struct pprof_pack){ .p = p, .type_count = p->event_count + with_weights };
    table_init(&w->strings, sizeof(char *), 0);
    table_init(&w->functions, sizeof(struct profile_position), 0);
    table_init(&w->locations, sizeof(struct profile_position), 0);
    string_index(w, "");
    put_meta(w);
    put_mappings(w);
}

void pprof_pack_end(struct pprof_pack *w, struct buffer *out)
{
    put_gzipped(&w->packed, out);
    buffer_free(&w->packed);
    table_free(&w->strings);
    table_free(&w->functions);
    table_free(&w->locations);
}
