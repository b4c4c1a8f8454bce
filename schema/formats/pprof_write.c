/* pprof_write.c - pprof's gzipped protocol buffers.
 *
 * A Profile is only repeated fields, and messages that follow each other are merged, so each
 * sample, location and string is packed by itself as soon as it is known. */
#include <assert.h>
#include <string.h>
#include <zlib.h>

#include "schema/formats/export.h"
#include "schema/formats/order.h"
#include "schema/formats/pprof.pb-c.h"
#include "schema/formats/stacks.h"

struct writer {
    const struct profile *p;
    struct stacks stacks;
    struct table strings;   /* const char *; rows are pprof's indexes */
    struct table functions; /* a position with only function and file; ids are rows + 1 */
    struct table locations; /* a position with a line too */
    struct buffer packed;
};

#define put_field(w, field, item)                             \
    do {                                                      \
        Pprof__Profile piece_ = PPROF__PROFILE__INIT;         \
        piece_.field = (__typeof__(*piece_.field)[]){ item }; \
        piece_.n_##field = 1;                                 \
        put_piece(w, &piece_);                                \
    } while (0)

static void put_piece(struct writer *w, const Pprof__Profile *piece)
{
    char *room = buffer_reserve(&w->packed, pprof__profile__get_packed_size(piece));
    buffer_commit(&w->packed, pprof__profile__pack(piece, (uint8_t *)room));
}

/* text must outlive the writer. */
static int64_t string_index(struct writer *w, const char *text)
{
    uint32_t known = w->strings.count, row = table_intern(&w->strings, &text);
    if (row == known)
        put_field(w, strings, (char *)text);
    return row;
}

static uint64_t function_id(struct writer *w, uint32_t number, uint32_t file)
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

static uint64_t location_id(struct writer *w, uint32_t function, uint32_t file, uint32_t number)
{
    struct profile_position key = { .function = function, .file = file, .line = number };
    uint32_t known = w->locations.count, row = table_intern(&w->locations, &key);
    if (row == known) {
        Pprof__Line line = PPROF__LINE__INIT;
        line.function = function_id(w, function, file);
        line.line = number;
        Pprof__Location location = PPROF__LOCATION__INIT;
        location.id = row + 1;
        location.mapping = w->p->functions.items[function].object;
        location.lines = (Pprof__Line *[]){ &line };
        location.n_lines = 1;
        put_field(w, locations, &location);
    }
    return row + 1;
}

static void put_sample(struct writer *w, uint32_t frame, const struct profile_position *at,
                       int64_t *cost)
{
    uint64_t locations[STACKS_MAX_DEPTH] = { location_id(w, at->function, at->file, at->line) };
    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    sample.locations = locations;
    sample.n_locations = 1;
    while ((frame = w->stacks.frames.items[frame].parent)) {
        uint32_t function = w->stacks.frames.items[frame].function;
        const struct profile_function *f = &w->p->functions.items[function];
        locations[sample.n_locations++] = location_id(w, function, f->file, f->line);
    }
    sample.values = cost;
    sample.n_values = w->p->event_count;
    put_field(w, samples, &sample);
}

/* We know what each line cost and what each stack cost, but not each line in each stack. Pouring
 * the lines of a function into its stacks, one after the other, keeps both sums exact. Each event
 * has got as far as frames[event]. The last frame takes all that is left. */
static void pour_line(struct writer *w, const struct profile_position *at, int64_t *cost,
                      uint32_t *frames)
{
    uint32_t event_count = w->p->event_count;
    for (uint32_t lead = 0; lead < event_count;) {
        if (!cost[lead]) {
            lead++;
            continue;
        }
        uint32_t frame = frames[lead], next = w->stacks.frames.items[frame].next;
        int64_t poured[PROFILE_MAX_EVENTS] = { 0 }, any = 0;
        for (uint32_t e = lead; e < event_count; e++) {
            int64_t *room = &w->stacks.self[(size_t)frame * event_count + e];
            if (frames[e] != frame)
                continue;
            any |= poured[e] = next && cost[e] > *room ? (*room > 0 ? *room : 0) : cost[e];
            cost[e] -= poured[e];
            cost_add(room, &(int64_t){ (int64_t)(0 - (uint64_t)poured[e]) }, 1);
            if (cost[e])
                frames[e] = next;
        }
        if (any)
            put_sample(w, frame, at, poured);
    }
}

static struct table sum_lines(const struct profile *p)
{
    struct table lines;
    table_init(&lines, sizeof(struct profile_position), p->event_count * sizeof(int64_t));
    for (size_t i = 0; i < p->parts.count; i++) {
        const struct table *self = &p->parts.items[i]->self;
        for (uint32_t row = 0; row < self->count; row++) {
            struct profile_position at = *(const struct profile_position *)table_key(self, row);
            at.address = at.inlined = 0;
            cost_add(table_at(&lines, &at), table_value(self, row), p->event_count);
        }
    }
    return lines;
}

static void put_samples(struct writer *w)
{
    struct table lines = sum_lines(w->p);
    uint32_t *order = rows_in_order(w->p, &lines);
    uint32_t function = UINT32_MAX, frames[PROFILE_MAX_EVENTS] = { 0 };
    for (uint32_t i = 0; i < lines.count; i++) {
        const struct profile_position *at = table_key(&lines, order[i]);
        for (uint32_t e = 0; at->function != function && e < w->p->event_count; e++)
            frames[e] = w->stacks.first[at->function];
        function = at->function;
        pour_line(w, at, table_value(&lines, order[i]), frames);
    }
    free(order);
    table_free(&lines);
}

/* The object that the command names, else the first. */
static size_t find_program(const struct profile *p)
{
    char *program = xasprintf("%.*s", (int)strcspn(p->meta.command, " "), p->meta.command);
    size_t found = p->objects.count - 1;
    while (found > 1 && strcmp(basename(p->objects.items[found].path), basename(program)) != 0)
        found--;
    free(program);
    return found;
}

/* pprof takes the first mapping for the program. */
static void put_mappings(struct writer *w)
{
    size_t program = find_program(w->p);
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

static Pprof__ValueType type_of(struct writer *w, const struct profile_event *event)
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

static void put_meta(struct writer *w)
{
    const struct profile *p = w->p;
    for (uint32_t e = 0; e < p->event_count; e++) {
        Pprof__ValueType type = type_of(w, &p->events[e]);
        put_field(w, sample_types, &type);
    }
    for (size_t i = 0; i < p->meta.gaps.count; i++) {
        char *comment = xasprintf("Incomplete: %s", p->meta.gaps.items[i]);
        put_field(w, strings, comment);
        put_field(w, comments, (int64_t)table_append(&w->strings, &(char *){ NULL }));
        free(comment);
    }
    for (size_t i = 0; i < p->meta.remarks.count; i++)
        put_field(w, comments, string_index(w, p->meta.remarks.items[i]));
    if (w->stacks.estimated)
        put_field(w, comments,
                  string_index(w, "The stacks are estimated from the costs of calls."));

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

void export_pprof(const struct profile *p, struct buffer *out)
{
    struct writer w = { .p = p, .stacks = stacks_new(p) };
    table_init(&w.strings, sizeof(char *), 0);
    table_init(&w.functions, sizeof(struct profile_position), 0);
    table_init(&w.locations, sizeof(struct profile_position), 0);
    string_index(&w, "");
    put_meta(&w);
    put_mappings(&w);
    put_samples(&w);
    put_gzipped(&w.packed, out);

    buffer_free(&w.packed);
    table_free(&w.strings);
    table_free(&w.functions);
    table_free(&w.locations);
    stacks_free(&w.stacks);
}
