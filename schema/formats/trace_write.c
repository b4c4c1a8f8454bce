/* trace_write.c - kept calls in the Trace Event Format, which Perfetto and chrome://tracing open.
 * Each function is a process, and each call a thread that starts at 0, so that they line up. */
#include <inttypes.h>

#include "common/json.h"
#include "common/numbers.h"
#include "common/utf8.h"
#include "schema/analysis/timeline.h"
#include "schema/formats/export.h"
#include "schema/formats/text.h"

enum { TYPICAL_TRACK = MEASURED_SLOWEST + 1, TRACKS = 100000 };

struct track {
    const struct profile *p;
    struct buffer *out;
    size_t pid;
    unsigned tid;
};

static cJSON *new_event(const struct track *t, const char *phase, const char *name)
{
    cJSON *event = cJSON_CreateObject();
    json_add_string(event, "ph", phase);
    json_add_string(event, "name", name);
    json_add_int(event, "pid", (int64_t)t->pid);
    json_add_int(event, "tid", t->tid);
    return event;
}

static void put_event(const struct track *t, cJSON *event)
{
    char *text = cJSON_PrintUnformatted(event), *valid = utf8_repair(text);
    text_put(t->out, t->out->data[t->out->size - 1] == '[' ? "\n" : ",\n");
    text_put(t->out, valid);
    free(valid);
    free(text);
    cJSON_Delete(event);
}

static void put_name(const struct track *t, const char *kind, const char *name)
{
    cJSON *event = new_event(t, "M", kind);
    json_add_string(cJSON_AddObjectToObject(event, "args"), "name", name);
    put_event(t, event);
}

static void add_microseconds(cJSON *event, const char *key, uint64_t ns)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64 ".%03u", ns / 1000, (unsigned)(ns % 1000));
    cJSON_AddRawToObject(event, key, text);
}

static void describe_call(cJSON *args, const struct kept_call *call)
{
    json_add_string(args, "key", call->key);
    json_add_int(args, "Ir", (int64_t)call->ir);
    json_add_int(args, "runnable_ns", (int64_t)call->runnable_ns);
    json_add_int(args, "pid", call->pid);
    json_add_int(args, "tid", call->tid);
    json_add_string(args, "began", format_time((int64_t)call->start_ns).text);
}

static void put_slice(const struct track *t, const struct kept_call *call, struct slice slice)
{
    char *words = slice.wait ? wait_words(slice.wait) : NULL;
    const char *function = t->p->functions.items[call->paths.items[slice.path].function].name;
    cJSON *event = new_event(t, "X", words ?: function);
    json_add_string(event, "cat", slice.wait ? "wait" : "call");
    add_microseconds(event, "ts", slice.start_ns);
    add_microseconds(event, "dur", slice.end_ns - slice.start_ns);
    if (slice.wait) {
        char *stack = kept_stack_text(t->p, call, slice.path);
        json_add_string(cJSON_AddObjectToObject(event, "args"), "stack", stack);
        free(stack);
    } else if (slice.path == 0) {
        describe_call(cJSON_AddObjectToObject(event, "args"), call);
    }
    put_event(t, event);
    free(words);
}

static void put_call(struct track t, struct kept_choice choice)
{
    const struct kept_call *call = choice.call;
    t.tid = (unsigned)t.pid * TRACKS + (choice.rank ?: TYPICAL_TRACK);
    char *title = kept_title(choice);
    char *name = xasprintf("%s%s", title,
                           call->flags & KEPT_WRAPPED ? " (wrapped: only its last calls)" : "");
    put_name(&t, "thread_name", name);
    free(name);
    free(title);
    timeline slices = timeline_of(call);
    for (size_t i = 0; i < slices.count; i++)
        put_slice(&t, call, slices.items[i]);
    vector_free(&slices);
}

static void put_function(struct track t, const struct measured *m, const struct kept_call *only)
{
    put_name(&t, "process_name", m->name);
    for (unsigned rank = 0; rank <= m->slowest.count; rank++) {
        const struct kept_call *call = rank ? &m->slowest.items[rank - 1] : measured_typical(m);
        if (call && (!only || call == only))
            put_call(t, (struct kept_choice){ m, call, rank });
    }
}

int export_trace(const struct profile *p, const char *call, struct buffer *out, struct error *err)
{
    struct kept_choice only = { 0 };
    int rc = call ? kept_find(p, call, &only, err) : measured_require(p, err);
    if (rc < 0)
        return rc;
    text_put(out, "{\"displayTimeUnit\": \"ns\", \"traceEvents\": [");
    for (size_t i = 0; i < p->measured.count; i++)
        if (!call || p->measured.items[i] == only.measured)
            put_function((struct track){ p, out, i + 1, 0 }, p->measured.items[i], only.call);
    text_put(out, "\n]}\n");
    return 0;
}
