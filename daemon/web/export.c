/* export.c - the page as a file. It has no server to ask, so the questions that it could ask are
 * asked now, and the answers packed into it under "ROUTE/PART/FUNCTION/VARIANT", where
 * viewer/api.js looks for them. The answers that are large or slow are kept for the costliest
 * functions of each event only. A tree or a graph is kept once, with what is large by any event. */
#include <string.h>
#include <zlib.h>

#include "daemon/web/api.h"
#include "daemon/web/page.h"
#include "schema/analysis/fold.h"
#include "schema/profile/measured.h"

enum {
    DETAILED_FUNCTIONS = 60, /* by self cost, and as many by inclusive cost */
    DETAILED_IN_PART = 8,
    FEWER_FOR_LATER_EVENTS = 4, /* times */
    MOST_PARTS = 16,
};

struct recorder {
    struct web *web;
    char part[32], function[16];
    const char *variant_name, *variant;
    const char *limit;
    struct buffer answers;
};

static const char *lookup(const void *context, const char *name)
{
    const struct recorder *r = context;
    const char *const parameters[][2] = {
        { "profile", r->web->offered.items[0] },
        { "part", r->part },
        { "function", r->function },
        { "limit", r->limit },
        { r->variant_name, r->variant },
    };
    for (size_t i = 0; i < COUNT_OF(parameters); i++)
        if (strcmp(parameters[i][0], name) == 0)
            return parameters[i][1];
    return NULL;
}

static void record_variant(struct recorder *r, const char *route, const char *name,
                           const char *value)
{
    struct question q = { .web = r->web, .lookup = lookup, .context = r };
    struct http_response response = { 0 };
    struct error err;
    cJSON *answer;
    r->variant_name = name;
    r->variant = value;
    if (api_ask(&q, "GET", route, &answer, &err) == 0)
        http_send_json(&response, answer);
    else
        http_send_error(&response, &err);

    uLongf size = compressBound(response.body.size);
    Bytef *packed = xcalloc(size, 1);
    compress(packed, &size, (const Bytef *)response.body.data, response.body.size);
    buffer_printf(&r->answers, "%c\n\"%s/%s/%s/%s\":\"", r->answers.size ? ',' : '{', route,
                  r->part, r->function, value);
    page_append_base64(&r->answers, packed, size);
    buffer_printf(&r->answers, "\"");
    free(packed);
    buffer_free(&response.body);
}

static void record(struct recorder *r, const char *route)
{
    record_variant(r, route, "", "");
}

static void record_details(struct recorder *r)
{
    static const char *const routes[] = { "all-callers", "all-callees", "graph",
                                          "source",      "assembly",    "tree" };
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        record(r, routes[i]);
    record_variant(r, "tree", "inverted", "1");
}

static void choose_costliest(bool *chosen, const struct analysis *a, const struct metric *m,
                             size_t most)
{
    for (enum function_order order = ORDER_SELF; order <= ORDER_INCLUSIVE; order++) {
        size_t count;
        uint32_t *ranked = metric_rank_functions(m, a, order, &count);
        for (size_t i = 0; i < count && i < most; i++)
            chosen[ranked[i]] = true;
        free(ranked);
    }
}

static bool *choose_detailed(const struct study *study, size_t most)
{
    bool *chosen = xcalloc(study->analysis->function_count, sizeof *chosen);
    for (uint32_t i = 0; i < study->metrics.count; i++)
        if (!metric_is_rate(&study->metrics.items[i]))
            choose_costliest(chosen, study->analysis, &study->metrics.items[i],
                             i ? most / FEWER_FOR_LATER_EVENTS : most);
    return chosen;
}

static void record_part(struct recorder *r, const struct study *study, int pid, int tid)
{
    static const char *const groupings[] = { "object", "file", "class", "cycle" };
    if (pid || tid)
        snprintf(r->part, sizeof r->part, "%d.%d", pid, tid);
    *r->function = '\0';
    r->limit = NULL;
    record(r, "profile");
    record(r, "files");
    record(r, "tree");
    record_variant(r, "tree", "inverted", "1");
    for (size_t i = 0; i < COUNT_OF(groupings); i++)
        record_variant(r, "groups", "by", groupings[i]);

    if (!study->analysis)
        return; /* nothing was counted, as each of those answers says */

    r->limit = "600"; /* as many as the callee map asks for */
    bool *detailed = choose_detailed(study, *r->part ? DETAILED_IN_PART : DETAILED_FUNCTIONS);
    for (uint32_t id = 0; id < study->analysis->function_count; id++) {
        snprintf(r->function, sizeof r->function, "%u", id);
        if (study->analysis->functions[id].present)
            record(r, "calls");
        if (detailed[id])
            record_details(r);
    }
    free(detailed);
}

/* What the page's menu offers: each process, and its threads if it has several. */
static void record_parts(struct recorder *r, const struct study *study)
{
    const struct profile *p = study->profile;
    for (size_t i = 0; p->parts.count > 1 && i < p->parts.count && i < MOST_PARTS; i++) {
        const struct profile_part *part = p->parts.items[i];
        size_t earlier = 0, threads = 0;
        for (size_t k = 0; k < p->parts.count; k++) {
            threads += p->parts.items[k]->pid == part->pid;
            earlier += p->parts.items[k]->pid == part->pid && k < i;
        }
        if (!earlier && part->pid)
            record_part(r, study, part->pid, 0);
        if (threads > 1 && part->tid)
            record_part(r, study, part->pid, part->tid);
    }
}

static void record_measured(struct recorder *r, const struct profile *p)
{
    size_t calls = 0;
    record(r, "measured");
    for (size_t i = 0; i < p->measured.count; i++)
        calls += p->measured.items[i]->slowest.count;
    for (size_t i = 0; i < calls; i++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i);
        record_variant(r, "kept", "call", number);
    }
}

/* Nothing else uses `web` meanwhile, so the study is read without its lock. */
void web_export(struct web *web, struct buffer *out)
{
    struct recorder r = { .web = web };
    struct study *study = shelf_find(&web->shelf, web->offered.items[0], NULL);
    record(&r, "site");
    record_measured(&r, study->profile);
    record_part(&r, study, 0, 0);
    if (fold_applies(study->profile)) {
        snprintf(r.part, sizeof r.part, STUDY_NATIVE);
        record_part(&r, study, 0, 0);
    }
    record_parts(&r, study);
    shelf_return(&web->shelf, study);
    buffer_printf(&r.answers, "}");
    page_write(out, r.answers.data);
    buffer_free(&r.answers);
}
