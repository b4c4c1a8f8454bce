#include "agent/symbols/languages/v8_heap.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum {
    OLDEST_MAJOR = 10,
    MAX_STRING_STEPS = 64,
    MAX_INLINED_LOCAL_NAMES = 75, /* from there on, a scope keeps them in one hash table */
    CHUNK_CHARACTERS = 8192,
    MAX_KEPT_BYTES = 1 << 18,
    MAX_SOURCE_CHARACTERS = 64 << 20,
};

/* The bits of a string's type. */
enum { SEQUENTIAL, CONS, EXTERNAL, SLICED, THIN = 5, FORM = 7, ONE_BYTE = 8, UNCACHED = 16 };

struct characters {
    uint64_t address, count, width;
};

/* How many lines have ended by the end of each chunk of a source. */
struct line_counts {
    VECTOR(uint32_t) ends;
};

int v8_heap_open(struct runtime *rt, struct error *err)
{
#define FACT_ROW(name, unpublished, ...) { unpublished, { __VA_ARGS__ } },
    static const struct {
        int32_t unpublished;
        const char *names[3];
    } rows[] = { V8_FACTS(FACT_ROW) };
    struct v8 *v8 = rt->state;
    table_init(&v8->sources, sizeof(struct characters), sizeof(struct line_counts));
    v8->major = remote_int(rt->remote, rt->find(rt, rt->kind->mark));
    if (!v8->major)
        return error_set(err, EAGAIN, "its memory cannot be read");
    snprintf(rt->version, sizeof rt->version, "%d.%d", v8->major,
             remote_int(rt->remote, rt->find(rt, "_ZN2v88internal7Version6minor_E")));
    if (v8->major < OLDEST_MAJOR)
        return error_set(err, ENOTSUP, "it is older than V8 %d (Node.js 18)", OLDEST_MAJOR);
    for (size_t i = 0; i < V8_FACT_COUNT; i++) {
        uint64_t address = 0;
        for (size_t n = 0; !address && n < COUNT_OF(rows->names) && rows[i].names[n]; n++) {
            char symbol[128];
            snprintf(symbol, sizeof symbol, "v8dbg_%s", rows[i].names[n]);
            address = rt->find(rt, symbol);
        }
        if (!address && rows[i].unpublished == V8_NEEDED)
            return error_set(err, ENOTSUP, "it does not publish v8dbg_%s", rows[i].names[0]);
        v8->facts[i] = address ? remote_int(rt->remote, address) : rows[i].unpublished;
    }
    if (v8->facts[V8_TAGGED_SIZE] != sizeof(uint64_t))
        return error_set(err, ENOTSUP, "it was built with compressed pointers");
    return 0;
}

static void forget_lines(struct v8 *v8)
{
    for (uint32_t row = 0; row < v8->sources.count; row++)
        vector_free(&((struct line_counts *)table_value(&v8->sources, row))->ends);
    table_free(&v8->sources);
    v8->kept_bytes = 0;
}

void v8_heap_close(struct runtime *rt)
{
    forget_lines(rt->state);
}

/* The second bit marks a weak pointer. */
uint64_t v8_field(struct runtime *rt, uint64_t object, int64_t offset)
{
    return object & 1 ? remote_word(rt->remote, (object & ~UINT64_C(3)) + offset) : 0;
}

static uint64_t field(struct runtime *rt, uint64_t object, enum v8_fact offset)
{
    return v8_field(rt, object, v8_fact(rt, offset));
}

int v8_type(struct runtime *rt, uint64_t object)
{
    uint64_t map = v8_field(rt, object, 0);
    return v8_field(rt, map, 0) & 1 ? (uint16_t)field(rt, map, V8_MAP_TYPE) : -1;
}

uint32_t v8_array_length(struct runtime *rt, uint64_t array)
{
    return field(rt, array, V8_ARRAY_LENGTH) >> 32;
}

uint64_t v8_array_item(struct runtime *rt, uint64_t array, uint64_t index)
{
    return index < v8_array_length(rt, array)
               ? v8_field(rt, array, v8_fact(rt, V8_ARRAY_DATA) + 8 * (int64_t)index)
               : 0;
}

/* The collector overwrites only the first word of an object that it moves. */
uint64_t v8_shared_of(struct runtime *rt, uint64_t closure)
{
    uint64_t shared = field(rt, closure, V8_CLOSURE_SHARED);
    return v8_type(rt, shared) == v8_fact(rt, V8_SHARED_TYPE) ? shared : 0;
}

/* The type of a string, or -1. */
static int string_type(struct runtime *rt, uint64_t object)
{
    int type = v8_type(rt, object);
    return type < v8_fact(rt, V8_FIRST_NONSTRING) ? type : -1;
}

static uint32_t string_length(struct runtime *rt, uint64_t string)
{
    return string_type(rt, string) < 0 ? 0 : (uint32_t)field(rt, string, V8_STRING_LENGTH);
}

/* The run of characters that starts at an index of a string; none if that cannot be found. */
static struct characters characters_at(struct runtime *rt, uint64_t string, uint64_t index)
{
    uint64_t count = string_length(rt, string) - index;
    for (int type, left = MAX_STRING_STEPS; left-- && (type = string_type(rt, string)) >= 0;) {
        uint64_t width = type & ONE_BYTE ? 1 : 2, start = 0, length = string_length(rt, string);
        if (index >= length)
            break;
        count = MIN(count, length - index);
        if ((type & FORM) == SEQUENTIAL) {
            start = string - 1 + v8_fact(rt, V8_STRING_CHARACTERS);
        } else if ((type & FORM) == EXTERNAL && !(type & UNCACHED)) {
            start = v8_field(rt, string, v8_fact(rt, V8_EXTERNAL_RESOURCE) + 8);
        } else if ((type & FORM) == CONS) {
            uint64_t first = field(rt, string, V8_CONS_FIRST), split = string_length(rt, first);
            string = index < split ? first : field(rt, string, V8_CONS_SECOND);
            index -= index < split ? 0 : split;
        } else if ((type & FORM) == SLICED) {
            index += field(rt, string, V8_SLICE_OFFSET) >> 32;
            string = field(rt, string, V8_SLICE_PARENT);
        } else {
            string = (type & FORM) == THIN ? field(rt, string, V8_THIN_ACTUAL) : 0;
        }
        if (start)
            return (struct characters){ start + index * width, count, width };
    }
    return (struct characters){ 0 };
}

static void read_string(struct runtime *rt, uint64_t string, struct buffer *out)
{
    struct characters run;
    for (uint64_t at = 0; at < REMOTE_MAX_TEXT && (run = characters_at(rt, string, at)).count;
         at += run.count)
        remote_characters(rt->remote, run.address, run.count, run.width, out);
}

static uint32_t count_line_ends(struct runtime *rt, struct characters source, uint64_t from,
                                uint64_t count)
{
    uint8_t chunk[2 * CHUNK_CHARACTERS];
    size_t size = count * source.width;
    uint32_t ends = 0;
    remote_read(rt->remote, source.address + from * source.width, chunk, size);
    for (const uint8_t *c = chunk; (c = memchr(c, '\n', chunk + size - c)); c++)
        ends += source.width == 1 || ((c - chunk) % 2 == 0 && !c[1]);
    return ends;
}

/* V8 knows where the lines of a script end only once somebody has asked it. */
static uint32_t line_of(struct runtime *rt, uint64_t script, uint64_t position)
{
    struct v8 *v8 = rt->state;
    struct characters source = characters_at(rt, field(rt, script, V8_SCRIPT_SOURCE), 0);
    if (position >= source.count || position > MAX_SOURCE_CHARACTERS)
        return 0;
    uint32_t line = 1 + (v8_field(rt, script, v8_fact(rt, V8_SCRIPT_NAME) + 8) >> 32);
    uint64_t chunk = position / CHUNK_CHARACTERS;
    line += count_line_ends(rt, source, chunk * CHUNK_CHARACTERS, position % CHUNK_CHARACTERS);
    if (!chunk)
        return line;
    if (v8->kept_bytes > MAX_KEPT_BYTES)
        forget_lines(v8);
    struct line_counts *known = table_at(&v8->sources, &source);
    v8->kept_bytes += known->ends.count ? 0 : v8->sources.row_size;
    for (size_t i = known->ends.count; i < chunk; i++, v8->kept_bytes += sizeof line) {
        uint32_t ends = count_line_ends(rt, source, i * CHUNK_CHARACTERS, CHUNK_CHARACTERS);
        vector_push(&known->ends, ends + (i ? known->ends.items[i - 1] : 0));
    }
    return line + known->ends.items[chunk - 1];
}

static uint64_t scope_slot(struct runtime *rt, uint64_t scope, uint64_t index)
{
    return v8_field(rt, scope, 8 + 8 * (int64_t)index);
}

/* After the names and the modes of its variables, a scope has the function's name, a number, and
 * for a function the name that was inferred from where it stands. Its position comes after those,
 * or since V8 12.5 before them all. Returns the position. */
static uint64_t read_scope(struct runtime *rt, uint64_t scope, struct buffer *name)
{
    uint64_t locals_at = v8_fact(rt, V8_SCOPE_LOCALS), first = v8_fact(rt, V8_SCOPE_VARIABLES);
    uint64_t locals = scope_slot(rt, scope, locals_at) >> 32;
    uint64_t at = first + locals + (locals < MAX_INLINED_LOCAL_NAMES ? locals : 1);
    uint64_t inferred = scope_slot(rt, scope, at + 2);
    uint64_t position_at = first > locals_at + 1 ? locals_at + 1 : at + 2 + (inferred & 1);
    uint64_t position = scope_slot(rt, scope, position_at);
    position = position & 1 ? 0 : position >> 32;
    if (position) {
        read_string(rt, scope_slot(rt, scope, at), name);
        read_string(rt, name->size ? 0 : inferred, name);
    }
    return position;
}

static uint32_t name_shared(struct runtime *rt, uint64_t shared)
{
    uint64_t script = field(rt, shared, V8_SHARED_SCRIPT);
    uint64_t scope = field(rt, shared, V8_SHARED_NAME);
    if (v8_type(rt, shared) != v8_fact(rt, V8_SHARED_TYPE) ||
        v8_type(rt, script) != v8_fact(rt, V8_SCRIPT_TYPE) ||
        v8_type(rt, scope) != v8_fact(rt, V8_SCOPE_TYPE))
        return 0;
    struct buffer name = { 0 }, file = { 0 };
    uint64_t position = read_scope(rt, scope, &name);
    uint32_t line = line_of(rt, script, position);
    if (!name.size && position)
        buffer_printf(&name, "(anonymous):%u", line);
    read_string(rt, field(rt, script, V8_SCRIPT_NAME), &file);
    size_t scheme = file.size && strncmp(file.data, "file:///", 8) == 0 ? 7 : 0;
    struct catalog_function f = { LANGUAGE_JAVASCRIPT, name.size ? name.data : "(top level)",
                                  file.size ? file.data + scheme : NULL, line };
    uint32_t function = catalog_add(rt->catalog, f);
    buffer_free(&name);
    buffer_free(&file);
    return function;
}

uint32_t v8_function(struct runtime *rt, uint64_t shared)
{
    struct memo_key key = { shared, V8_ASKED_SHARED };
    uint32_t function = 0;
    if (!(shared & 1) || remote_recall(rt->remote, key, &function, sizeof function))
        return function;
    int64_t from = v8_fact(rt, V8_SHARED_NAME), to = v8_fact(rt, V8_SHARED_SCRIPT) + INT64_C(16);
    if ((function = name_shared(rt, shared)))
        remote_remember(rt->remote, key, (shared & ~UINT64_C(3)) + from, to - from, &function,
                        sizeof function);
    return function;
}
