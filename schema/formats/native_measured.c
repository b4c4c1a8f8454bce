/* native_measured.c - the section of the `livegrind` format that holds measured calls. It is all in
 * the head column. Each put_ is followed by the get_ that mirrors it. */
#include <stdio.h>

#include "schema/formats/native_reader.h"
#include "schema/formats/native_writer.h"
#include "schema/profile/measured.h"

#define KEY_TOTALS(X, t) X((t).count), X((t).ir), X((t).time_ns), X((t).max_ns)
#define CALL_FIGURES(X, c)                                                                     \
    X((c).time_ns), X((c).ir), X((c).start_ns), X((c).runnable_ns), X((c).faults), X((c).pid), \
        X((c).tid), X((c).lot), X((c).flags)
#define PUT(field) put(w, COLUMN_HEAD, field)
#define GET(field) ((field) = get(r, COLUMN_HEAD))

static uint32_t get_below(struct reader *r, size_t limit)
{
    return below(r, get(r, COLUMN_HEAD), limit);
}

static void put_distribution(struct writer *w, const struct distribution *d)
{
    uint32_t next = 0;
    PUT(d->max), PUT(d->buckets.count);
    for (size_t i = 0; i < d->buckets.count; i++) {
        const struct bucket *b = &d->buckets.items[i];
        PUT(b->number - next), PUT(b->count), PUT(b->sum - b->count * bucket_start(b->number));
        next = b->number + 1;
    }
}

static void get_distribution(struct reader *r, struct distribution *d)
{
    GET(d->max);
    for (uint32_t n = get_count(r, 2 * sizeof(struct bucket)), next = 0; n && !r->fault; n--) {
        struct bucket b = { .number = next + get_below(r, BUCKET_COUNT - next) };
        GET(b.count), GET(b.sum);
        b.sum += b.count * bucket_start(b.number);
        if (!r->fault)
            distribution_add_bucket(d, b);
        next = b.number + 1;
    }
}

static void put_paths(struct writer *w, const struct kept_call *call)
{
    PUT(call->paths.count);
    for (size_t i = 0; i < call->paths.count; i++) {
        const struct call_path *path = &call->paths.items[i];
        PUT(path->function), PUT(path->calls), PUT(path->ir);
        if (i == 0)
            continue;
        PUT(i - 1 - path->parent);
        struct profile_position caller =
            function_entry(w->p, call->paths.items[path->parent].function);
        put_position(w, COLUMN_SITE, &path->site, &caller);
    }
}

static void get_paths(struct reader *r, struct kept_call *call)
{
    for (uint32_t i = 0, count = get_count(r, 2 * sizeof(struct call_path)); i < count && !r->fault;
         i++) {
        struct call_path path = { PROFILE_NO_PARENT,
                                  .function = get_below(r, r->p->functions.count) };
        GET(path.calls), GET(path.ir);
        if (i > 0) {
            path.parent = i - 1 - get_below(r, i);
            path.site = function_entry(r->p, call->paths.items[path.parent].function);
            get_position(r, COLUMN_SITE, &path.site);
        }
        vector_push(&call->paths, path);
    }
    if (!call->paths.count)
        fail(r, "a kept call has no function");
}

static void put_waits(struct writer *w, const struct kept_call *call)
{
    PUT(call->waits.count);
    for (size_t i = 0; i < call->waits.count; i++) {
        const struct call_wait *wait = &call->waits.items[i];
        PUT(wait->path), PUT(wait->kind), PUT(wait->count), PUT(wait->start_ns), PUT(wait->time_ns);
        put_text(w, COLUMN_HEAD, wait->syscall);
    }
}

static void get_waits(struct reader *r, struct kept_call *call)
{
    for (uint32_t n = get_count(r, 2 * sizeof(struct call_wait)); n && !r->fault; n--) {
        struct call_wait wait = { .path = get_below(r, call->paths.count) };
        wait.kind = get_below(r, WAIT_KINDS);
        GET(wait.count), GET(wait.start_ns), GET(wait.time_ns);
        snprintf(wait.syscall, sizeof wait.syscall, "%s", get_text(r, COLUMN_HEAD));
        vector_push(&call->waits, wait);
    }
}

static void put_spans(struct writer *w, const struct kept_call *call)
{
    uint64_t end_ns = 0;
    PUT(call->spans.count);
    for (size_t i = 0; i < call->spans.count; i++) {
        const struct call_span *span = &call->spans.items[i];
        PUT(span->path), PUT(span->time_ns);
        put_change(w, COLUMN_HEAD, span->start_ns + span->time_ns, end_ns);
        end_ns = span->start_ns + span->time_ns;
    }
}

static void get_spans(struct reader *r, struct kept_call *call)
{
    uint64_t end_ns = 0;
    for (uint32_t n = get_count(r, 2 * sizeof(struct call_span)); n && !r->fault; n--) {
        struct call_span span = { .path = get_below(r, call->paths.count) };
        GET(span.time_ns);
        end_ns = get_change(r, COLUMN_HEAD, end_ns);
        span.start_ns = end_ns - span.time_ns;
        vector_push(&call->spans, span);
    }
}

static void put_kept(struct writer *w, const kept_calls *list)
{
    PUT(list->count);
    for (size_t i = 0; i < list->count; i++) {
        const struct kept_call *call = &list->items[i];
        CALL_FIGURES(PUT, *call);
        PUT(call->key != NULL);
        if (call->key)
            put_text(w, COLUMN_HEAD, call->key);
        put_paths(w, call);
        put_waits(w, call);
        put_spans(w, call);
    }
}

static void get_kept(struct reader *r, struct measured *m,
                     void (*keep)(struct measured *m, struct kept_call call))
{
    for (uint32_t n = get_count(r, sizeof(struct kept_call)); n && !r->fault; n--) {
        struct kept_call call = { 0 };
        CALL_FIGURES(GET, call);
        if (get_below(r, 2))
            call.key = xstrdup(get_text(r, COLUMN_HEAD));
        get_paths(r, &call);
        get_waits(r, &call);
        get_spans(r, &call);
        keep(m, call);
    }
}

static void put_keys(struct writer *w, const struct measured *m)
{
    KEY_TOTALS(PUT, m->other_keys);
    PUT(m->keys.count);
    for (size_t i = 0; i < m->keys.count; i++) {
        put_text(w, COLUMN_HEAD, m->keys.items[i].text);
        KEY_TOTALS(PUT, m->keys.items[i].totals);
    }
}

static void get_keys(struct reader *r, struct measured *m)
{
    VECTOR(struct call_key) keys = { 0 };
    KEY_TOTALS(GET, m->other_keys);
    for (uint32_t n = get_count(r, MEMORY_PER_NAME); n && !r->fault; n--) {
        struct call_key key = { .text = xstrdup(get_text(r, COLUMN_HEAD)) };
        KEY_TOTALS(GET, key.totals);
        vector_push(&keys, key);
    }
    measured_add_keys(m, keys.items, keys.count);
    vector_free(&keys);
}

void put_measured(struct writer *w)
{
    if (w->p->measured.count)
        PUT(w->p->measured.count);
    for (size_t i = 0; i < w->p->measured.count; i++) {
        const struct measured *m = w->p->measured.items[i];
        put_text(w, COLUMN_HEAD, m->name);
        put_distribution(w, &m->time_ns);
        put_distribution(w, &m->ir);
        put_keys(w, m);
        put_kept(w, &m->slowest);
        put_kept(w, &m->drawn);
    }
}

void get_measured(struct reader *r)
{
    measured_list *list = &r->p->measured;
    for (uint32_t n = get_count(r, MEMORY_PER_PART); n && !r->fault; n--) {
        const char *name = get_text(r, COLUMN_HEAD);
        if (list->count && strcmp(list->items[list->count - 1]->name, name) >= 0) {
            fail(r, "the measured functions are out of order");
            return;
        }
        struct measured *m = measured_at(list, name);
        get_distribution(r, &m->time_ns);
        get_distribution(r, &m->ir);
        get_keys(r, m);
        get_kept(r, m, measured_keep_slow);
        get_kept(r, m, measured_keep_drawn);
    }
}
