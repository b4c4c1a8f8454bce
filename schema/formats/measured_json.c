#include "schema/formats/measured_json.h"

#include <string.h>

#include "schema/analysis/causes.h"
#include "schema/analysis/caveats.h"

enum { BARS = 48 };

static uint64_t figure_of(const struct key_totals *t, enum key_order order)
{
    const uint64_t figures[] = { [KEYS_BY_IR] = t->ir,
                                 [KEYS_BY_TIME] = t->time_ns,
                                 [KEYS_BY_COUNT] = t->count,
                                 [KEYS_BY_MAX] = t->max_ns };
    return figures[order];
}

static int compare_keys(const void *left, const void *right, void *order)
{
    const struct call_key *a = left, *b = right;
    uint64_t first = figure_of(&a->totals, *(enum key_order *)order);
    uint64_t second = figure_of(&b->totals, *(enum key_order *)order);
    return (first < second) - (first > second) ?: strcmp(a->text, b->text);
}

struct call_key *measured_rank_keys(const struct measured *m, enum key_order order)
{
    struct call_key *keys = xcalloc(m->keys.count + 1, sizeof *keys);
    for (size_t i = 0; i < m->keys.count; i++)
        keys[i] = m->keys.items[i];
    qsort_r(keys, m->keys.count, sizeof *keys, compare_keys, &order);
    return keys;
}

static void add_count(cJSON *object, const char *key, uint64_t count)
{
    json_add_int(object, key, (int64_t)count);
}

static void add_text_or_null(cJSON *object, const char *key, const char *text)
{
    if (text)
        json_add_string(object, key, text);
    else
        cJSON_AddNullToObject(object, key);
}

static cJSON *append_key(cJSON *keys, const char *text, struct key_totals totals)
{
    cJSON *item = json_append_object(keys);
    json_add_string(item, "key", text);
    add_count(item, "count", totals.count);
    add_count(item, "total_Ir", totals.ir);
    add_count(item, "time_ns", totals.time_ns);
    add_count(item, "max_ns", totals.max_ns);
    return item;
}

static void add_keys(cJSON *object, const struct measured *m, enum key_order order)
{
    cJSON *keys = cJSON_AddArrayToObject(object, "keys");
    struct call_key *ranked = measured_rank_keys(m, order);
    for (size_t i = 0; i < m->keys.count; i++)
        append_key(keys, ranked[i].text, ranked[i].totals);
    if (m->other_keys.count)
        cJSON_AddTrueToObject(append_key(keys, OTHER_KEYS, m->other_keys), "other");
    free(ranked);
}

struct function_row {
    uint64_t function, calls;
    struct own_cost own;
};

static int compare_functions(const void *left, const void *right)
{
    const struct function_row *a = left, *b = right;
    uint64_t first = a->own.wait_ns + a->own.busy_ns, second = b->own.wait_ns + b->own.busy_ns;
    return (first < second) - (first > second)
               ?: (a->function > b->function) - (a->function < b->function);
}

static void add_functions(cJSON *object, const struct profile *p, const struct kept_call *call)
{
    struct own_cost *own = kept_own_costs(call);
    struct table rows;
    table_init(&rows, sizeof(uint64_t), sizeof(struct function_row) - sizeof(uint64_t));
    for (size_t i = 0; i < call->paths.count; i++) {
        uint64_t function = call->paths.items[i].function;
        struct function_row *row = table_key(&rows, table_intern(&rows, &function));
        row->calls += call->paths.items[i].calls;
        row->own.ir += own[i].ir;
        row->own.wait_ns += own[i].wait_ns;
        row->own.busy_ns += own[i].busy_ns;
    }
    qsort(rows.rows, rows.count, rows.row_size, compare_functions);
    cJSON *functions = cJSON_AddArrayToObject(object, "functions");
    for (uint32_t i = 0; i < rows.count; i++) {
        const struct function_row *row = table_key(&rows, i);
        cJSON *item = json_append_object(functions);
        json_add_string(item, "name", p->functions.items[row->function].name);
        add_count(item, "Ir", row->own.ir);
        add_count(item, "wait_ns", row->own.wait_ns);
        add_count(item, "calls", row->calls);
    }
    table_free(&rows);
    free(own);
}

/* The outermost first. Of a very deep one, the innermost part. */
static void add_stack(cJSON *object, const struct profile *p, const struct kept_call *call,
                      uint32_t path)
{
    enum { DEEPEST = 256 };
    const char *names[DEEPEST];
    int first = DEEPEST;
    for (; path != PROFILE_NO_PARENT && first; path = call->paths.items[path].parent)
        names[--first] = p->functions.items[call->paths.items[path].function].name;
    json_set(object, "stack", cJSON_CreateStringArray(names + first, DEEPEST - first));
}

static void add_waits(cJSON *object, const struct profile *p, const struct kept_call *call)
{
    static const char *const kinds[WAIT_KINDS] = { [WAIT_SYSCALL] = "syscall",
                                                   [WAIT_SLEEP] = "sleep",
                                                   [WAIT_SWITCHED] = "switched",
                                                   [WAIT_STALLED] = "stalled" };
    cJSON *waits = cJSON_AddArrayToObject(object, "waits");
    for (size_t i = 0; i < call->waits.count; i++) {
        const struct call_wait *wait = &call->waits.items[i];
        cJSON *item = json_append_object(waits);
        json_add_string(item, "kind", kinds[wait->kind]);
        add_text_or_null(item, "syscall", *wait->syscall ? wait->syscall : NULL);
        add_count(item, "count", wait->count);
        add_count(item, "start_ns", wait->start_ns);
        add_count(item, "time_ns", wait->time_ns);
        add_stack(item, p, call, wait->path);
    }
}

static void add_causes(cJSON *object, const struct profile *p, const struct measured *m,
                       const struct kept_call *only)
{
    cause_list causes = causes_find(p, m, only);
    cJSON *array = cJSON_AddArrayToObject(object, "causes");
    for (size_t i = 0; i < causes.count; i++) {
        cJSON *item = json_append_object(array);
        char *text = cause_text(&causes.items[i]);
        json_add_string(item, "text", text);
        add_text_or_null(item, "stack", causes.items[i].stack);
        add_count(item, "calls", causes.items[i].calls);
        free(text);
    }
    causes_free(&causes);
}

static void add_call(cJSON *item, const struct profile *p, const struct measured *m,
                     const struct kept_call *call)
{
    add_count(item, "time_ns", call->time_ns);
    add_count(item, "Ir", call->ir);
    add_text_or_null(item, "key", call->key);
    add_count(item, "start_ns", call->start_ns);
    add_count(item, "pid", call->pid);
    add_count(item, "tid", call->tid);
    add_count(item, "wait_ns", kept_wait_ns(call));
    add_count(item, "runnable_ns", call->runnable_ns);
    add_count(item, "page_faults", call->faults);
    json_add_string(item, "timeline",
                    call->flags & KEPT_WRAPPED    ? "wrapped"
                    : call->flags & KEPT_TIMELINE ? "whole"
                                                  : "none");
    cJSON_AddBoolToObject(item, "paths_cut", (call->flags & KEPT_PATHS_CUT) != 0);
    add_causes(item, p, m, call);
    add_functions(item, p, call);
    add_waits(item, p, call);
}

static void add_histogram(cJSON *object, const struct distribution *d)
{
    cJSON *array = cJSON_AddArrayToObject(object, "histogram");
    histogram bars = distribution_histogram(d, BARS);
    for (size_t i = 0; i < bars.count; i++) {
        cJSON *item = json_append_object(array);
        add_count(item, "from_ns", bars.items[i].start);
        add_count(item, "to_ns", bars.items[i].end);
        add_count(item, "count", bars.items[i].count);
    }
    vector_free(&bars);
}

cJSON *measured_json(const struct profile *p, const struct measured *m, enum key_order order)
{
    cJSON *object = cJSON_CreateObject();
    json_add_string(object, "function", m->name);
    add_count(object, "count", m->time_ns.count);
    distribution_add_json(object, "time_ns", &m->time_ns);
    distribution_add_json(object, "Ir", &m->ir);
    add_count(object, "total_ns", m->time_ns.sum);
    add_count(object, "total_Ir", m->ir.sum);
    add_causes(object, p, m, NULL);
    add_histogram(object, &m->time_ns);
    cJSON *slowest = cJSON_AddArrayToObject(object, "slowest");
    for (size_t i = 0; i < m->slowest.count; i++)
        add_call(json_append_object(slowest), p, m, &m->slowest.items[i]);
    const struct kept_call *typical = measured_typical(m);
    if (typical)
        add_call(cJSON_AddObjectToObject(object, "typical"), p, m, typical);
    add_keys(object, m, order);
    sentences_add_json(cJSON_AddArrayToObject(object, "warnings"), caveats_of_counts(p));
    return object;
}
