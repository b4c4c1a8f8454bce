/* native_write.c - writes the `livegrind` format. native_read.c mirrors it, function by function.
 */
#include <assert.h>
#include <string.h>
#include <zstd.h>

#include "common/secrets.h"
#include "schema/analysis/cost.h"
#include "schema/formats/formats.h"
#include "schema/formats/native_writer.h"
#include "schema/formats/order.h"

/* Finds, among a part's self costs, the places that calls and jumps are made from. */
struct sites {
    const struct table *self;
    const uint32_t *order;
    uint32_t rank, last_rank;
    struct profile_position last_unlisted;
};

/* The one way to a spool, a store, a hub or a file of ours, so no password gets past here. */
static void put_command(struct writer *w, const char *command)
{
    char *masked = secrets_mask(command);
    put_text(w, COLUMN_HEAD, masked);
    free(masked);
}

static void put_meta(struct writer *w, const struct profile_meta *m)
{
    put_text(w, COLUMN_HEAD, m->id);
    put_text(w, COLUMN_HEAD, m->host);
    put_text(w, COLUMN_HEAD, m->service);
    put_command(w, m->command);
    const char *texts[] = { m->trigger, m->note, m->engine, m->cpu_model, m->locale };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        put_text(w, COLUMN_HEAD, texts[i]);
    int64_t numbers[] = {
        m->start_ns, m->end_ns, m->wall_ns, m->user_ns, m->system_ns, m->samples
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        put(w, COLUMN_HEAD, numbers[i]);
    put(w, COLUMN_HEAD, m->flags);
    for (int level = 0; level < CACHE_LEVELS; level++) {
        put(w, COLUMN_HEAD, m->caches[level].size);
        put(w, COLUMN_HEAD, m->caches[level].ways);
        put(w, COLUMN_HEAD, m->caches[level].line_size);
    }
    put(w, COLUMN_HEAD, m->labels.count);
    for (size_t i = 0; i < m->labels.count; i++) {
        put_text(w, COLUMN_HEAD, m->labels.items[i].key);
        put_text(w, COLUMN_HEAD, m->labels.items[i].value);
    }
    put(w, COLUMN_HEAD, m->remarks.count);
    for (size_t i = 0; i < m->remarks.count; i++)
        put_text(w, COLUMN_HEAD, m->remarks.items[i]);
}

static void put_events(struct writer *w)
{
    for (uint32_t e = 0; e < w->p->event_count; e++) {
        put_text(w, COLUMN_HEAD, w->p->events[e].name);
        put_text(w, COLUMN_HEAD, w->p->events[e].description);
    }
}

static void put_objects(struct writer *w)
{
    put(w, COLUMN_HEAD, w->p->objects.count - 1);
    for (size_t i = 1; i < w->p->objects.count; i++) {
        const struct profile_object *object = &w->p->objects.items[i];
        put_text(w, COLUMN_HEAD, object->path);
        put_text(w, COLUMN_HEAD, object->build_id);
        put(w, COLUMN_HEAD, object->has_symbols | object->has_lines << 1);
    }
}

static void put_files(struct writer *w)
{
    put(w, COLUMN_HEAD, w->p->files.count - 1);
    for (size_t i = 1; i < w->p->files.count; i++) {
        put_text(w, COLUMN_FILE_PATH, w->p->files.items[i].path);
        put(w, COLUMN_FILE_TIME, w->p->files.items[i].mtime_ns);
    }
}

static void put_functions(struct writer *w)
{
    struct profile_function last = { 0 };
    put(w, COLUMN_HEAD, w->p->functions.count - 1);
    for (size_t i = 1; i < w->p->functions.count; i++) {
        const struct profile_function *f = &w->p->functions.items[i];
        put_text(w, COLUMN_FUNCTION_NAME, f->name);
        put(w, COLUMN_FUNCTION_OBJECT, f->object);
        put_change(w, COLUMN_FUNCTION_FILE, f->file, last.file);
        put_change(w, COLUMN_FUNCTION_LINE, f->line, last.line);
        put_change(w, COLUMN_FUNCTION_ADDRESS, f->address, last.address);
        last = *f;
    }
}

static void put_inlines(struct writer *w)
{
    put(w, COLUMN_HEAD, w->p->inlines.count - 1);
    for (uint32_t i = 1; i < w->p->inlines.count; i++) {
        const struct profile_inline *entry = table_key(&w->p->inlines, i), *last = entry - 1;
        put(w, COLUMN_INLINE_PARENT, entry->parent ? i - entry->parent : 0);
        put_change(w, COLUMN_INLINE_FUNCTION, entry->function, last->function);
        put_change(w, COLUMN_INLINE_FILE, entry->file, last->file);
        put_change(w, COLUMN_INLINE_LINE, entry->line, last->line);
    }
}

static void put_self(struct writer *w, const struct table *self, const uint32_t *order)
{
    static const int64_t zeroes[PROFILE_MAX_EVENTS];
    const int64_t *last_cost = zeroes;
    struct profile_position last = { 0 };
    put(w, COLUMN_HEAD, self->count);
    for (uint32_t i = 0; i < self->count; i++) {
        const int64_t *cost = table_value(self, order[i]);
        put_position(w, COLUMN_SELF, table_key(self, order[i]), &last);
        put_change(w, cost_column(0, COST_SELF), cost[0], last_cost[0]);
        /* An instruction that reads, writes or branches mostly does so each time that it runs. */
        for (uint32_t e = 1; e < w->p->event_count; e++)
            put(w, cost_column(e, COST_SELF), swap_likely(cost[e], cost[0]));
        last_cost = cost;
    }
}

/* Returns the first event's self cost at the site, which is a good guess for how often it ran. */
static int64_t put_site(struct writer *w, struct sites *s, const struct profile_position *site)
{
    int order = 1;
    while (s->rank < s->self->count &&
           (order = position_compare(table_key(s->self, s->order[s->rank]), site)) < 0)
        s->rank++;
    if (order != 0) {
        put(w, COLUMN_SITE_ROW, 0);
        put_position(w, COLUMN_SITE, site, &s->last_unlisted);
        return 0;
    }
    put(w, COLUMN_SITE_ROW, s->rank - s->last_rank + 1);
    s->last_rank = s->rank;
    return *(const int64_t *)table_value(s->self, s->order[s->rank]);
}

/* Many functions cost the same on every call: the quotient is then small, and the remainder 0. */
static void put_inclusive_cost(struct writer *w, uint64_t calls, const int64_t *costs)
{
    for (uint32_t e = 0; e < w->p->event_count; e++) {
        uint64_t cost = costs[e];
        put(w, cost_column(e, COST_PER_CALL), calls > 1 ? cost / calls : cost);
        if (calls > 1)
            put(w, cost_column(e, COST_REMAINDER), cost % calls);
    }
}

/* Returns whether the value is what is left of the paths' sum, which may be NULL. */
static bool put_as_paths(struct writer *w, const struct profile_inclusive *value,
                         struct profile_inclusive *sum)
{
    if (!sum)
        return false;
    uint32_t words = 1 + w->p->event_count;
    bool same = memcmp(value, sum, words * sizeof(int64_t)) == 0;
    put(w, COLUMN_AS_PATHS, same);
    cost_subtract((int64_t *)sum, (const int64_t *)value, words);
    return same;
}

static void put_calls(struct writer *w, const struct table *calls, struct sites sites)
{
    uint32_t *order = rows_in_order(w->p, calls);
    put(w, COLUMN_HEAD, calls->count);
    for (uint32_t i = 0; i < calls->count; i++) {
        const struct profile_call *call = table_key(calls, order[i]);
        const struct profile_inclusive *value = table_value(calls, order[i]);
        int64_t runs = put_site(w, &sites, &call->site);
        put(w, COLUMN_CALLEE, call->callee);
        if (put_as_paths(w, value, path_sums_of_call(&w->sums, call)))
            continue;
        put(w, COLUMN_CALL_COUNT, swap_likely(value->calls, runs));
        put_inclusive_cost(w, value->calls, value->cost);
    }
    free(order);
}

static void put_jumps(struct writer *w, const struct table *jumps, struct sites sites)
{
    uint32_t *order = rows_in_order(w->p, jumps);
    put(w, COLUMN_HEAD, jumps->count);
    for (uint32_t i = 0; i < jumps->count; i++) {
        const struct profile_jump *jump = table_key(jumps, order[i]);
        const struct profile_jump_counts *counts = table_value(jumps, order[i]);
        struct profile_position from = jump->from;
        int64_t runs = put_site(w, &sites, &from);
        put_position(w, COLUMN_TARGET, &jump->to, &from);
        put(w, COLUMN_JUMP_EXECUTED, swap_likely(counts->executed, runs));
        put(w, COLUMN_JUMP_TAKEN, swap_likely(counts->taken, runs));
    }
    free(order);
}

/* Each path's own costs, which are smaller and vary less from call to call. The caller frees them.
 */
static int64_t *without_children(const struct table *paths, size_t event_count)
{
    int64_t *own = xrealloc(NULL, paths->count, event_count * sizeof *own);
    for (uint32_t row = 0; row < paths->count; row++) {
        const struct profile_path *path = table_key(paths, row);
        const struct profile_inclusive *value = table_value(paths, row);
        memcpy(own + row * event_count, value->cost, event_count * sizeof *own);
        if (path->parent != PROFILE_NO_PARENT)
            cost_subtract(own + path->parent * event_count, value->cost, event_count);
    }
    return own;
}

static void put_paths(struct writer *w, const struct table *paths)
{
    int64_t *own = without_children(paths, w->p->event_count);
    put(w, COLUMN_HEAD, paths->count);
    for (uint32_t row = 0; row < paths->count; row++) {
        const struct profile_path *path = table_key(paths, row);
        const struct profile_inclusive *value = table_value(paths, row);
        bool root = path->parent == PROFILE_NO_PARENT;
        int64_t runs = root ? 0 : *(const int64_t *)table_value(paths, path->parent);
        put(w, COLUMN_PATH_PARENT, root ? 0 : row - path->parent);
        put(w, COLUMN_PATH_FUNCTION, path->function);
        put(w, COLUMN_PATH_COUNT, swap_likely(value->calls, runs));
        put_inclusive_cost(w, value->calls, own + (size_t)row * w->p->event_count);
    }
    free(own);
}

static void put_inclusive(struct writer *w, const struct table *inclusive)
{
    uint64_t last = 0;
    put(w, COLUMN_HEAD, inclusive->count);
    for (uint32_t row = 0; row < inclusive->count; row++) {
        uint64_t function = *(const uint64_t *)table_key(inclusive, row);
        const struct profile_inclusive *value = table_value(inclusive, row);
        put_change(w, COLUMN_INCLUSIVE_FUNCTION, function, last);
        last = function;
        if (put_as_paths(w, value, path_sums_of_function(&w->sums, function)))
            continue;
        put(w, COLUMN_INCLUSIVE_COUNT, value->calls);
        put_inclusive_cost(w, value->calls, value->cost);
    }
}

static void put_part(struct writer *w, const struct profile_part *part)
{
    uint32_t *order = rows_in_order(w->p, &part->self);
    struct sites sites = { .self = &part->self, .order = order };
    w->sums = path_sums_new(&part->paths);
    put(w, COLUMN_HEAD, (uint32_t)part->pid);
    put(w, COLUMN_HEAD, (uint32_t)part->tid);
    put_command(w, part->command);
    put_self(w, &part->self, order);
    put_paths(w, &part->paths);
    put_calls(w, &part->calls, sites);
    put_jumps(w, &part->jumps, sites);
    put_inclusive(w, &part->inclusive);
    path_sums_free(&w->sums);
    free(order);
}

static void put_ending(struct writer *w)
{
    if (w->p->meta.ending.kind == ENDING_UNKNOWN)
        return;
    put(w, COLUMN_HEAD, w->p->meta.ending.kind);
    put(w, COLUMN_HEAD, w->p->meta.ending.code);
}

static void put_gaps(struct writer *w)
{
    if (w->p->meta.gaps.count)
        put(w, COLUMN_HEAD, w->p->meta.gaps.count);
    for (size_t i = 0; i < w->p->meta.gaps.count; i++)
        put_text(w, COLUMN_HEAD, w->p->meta.gaps.items[i]);
}

static void put_section(struct writer *w, unsigned tag, void (*put_content)(struct writer *w))
{
    struct buffer *head = &w->columns[COLUMN_HEAD];
    size_t without = head->size;
    put(w, COLUMN_HEAD, tag);
    size_t bare = head->size;
    put_content(w);
    if (head->size == bare)
        head->size = without;
}

static void put_sections(struct writer *w)
{
#define PUT_SECTION(tag, name) put_section(w, tag, put_##name);
    NATIVE_SECTIONS(PUT_SECTION)
    put(w, COLUMN_HEAD, 0);
}

static void compress(ZSTD_CCtx *zstd, const struct buffer *in, ZSTD_EndDirective end,
                     struct buffer *out)
{
    ZSTD_inBuffer source = { in->data, in->size, 0 };
    size_t unwritten;
    do {
        size_t room = ZSTD_CStreamOutSize();
        ZSTD_outBuffer sink = { buffer_reserve(out, room), room, 0 };
        unwritten = ZSTD_compressStream2(zstd, &sink, &source, end);
        assert(!ZSTD_isError(unwritten)); /* only for want of memory */
        buffer_commit(out, sink.pos);
    } while (source.pos < source.size || (end != ZSTD_e_continue && unwritten));
}

static void put_frame(struct writer *w, struct buffer *out)
{
    enum { OWN_BLOCK = 256 };
    unsigned count = cost_column(w->p->event_count, 0);
    struct buffer sizes = { 0 };
    size_t total = 0;
    varint_append(&sizes, w->p->event_count);
    for (unsigned c = 0; c < count; c++) {
        varint_append(&sizes, w->columns[c].size);
        total += w->columns[c].size;
    }

    ZSTD_CCtx *zstd = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, 1); /* 7 saves only a twentieth more */
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
    ZSTD_CCtx_setPledgedSrcSize(zstd, sizes.size + total);
    compress(zstd, &sizes, ZSTD_e_continue, out);
    /* Ending a block with its column gives each column entropy tables of its own. */
    for (unsigned c = 0; c < count; c++) {
        ZSTD_EndDirective end = w->columns[c].size < OWN_BLOCK ? ZSTD_e_continue : ZSTD_e_flush;
        compress(zstd, &w->columns[c], c == count - 1 ? ZSTD_e_end : end, out);
        buffer_free(&w->columns[c]);
    }
    ZSTD_freeCCtx(zstd);
    buffer_free(&sizes);
}

void profile_encode(const struct profile *p, struct buffer *out)
{
    struct writer w = { .p = p };
    put_meta(&w, &p->meta);
    put_events(&w);
    put_objects(&w);
    put_files(&w);
    put_functions(&w);
    put_inlines(&w);
    put(&w, COLUMN_HEAD, p->parts.count);
    for (size_t i = 0; i < p->parts.count; i++)
        put_part(&w, p->parts.items[i]);
    put_sections(&w);

    buffer_append(out, NATIVE_MAGIC, NATIVE_MAGIC_SIZE);
    buffer_append(out, &(char){ NATIVE_VERSION }, 1);
    put_frame(&w, out);
}
