/* native_read.c - reads the `livegrind` format. */
#include <errno.h>
#include <string.h>
#include <zstd.h>

#include "schema/analysis/cost.h"
#include "schema/formats/formats.h"
#include "schema/formats/native_reader.h"

const char native_too_large[] = "too large";

struct sites {
    const struct table *self;
    uint32_t row;
    struct profile_position last_unlisted;
};

static const char *get_own_text(struct reader *r)
{
    return profile_string(r->p, get_text(r, COLUMN_HEAD));
}

/* The same for the rows of a table, each of which will take `copies` times its size. */
static uint32_t get_row_count(struct reader *r, struct table *t, size_t copies)
{
    uint32_t count = get_count(r, copies * t->row_size);
    table_reserve(t, count);
    return count;
}

static void get_meta(struct reader *r, struct profile_meta *m)
{
    const char **texts[] = { &m->id,   &m->host,   &m->service,   &m->command, &m->trigger,
                             &m->note, &m->engine, &m->cpu_model, &m->locale };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = get_own_text(r);
    int64_t *numbers[] = { &m->start_ns, &m->end_ns,    &m->wall_ns,
                           &m->user_ns,  &m->system_ns, &m->samples };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = (int64_t)get(r, COLUMN_HEAD);
    m->flags = get(r, COLUMN_HEAD);
    for (int level = 0; level < CACHE_LEVELS; level++) {
        m->caches[level].size = get(r, COLUMN_HEAD);
        m->caches[level].ways = get(r, COLUMN_HEAD);
        m->caches[level].line_size = get(r, COLUMN_HEAD);
    }
    for (uint32_t n = below(r, get(r, COLUMN_HEAD), PROFILE_MAX_LABELS + 1); n && !r->fault; n--) {
        const char *key = get_text(r, COLUMN_HEAD);
        profile_label(r->p, key, get_text(r, COLUMN_HEAD));
    }
    for (uint32_t n = get_count(r, MEMORY_PER_NAME); n && !r->fault; n--) {
        const char *remark = get_own_text(r);
        vector_push(&m->remarks, remark);
    }
}

static void get_events(struct reader *r, uint32_t count)
{
    for (uint32_t e = 0; e < count; e++) {
        const char *name = get_text(r, COLUMN_HEAD);
        profile_add_event(r->p, name, get_text(r, COLUMN_HEAD));
    }
}

/* Entries keep their numbers, so one that repeats an earlier name is listed again. */
#define entry_numbered(vector, expected, found)      \
    ({                                               \
        uint32_t found_ = (found);                   \
        __auto_type copy_ = (vector)->items[found_]; \
        if (found_ != (expected))                    \
            vector_push(vector, copy_);              \
        &(vector)->items[expected];                  \
    })

static void get_objects(struct reader *r)
{
    for (uint32_t i = 1, count = get_count(r, MEMORY_PER_NAME); i <= count && !r->fault; i++) {
        const char *path = get_text(r, COLUMN_HEAD), *build_id = get_text(r, COLUMN_HEAD);
        struct profile_object *object =
            entry_numbered(&r->p->objects, i, profile_object(r->p, path, build_id));
        uint64_t flags = get(r, COLUMN_HEAD);
        object->has_symbols = flags & 1;
        object->has_lines = flags & 2;
    }
}

static void get_files(struct reader *r)
{
    for (uint32_t i = 1, count = get_count(r, MEMORY_PER_NAME); i <= count && !r->fault; i++) {
        struct profile_file *file =
            entry_numbered(&r->p->files, i, profile_file(r->p, get_text(r, COLUMN_FILE_PATH)));
        file->mtime_ns = (int64_t)get(r, COLUMN_FILE_TIME);
    }
}

static void get_functions(struct reader *r)
{
    struct profile *p = r->p;
    struct profile_function last = { 0 };
    for (uint32_t i = 1, count = get_count(r, MEMORY_PER_NAME); i <= count && !r->fault; i++) {
        const char *name = get_text(r, COLUMN_FUNCTION_NAME);
        uint32_t object = below(r, get(r, COLUMN_FUNCTION_OBJECT), p->objects.count);
        uint32_t file = below(r, get_change(r, COLUMN_FUNCTION_FILE, last.file), p->files.count);
        struct profile_function *f =
            entry_numbered(&p->functions, i, profile_function(p, name, object, file));
        f->line = get_change(r, COLUMN_FUNCTION_LINE, last.line);
        f->address = get_change(r, COLUMN_FUNCTION_ADDRESS, last.address);
        last = *f;
    }
}

static void get_inlines(struct reader *r)
{
    struct profile *p = r->p;
    struct profile_inline entry = { 0 };
    for (uint32_t i = 1, count = get_count(r, sizeof entry); i <= count && !r->fault; i++) {
        uint32_t back = below(r, get(r, COLUMN_INLINE_PARENT), i);
        entry.parent = back ? i - back : 0;
        entry.function =
            below(r, get_change(r, COLUMN_INLINE_FUNCTION, entry.function), p->functions.count);
        entry.file = below(r, get_change(r, COLUMN_INLINE_FILE, entry.file), p->files.count);
        entry.line = get_change(r, COLUMN_INLINE_LINE, entry.line);
        table_append(&p->inlines, &entry);
    }
}

static int64_t get_likely(struct reader *r, unsigned column, int64_t likely)
{
    return swap_likely((int64_t)get(r, column), likely);
}

static void get_self(struct reader *r, struct table *self)
{
    struct profile_position at = { 0 };
    int64_t first = 0;
    for (uint32_t n = get_row_count(r, self, 1); n && !r->fault; n--) {
        get_position(r, COLUMN_SELF, &at);
        int64_t *cost = table_value(self, table_append(self, &at));
        cost[0] = first = (int64_t)get_change(r, cost_column(0, COST_SELF), first);
        for (uint32_t e = 1; e < r->p->event_count; e++)
            cost[e] = get_likely(r, cost_column(e, COST_SELF), first);
    }
}

static int64_t get_site(struct reader *r, struct sites *s, struct profile_position *site)
{
    uint32_t step = below(r, get(r, COLUMN_SITE_ROW), s->self->count - s->row + 1);
    if (step == 0) {
        get_position(r, COLUMN_SITE, &s->last_unlisted);
        *site = s->last_unlisted;
        return 0;
    }
    s->row += step - 1;
    *site = *(const struct profile_position *)table_key(s->self, s->row);
    return *(const int64_t *)table_value(s->self, s->row);
}

static void get_inclusive_cost(struct reader *r, struct profile_inclusive *value, uint64_t calls)
{
    value->calls = (int64_t)calls;
    for (uint32_t e = 0; e < r->p->event_count; e++) {
        uint64_t cost = get(r, cost_column(e, COST_PER_CALL));
        if (calls > 1)
            cost = cost * calls + get(r, cost_column(e, COST_REMAINDER));
        value->cost[e] = (int64_t)cost;
    }
}

/* Reads the value of a call or a function. sum is what is left of the paths' sum for it, or NULL.
 */
static void get_value(struct reader *r, struct profile_inclusive *value,
                      struct profile_inclusive *sum, unsigned count_column, int64_t runs)
{
    uint32_t words = 1 + r->p->event_count;
    if (sum && get(r, COLUMN_AS_PATHS))
        memcpy(value, sum, words * sizeof(int64_t));
    else
        get_inclusive_cost(r, value, get_likely(r, count_column, runs));
    if (sum)
        cost_subtract((int64_t *)sum, (const int64_t *)value, words);
}

static void get_calls(struct reader *r, struct table *calls, struct sites sites)
{
    for (uint32_t n = get_row_count(r, calls, 1); n && !r->fault; n--) {
        struct profile_call call;
        int64_t runs = get_site(r, &sites, &call.site);
        call.callee = below(r, get(r, COLUMN_CALLEE), r->p->functions.count);
        get_value(r, table_value(calls, table_append(calls, &call)),
                  path_sums_of_call(&r->sums, &call), COLUMN_CALL_COUNT, runs);
    }
}

static void get_jumps(struct reader *r, struct table *jumps, struct sites sites)
{
    for (uint32_t n = get_row_count(r, jumps, 1); n && !r->fault; n--) {
        struct profile_jump jump;
        int64_t runs = get_site(r, &sites, &jump.from);
        jump.to = jump.from;
        get_position(r, COLUMN_TARGET, &jump.to);
        struct profile_jump_counts *counts = table_value(jumps, table_append(jumps, &jump));
        counts->executed = get_likely(r, COLUMN_JUMP_EXECUTED, runs);
        counts->taken = get_likely(r, COLUMN_JUMP_TAKEN, runs);
    }
}

static void get_paths(struct reader *r, struct table *paths)
{
    for (uint32_t row = 0, count = get_row_count(r, paths, 3); row < count && !r->fault; row++) {
        uint32_t back = below(r, get(r, COLUMN_PATH_PARENT), row + 1);
        struct profile_path path = {
            .parent = back ? row - back : PROFILE_NO_PARENT,
            .function = below(r, get(r, COLUMN_PATH_FUNCTION), r->p->functions.count),
        };
        int64_t runs = back ? *(const int64_t *)table_value(paths, path.parent) : 0;
        get_inclusive_cost(r, table_value(paths, table_append(paths, &path)),
                           get_likely(r, COLUMN_PATH_COUNT, runs));
    }
    for (uint32_t row = paths->count; row-- > 0;) { /* each was stored without its children */
        const struct profile_path *path = table_key(paths, row);
        const struct profile_inclusive *value = table_value(paths, row);
        if (path->parent != PROFILE_NO_PARENT)
            cost_add(((struct profile_inclusive *)table_value(paths, path->parent))->cost,
                     value->cost, r->p->event_count);
    }
}

static void get_inclusive(struct reader *r, struct table *inclusive)
{
    uint64_t function = 0;
    for (uint32_t n = get_row_count(r, inclusive, 1); n && !r->fault; n--) {
        function =
            below(r, get_change(r, COLUMN_INCLUSIVE_FUNCTION, function), r->p->functions.count);
        get_value(r, table_value(inclusive, table_append(inclusive, &function)),
                  path_sums_of_function(&r->sums, function), COLUMN_INCLUSIVE_COUNT, 0);
    }
}

static void get_part(struct reader *r)
{
    size_t earlier = r->p->parts.count;
    int32_t pid = (int32_t)get(r, COLUMN_HEAD), tid = (int32_t)get(r, COLUMN_HEAD);
    struct profile_part *part = profile_part(r->p, pid, tid);
    if (r->p->parts.count == earlier)
        fail(r, "a part is listed twice");
    if (r->p->event_count == 0)
        fail(r, "it has costs but no events");
    struct sites sites = { .self = &part->self };
    part->command = get_own_text(r);
    get_self(r, &part->self);
    get_paths(r, &part->paths);
    r->sums = path_sums_new(&part->paths);
    get_calls(r, &part->calls, sites);
    get_jumps(r, &part->jumps, sites);
    get_inclusive(r, &part->inclusive);
    path_sums_free(&r->sums);
}

static void get_ending(struct reader *r)
{
    r->p->meta.ending.kind = below(r, get(r, COLUMN_HEAD), ENDING_VARIOUS + 1);
    r->p->meta.ending.code = below(r, get(r, COLUMN_HEAD), UINT8_MAX + 1);
}

static void get_gaps(struct reader *r)
{
    for (uint32_t n = below(r, get(r, COLUMN_HEAD), PROFILE_MAX_REMARKS + 1); n && !r->fault; n--)
        profile_gap(r->p, get_text(r, COLUMN_HEAD));
}

static void get_sections(struct reader *r)
{
    uint64_t next = get(r, COLUMN_HEAD);
#define GET_SECTION(tag, name)      \
    if (next == (tag)) {            \
        get_##name(r);              \
        next = get(r, COLUMN_HEAD); \
    }
    NATIVE_SECTIONS(GET_SECTION)
    if (next)
        fail(r, "it has an unknown section");
}

/* Version 1 has its gaps among its remarks, in these words. */
static void migrate_gaps(struct profile *p)
{
    size_t kept = 0;
    for (size_t i = 0; i < p->meta.remarks.count; i++) {
        const char *remark = p->meta.remarks.items[i];
        if (strstr(remark, " went native") || strstr(remark, "not counted"))
            profile_gap(p, remark);
        else
            p->meta.remarks.items[kept++] = remark;
    }
    p->meta.remarks.count = kept;
}

static void find_columns(struct reader *r, struct column *all, unsigned count)
{
    uint64_t sizes[NATIVE_MAX_COLUMNS];
    for (unsigned c = 0; c < count; c++)
        sizes[c] = get_varint(r, all);
    for (unsigned c = 0; c < count; c++) {
        size_t size = below(r, sizes[c], all->end - all->at + 1);
        r->columns[c] = (struct column){ all->at, all->at + size };
        all->at += size;
    }
}

static void get_profile(struct reader *r, const uint8_t *bytes, size_t size)
{
    struct column all = { bytes, bytes + size };
    uint32_t event_count = below(r, get_varint(r, &all), PROFILE_MAX_EVENTS + 1);
    find_columns(r, &all, cost_column(event_count, 0));
    get_meta(r, &r->p->meta);
    get_events(r, event_count);
    get_objects(r);
    get_files(r);
    get_functions(r);
    get_inlines(r);
    for (uint32_t n = get_count(r, MEMORY_PER_PART); n && !r->fault; n--)
        get_part(r);
    if (r->version == 1)
        migrate_gaps(r->p);
    else
        get_sections(r);
    for (unsigned c = 0; c < NATIVE_MAX_COLUMNS; c++)
        if (r->columns[c].at != r->columns[c].end || all.at != all.end)
            fail(r, "bytes are left over");
}

static void get_frame(struct reader *r, const void *frame, size_t frame_size)
{
    unsigned long long size = ZSTD_getFrameContentSize(frame, frame_size);
    size_t whole = ZSTD_findFrameCompressedSize(frame, frame_size);
    if (size >= ZSTD_CONTENTSIZE_ERROR || ZSTD_isError(whole) || whole != frame_size) {
        fail(r, whole < frame_size ? "other data follows it" : "it is cut short");
        return;
    }
    if (size > r->memory_left / 2) { /* the names in it are copied */
        fail(r, native_too_large);
        return;
    }
    r->memory_left -= 2 * size;
    uint8_t *bytes = xrealloc(NULL, size, 1);
    size_t got = ZSTD_decompress(bytes, size, frame, frame_size);
    if (ZSTD_isError(got))
        fail(r, ZSTD_getErrorName(got));
    else
        get_profile(r, bytes, got);
    free(bytes);
}

int profile_decode_within(const void *bytes, size_t size, size_t max_memory, struct profile **out,
                          struct error *err)
{
    const uint8_t *file = bytes;
    if (size <= NATIVE_MAGIC_SIZE || memcmp(file, NATIVE_MAGIC, NATIVE_MAGIC_SIZE) != 0)
        return error_set(err, EBADMSG, "this is not a profile in the livegrind format");
    unsigned version = file[NATIVE_MAGIC_SIZE];
    if (version < 1 || version > NATIVE_VERSION)
        return error_set(err, ENOTSUP,
                         "the profile is in version %u of the livegrind format, and this release "
                         "reads up to version %d; upgrade livegrind",
                         version, NATIVE_VERSION);

    struct reader r = { .p = profile_new(), .version = version, .memory_left = max_memory };
    get_frame(&r, file + NATIVE_MAGIC_SIZE + 1, size - NATIVE_MAGIC_SIZE - 1);
    if (!r.fault) {
        *out = r.p;
        return 0;
    }
    profile_free(r.p);
    if (r.fault == native_too_large)
        return error_set(err, EFBIG, "the profile would take more than %zu MiB, which is the limit",
                         max_memory >> 20);
    return error_set(err, EBADMSG, "the profile is damaged (%s); copy it again from its source",
                     r.fault);
}

int profile_decode(const void *bytes, size_t size, struct profile **out, struct error *err)
{
    return profile_decode_within(bytes, size, 2 * PROFILE_MAX_BYTES, out, err);
}
