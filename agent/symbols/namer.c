#include "agent/symbols/namer.h"

#include <string.h>

#include "agent/symbols/addresses.h"
#include "agent/symbols/languages/jitdump.h"
#include "agent/symbols/perf_map.h"
#include "agent/symbols/runtimes.h"

/* In generated code, a call target further back than this says nothing about an address. */
enum { MAX_GENERATED_FUNCTION_BYTES = 1 << 16 };

/* An address outside every extent, or in a PLT stub that is a function of its own. */
struct stray {
    uint64_t address, start;
    uint64_t part_of; /* a stretch begins here, of the function that has this stray; or 0 */
    char *name;       /* from a log of generated code */
    uint32_t function, called;
};

struct named_object {
    struct image *image;
    uint32_t number;     /* in the profile */
    uint32_t *functions; /* for each owning extent: 0, then NOTED, then its number */
    VECTOR(uint32_t) noted;
    uint32_t last_extent, next_stray; /* places come in runs */
    struct table strays;              /* address -> the rest of a stray; sorted once resolved */
    /* For each string and inlined call of its lines, the profile's number; 0 until used. */
    uint32_t *files, *inlines;
};
#define NOTED UINT32_MAX

struct namer {
    struct symbols *symbols;
    struct profile *profile;
    bool lines, one_to_one;
    VECTOR(struct named_object *) objects; /* by image number; NULL where unused */
};

struct namer *namer_new(struct symbols *s, struct profile *profile, bool lines)
{
    pthread_mutex_lock(&s->naming);
    struct namer *n = xcalloc(1, sizeof *n);
    *n = (struct namer){ .symbols = s, .profile = profile, .lines = lines, .one_to_one = true };
    pthread_mutex_lock(&s->lock);
    n->objects.count = s->images.count;
    pthread_mutex_unlock(&s->lock);
    n->objects.items = xcalloc(n->objects.count, sizeof(struct named_object *));
    return n;
}

void namer_free(struct namer *n)
{
    for (size_t i = 0; i < n->objects.count; i++) {
        struct named_object *o = n->objects.items[i];
        if (!o)
            continue;
        free(o->functions);
        vector_free(&o->noted);
        table_free(&o->strays);
        free(o->files);
        free(o->inlines);
        free(o);
    }
    vector_free(&n->objects);
    if (n->lines) /* a live view would write all again each second */
        symbols_save(n->symbols);
    pthread_mutex_unlock(&n->symbols->naming);
    free(n);
}

/* A download can take long, so it waits for the first dump, when no thread waits for us. */
static struct image *fullest_image(struct namer *n, struct image *image)
{
    if (n->lines && !image->has_lines && !image->trouble && !image->fuller &&
        !image->object.generated)
        image->fuller = symbols_add_fuller(n->symbols, image);
    return image->fuller ? image->fuller : image;
}

static bool wants_lines(const struct namer *n, const struct named_object *o)
{
    return n->lines && o->image->has_lines;
}

static struct named_object *object_of(struct namer *n, struct place place)
{
    struct named_object **slot =
        &n->objects.items[place.object < n->objects.count ? place.object : 0];
    if (!*slot) {
        struct named_object *o = *slot = xcalloc(1, sizeof *o);
        o->image = fullest_image(n, symbols_image(n->symbols, slot - n->objects.items));
        o->functions = xcalloc(o->image->object.extent_count, sizeof *o->functions);
        table_init(&o->strays, sizeof(uint64_t), sizeof(struct stray) - sizeof(uint64_t));
        if (wants_lines(n, o))
            lines_load(n->symbols, o->image);
    }
    return *slot;
}

static uint32_t owner_of(const struct namer *n, struct named_object *o, uint64_t address)
{
    const struct image *image = o->image;
    if (!image->object.extent_count)
        return NO_EXTENT;
    const struct extent *extent = &image->object.extents[o->last_extent];
    if (address - extent->start >= extent->size)
        extent = object_find_extent(&image->object, address);
    if (!extent || (extent->kind == EXTENT_PLT && n->symbols->stubs_apart))
        return NO_EXTENT;
    o->last_extent = extent - image->object.extents;
    return image->owners[o->last_extent];
}

static struct stray *stray_of(struct named_object *o, uint64_t address)
{
    return table_key(&o->strays, table_intern(&o->strays, &address));
}

static void note_line(const struct namer *n, struct named_object *o, uint64_t address)
{
    if (wants_lines(n, o))
        lines_want(&o->image->lines, address);
}

static struct stray *note(struct namer *n, struct place place)
{
    struct named_object *o = object_of(n, place);
    uint32_t owner = owner_of(n, o, place.address);
    if (owner == NO_EXTENT)
        return stray_of(o, place.address);
    if (!o->functions[owner]) {
        o->functions[owner] = NOTED;
        vector_push(&o->noted, owner);
        note_line(n, o, o->image->object.extents[owner].start);
    }
    return NULL;
}

void namer_note_function(struct namer *n, struct place place)
{
    note(n, place);
}

void namer_note_entry(struct namer *n, struct place place)
{
    struct stray *stray = note(n, place);
    if (stray)
        stray->called = true;
}

/* Of two functions that have shared an address, the later has it. */
void namer_note_stretch(struct namer *n, struct place start, struct place function)
{
    struct stray *stray = start.object == function.object ? note(n, function) : NULL;
    if (!stray)
        return;
    stray->part_of = function.address;
    stray = note(n, start);
    if (stray && stray->part_of != stray->address && stray->part_of < function.address)
        stray->part_of = function.address;
}

void namer_note_position(struct namer *n, struct place place)
{
    note(n, place);
    note_line(n, object_of(n, place), place.address);
}

static const char *string_of(const struct named_object *o, uint32_t string)
{
    return string ? o->image->lines.strings.items[string - 1] : NULL;
}

static uint32_t file_number(struct namer *n, struct named_object *o, uint32_t string)
{
    if (string && !o->files[string]) {
        const char *path = string_of(o, string);
        size_t known = n->profile->files.count;
        uint32_t number = o->files[string] = profile_file(n->profile, path);
        struct stat status;
        if (number == known && path[0] == '/' && stat(path, &status) == 0)
            n->profile->files.items[number].mtime_ns =
                status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
    }
    return o->files[string];
}

static struct source_line line_of(const struct namer *n, struct named_object *o, uint64_t address)
{
    return wants_lines(n, o) ? lines_find(&o->image->lines, address) : (struct source_line){ 0 };
}

static uint32_t add_function(struct namer *n, struct named_object *o, const char *name,
                             uint64_t start)
{
    /* The first instruction may have been inlined from a header, which is not the function's. */
    struct source_line entry = line_of(n, o, start);
    for (uint32_t row = entry.inlined; row;) {
        struct wire_inline call = lines_inline(&o->image->lines, row);
        entry = (struct source_line){ .file = call.call_file, .line = call.call_line };
        row = call.parent;
    }
    char *unnamed = name && name[0] ? NULL : image_offset_name(o->image, start);
    uint32_t number =
        profile_function(n->profile, unnamed ?: name, o->number, file_number(n, o, entry.file));
    free(unnamed);
    struct profile_function *function = &n->profile->functions.items[number];
    if (!function->address) {
        function->address = start;
        function->line = entry.line;
    }
    return number;
}

static void name_strays(void *object, uint64_t start, uint64_t size, const char *name)
{
    struct named_object *o = object;
    struct stray *strays = (struct stray *)o->strays.rows;
    size_t count = o->strays.count, first = addresses_below(strays, count, sizeof *strays, start);
    for (size_t i = first; i < count && strays[i].address - start < size; i++) {
        free(strays[i].name);
        strays[i].name = xstrdup(name);
        strays[i].start = start;
    }
}

/* Returns whether the process keeps a log of its generated code. */
static bool name_from_logs(struct named_object *o)
{
    FILE *map = perf_map_open(o->image);
    for (struct perf_map_entry entry; map && perf_map_next(map, &entry);)
        name_strays(o, entry.start, entry.size, entry.name);
    if (map)
        fclose(map);
    return jitdump_read(o->image->jitdump_fd, &(off_t){ 0 }, name_strays, o) || map;
}

static uint32_t add_stub(struct namer *n, struct named_object *o, uint64_t start)
{
    char *offset = image_offset_name(o->image, start), *name = xasprintf("%s [PLT]", offset);
    uint32_t function = add_function(n, o, name, start);
    free(name);
    free(offset);
    return function;
}

/* The function of a nameless stray starts at the last call target, if that is in the same gap
 * between extents; else where the gap does. */
static uint32_t add_nameless(struct namer *n, struct named_object *o, uint64_t address,
                             uint64_t last_called)
{
    const struct image *image = o->image;
    if (image->object.generated)
        return last_called && address - last_called < MAX_GENERATED_FUNCTION_BYTES
                   ? add_function(n, o, NULL, last_called)
                   : add_function(n, o, image->object.path, 0);
    const struct extent *stubs = object_find_extent(&image->object, address);
    if (stubs)
        return add_stub(n, o, last_called > stubs->start ? last_called : stubs->start);
    uint32_t before = object_extent_before(&image->object, address);
    uint64_t gap = before == NO_EXTENT
                       ? 0
                       : image->object.extents[before].start + image->object.extents[before].size;
    return add_function(n, o, NULL, last_called > gap ? last_called : gap);
}

/* Code need not follow its function's entry: a jump may have led past another's. */
static void join_stretches(struct stray *strays, size_t count)
{
    const struct stray *entry = NULL;
    for (struct stray *stray = strays; stray < strays + count; stray++) {
        if (stray->name || stray->called || stray->part_of == stray->address)
            entry = NULL;
        else if (stray->part_of)
            entry = &strays[addresses_below(strays, count, sizeof *strays, stray->part_of)];
        if (entry)
            stray->function = entry->function;
    }
}

static void resolve_strays(struct namer *n, struct named_object *o)
{
    struct stray *strays = (struct stray *)o->strays.rows;
    size_t count = o->strays.count;
    addresses_sort(strays, count, sizeof *strays);
    if (o->image->is_language) {
        for (struct stray *stray = strays; stray < strays + count; stray++)
            stray->function =
                runtimes_add_function(n->symbols, n->profile, o->number, stray->address);
        return;
    }
    if (o->image->object.generated && name_from_logs(o))
        n->profile->objects.items[o->number].has_symbols = true;
    uint64_t last_called = 0;
    for (struct stray *stray = strays; stray < strays + count; stray++) {
        if (stray->name || stray->called)
            last_called = stray->name ? 0 : stray->address;
        stray->function = stray->name ? add_function(n, o, stray->name, stray->start)
                                      : add_nameless(n, o, stray->address, last_called);
    }
    join_stretches(strays, count);
    for (struct stray *stray = strays; stray < strays + count; stray++)
        free(stray->name);
}

static void remark_on(struct namer *n, const char *path, const char *trouble)
{
    char *remark = xasprintf("%s: %s", path, trouble);
    profile_remark(n->profile, remark);
    free(remark);
}

static void add_object(struct namer *n, struct named_object *o)
{
    const struct image *image = o->image;
    size_t known = n->profile->objects.count;
    o->number =
        profile_object(n->profile, image->object.path, image_build_id(n->symbols, o->image));
    n->one_to_one &= o->number == known;
    n->profile->objects.items[o->number].has_symbols |= image->has_symbols;
    n->profile->objects.items[o->number].has_lines |= image->has_lines;
    if (n->lines)
        image_keep_code(n->symbols, o->image, &n->profile->objects.items[o->number]);
    if (image->trouble)
        remark_on(n, image->object.path, image->trouble);
}

static void remark_on_unreadable(struct namer *n)
{
    pthread_mutex_lock(&n->symbols->lock);
    if (n->symbols->program_fd < 0)
        remark_on(n, "livegrind-symbols",
                  "it is missing, so functions have no names; install livegrind again");
    else if (n->symbols->unreadable)
        remark_on(n, n->symbols->unreadable, n->symbols->unreadable_cause);
    pthread_mutex_unlock(&n->symbols->lock);
}

static void resolve_object(struct namer *n, struct named_object *o)
{
    struct image *image = o->image;
    if (!image_fetch_names(n->symbols, image, o->noted.items, o->noted.count))
        image->trouble = "some of its symbols could not be read";
    lines_fetch(n->symbols, image);
    o->files = xcalloc(1 + image->lines.strings.count, sizeof *o->files);
    o->inlines = xcalloc(1 + (size_t)image->lines.inline_count, sizeof *o->inlines);
    add_object(n, o);
    for (const uint32_t *owner = o->noted.items; owner < o->noted.items + o->noted.count; owner++)
        o->functions[*owner] = add_function(n, o, image_name(n->symbols, image, *owner),
                                            image->object.extents[*owner].start);
    if (o->strays.count)
        resolve_strays(n, o);
}

void namer_resolve(struct namer *n)
{
    remark_on_unreadable(n);
    runtimes_add_remarks(n->symbols, n->profile);
    for (size_t i = 0; i < n->objects.count; i++)
        if (n->objects.items[i])
            resolve_object(n, n->objects.items[i]);
}

uint32_t namer_function(struct namer *n, struct place place)
{
    struct named_object *o = object_of(n, place);
    uint32_t owner = owner_of(n, o, place.address);
    if (owner != NO_EXTENT)
        return o->functions[owner];
    const struct stray *strays = (const struct stray *)o->strays.rows;
    if (o->next_stray >= o->strays.count || strays[o->next_stray].address != place.address)
        o->next_stray = addresses_below(strays, o->strays.count, sizeof *strays, place.address);
    return strays[o->next_stray++].function;
}

static uint32_t add_inline(struct namer *n, struct named_object *o, const struct wire_inline *call,
                           uint32_t parent)
{
    const char *name = string_of(o, call->name);
    uint32_t function =
        profile_function(n->profile, name, o->number, file_number(n, o, call->file));
    if (!n->profile->functions.items[function].line)
        n->profile->functions.items[function].line = call->line;
    struct profile_inline entry = { parent, function, file_number(n, o, call->call_file),
                                    call->call_line };
    return table_intern(&n->profile->inlines, &entry);
}

/* Adds the missing entries of a chain, outermost first. */
static uint32_t inline_number(struct namer *n, struct named_object *o, uint32_t row)
{
    uint32_t chain[WIRE_MAX_INLINE_DEPTH];
    size_t depth = 0;
    for (; row && !o->inlines[row] && depth < COUNT_OF(chain); depth++) {
        chain[depth] = row;
        row = lines_inline(&o->image->lines, row).parent;
    }
    uint32_t number = o->inlines[row];
    while (depth--) {
        struct wire_inline call = lines_inline(&o->image->lines, chain[depth]);
        number = o->inlines[chain[depth]] = add_inline(n, o, &call, number);
    }
    return number;
}

struct profile_position namer_position(struct namer *n, struct place place)
{
    struct named_object *o = object_of(n, place);
    if (o->image->is_language) {
        uint32_t number = namer_function(n, place);
        const struct profile_function *f = &n->profile->functions.items[number];
        return (struct profile_position){ place.address, number, f->file, f->line, 0 };
    }
    struct source_line source = line_of(n, o, place.address);
    return (struct profile_position){ place.address, namer_function(n, place),
                                      file_number(n, o, source.file), source.line,
                                      inline_number(n, o, source.inlined) };
}

bool namer_is_one_to_one(const struct namer *n)
{
    return n->one_to_one;
}
