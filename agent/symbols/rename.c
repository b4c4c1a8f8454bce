#include "agent/symbols/rename.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "agent/symbols/locate.h"
#include "agent/symbols/namer.h"
#include "schema/formats/import.h"
#include "schema/profile/measured.h"

struct renaming {
    struct profile *profile;
    struct namer *namer;
    const struct image **images; /* for each object of the profile: what names it, or NULL */
    bool resolved;               /* the first pass only notes the places */
};

/* The object itself, if this machine has the same build of it, or the profile does not say which.
 */
static int open_same_build(struct symbols *s, const struct profile_object *object,
                           struct wire_identity *identity)
{
    int fd = locate_regular(-1, object->path, 0);
    if (fd < 0)
        return -1;
    char checksum_text[16] = "";
    uint32_t checksum;
    if (symbols_identify(s, fd, identity)) {
        if (!identity->build_id[0] && symbols_checksum(s, fd, &checksum))
            snprintf(checksum_text, sizeof checksum_text, "%08x", checksum);
        const char *id = identity->build_id[0] ? identity->build_id : checksum_text;
        if (!object->build_id[0] || strcmp(id, object->build_id) == 0)
            return fd;
    }
    close(fd);
    return -1;
}

/* `nameless`: the profile knows the object's code only by offsets, so any symbol is a gain. */
static const struct image *find_image(struct symbols *s, const struct profile_object *object,
                                      bool nameless, const char *const *directories)
{
    const char *id = object->build_id;
    if ((object->has_symbols && object->has_lines) || (!id[0] && !nameless) ||
        id[strspn(id, "0123456789abcdef")])
        return NULL;
    struct wire_identity identity;
    struct reader_object files = { .fds = { open_same_build(s, object, &identity) } };
    if (files.fds[FILE_MAIN] < 0) {
        identity = (struct wire_identity){ 0 };
        snprintf(identity.build_id, sizeof identity.build_id, "%s", id);
    }
    struct debug_search search = { object->path, &identity, -1, directories, NULL };
    locate_debug_files(s, &search, files.fds);
    if (files.fds[FILE_DEBUG] < 0)
        locate_debug_downloads(s, identity.build_id, files.fds);
    if (files.fds[FILE_DEBUG] < 0 && !identity.has_lines &&
        (!nameless || files.fds[FILE_MAIN] < 0)) {
        if (files.fds[FILE_MAIN] >= 0)
            close(files.fds[FILE_MAIN]);
        return NULL;
    }
    if (files.fds[FILE_MAIN] < 0)
        files.fds[FILE_MAIN] = dup(files.fds[FILE_DEBUG]);
    return symbols_add(s, &search, &files);
}

/* The place in a function's object, or none. */
static struct place place_in(const struct renaming *r, const struct profile_function *function,
                             uint64_t address)
{
    const struct image *image = r->images[function->object];
    return image && address ? (struct place){ image->object.number, address } : (struct place){ 0 };
}

/* Where a function is that is only an offset in a file, or 0. */
static uint64_t nameless_address(const struct renaming *r, const struct profile_function *function)
{
    const struct image *image = r->images[function->object];
    uint64_t offset = image ? import_nameless_offset(r->profile, function) : 0;
    for (uint32_t i = 0; offset && i < image->identity.segment_count; i++) {
        const struct wire_segment *segment = &image->identity.segments[i];
        if (segment->executable && offset - segment->offset < segment->size)
            return segment->address + offset - segment->offset;
    }
    return 0;
}

static uint32_t rename_function(const struct renaming *r, uint32_t number)
{
    const struct profile_function *function = &r->profile->functions.items[number];
    struct place entry = place_in(r, function, function->address ?: nameless_address(r, function));
    if (!entry.object)
        return number;
    if (r->resolved)
        return namer_function(r->namer, entry);
    (function->address ? namer_note_entry : namer_note_function)(r->namer, entry);
    return number;
}

static void rename_position(const struct renaming *r, struct profile_position *position)
{
    const struct profile_function *function = &r->profile->functions.items[position->function];
    struct place place = place_in(r, function, position->address ?: nameless_address(r, function));
    if (!place.object)
        position->function = rename_function(r, position->function);
    else if (r->resolved)
        *position = namer_position(r->namer, place);
    else
        namer_note_position(r->namer, place);
}

union key {
    struct profile_position position;
    struct profile_call call;
    struct profile_path path;
    struct profile_jump jump;
    uint64_t function;
};

static void rename_key(const struct renaming *r, const struct profile_part *part,
                       const struct table *table, union key *key, const uint32_t *new_rows)
{
    if (table == &part->self) {
        rename_position(r, &key->position);
    } else if (table == &part->calls) {
        rename_position(r, &key->call.site);
        key->call.callee = rename_function(r, key->call.callee);
    } else if (table == &part->jumps) {
        rename_position(r, &key->jump.from);
        rename_position(r, &key->jump.to);
    } else if (table == &part->paths) {
        key->path.function = rename_function(r, key->path.function);
        if (key->path.parent != PROFILE_NO_PARENT)
            key->path.parent = new_rows[key->path.parent];
    } else {
        key->function = rename_function(r, key->function);
    }
}

/* A fragment that turns out to be part of a function is in its inclusive cost already. */
static void keep_larger(int64_t *counts, const int64_t *other, size_t count)
{
    for (size_t i = 0; i < count; i++)
        counts[i] = other[i] > counts[i] ? other[i] : counts[i];
}

static void rename_table(const struct renaming *r, struct profile_part *part, struct table *table)
{
    size_t value_size = table->row_size - table->key_size, count = value_size / sizeof(int64_t);
    uint32_t *new_rows = xcalloc(table->count, sizeof *new_rows);
    struct table renamed;
    table_init(&renamed, table->key_size, value_size);
    for (uint32_t row = 0; row < table->count; row++) {
        union key key;
        memcpy(&key, table_key(table, row), table->key_size);
        rename_key(r, part, table, &key, new_rows);
        if (!r->resolved)
            continue;
        new_rows[row] = table_intern(&renamed, &key);
        if (table == &part->inclusive)
            keep_larger(table_value(&renamed, new_rows[row]), table_value(table, row), count);
        else
            cost_add(table_value(&renamed, new_rows[row]), table_value(table, row), count);
    }
    free(new_rows);
    if (r->resolved) {
        table_free(table);
        *table = renamed;
    }
}

static void rename_call_path(void *renaming, struct call_path *path)
{
    path->function = rename_function(renaming, path->function);
    rename_position(renaming, &path->site);
}

static void rename_parts(struct renaming *r)
{
    for (size_t i = 0; i < r->profile->measured.count; i++)
        measured_renumber(r->profile->measured.items[i], (struct path_map){ rename_call_path, r });
    for (size_t i = 0; i < r->profile->parts.count; i++) {
        struct profile_part *part = r->profile->parts.items[i];
        struct table *tables[] = { &part->self, &part->calls, &part->jumps, &part->paths,
                                   &part->inclusive };
        for (size_t t = 0; t < COUNT_OF(tables); t++)
            rename_table(r, part, tables[t]);
        if (r->resolved && part->inclusive.count)
            profile_bound_inclusive(r->profile, part);
    }
}

size_t profile_rename(struct profile *p, struct symbols *s, const char *const *directories)
{
    struct renaming r = { .profile = p, .images = xcalloc(p->objects.count, sizeof(void *)) };
    bool *nameless = xcalloc(p->objects.count, sizeof *nameless);
    for (size_t i = 0; i < p->functions.count; i++)
        nameless[p->functions.items[i].object] |=
            import_nameless_offset(p, &p->functions.items[i]) != 0;
    size_t found = 0;
    for (size_t i = 0; i < p->objects.count; i++) {
        r.images[i] = find_image(s, &p->objects.items[i], nameless[i], directories);
        found += r.images[i] != NULL;
    }
    if (found) {
        r.namer = namer_new(s, p, true);
        rename_parts(&r);
        namer_resolve(r.namer);
        r.resolved = true;
        rename_parts(&r);
        namer_free(r.namer);
    }
    free(nameless);
    free(r.images);
    return found;
}
