/* summary.c - the answers about a whole profile: its function table, and its costs by file. */
#include <string.h>

#include "daemon/web/api.h"
#include "daemon/web/opening.h"
#include "schema/analysis/caveats.h"
#include "schema/analysis/fold.h"
#include "schema/analysis/group.h"
#include "schema/analysis/listing.h"

static void append_string(cJSON *array, const char *text)
{
    cJSON_AddItemToArray(array, cJSON_CreateString(text));
}

static void add_meta(cJSON *answer, const struct profile_meta *meta)
{
    cJSON *json = cJSON_AddObjectToObject(answer, "meta");
    json_add_string(json, "id", meta->id);
    json_add_string(json, "host", meta->host);
    json_add_string(json, "service", meta->service);
    json_add_string(json, "command", meta->command);
    json_add_string(json, "note", meta->note);
    json_add_string(json, "engine", meta->engine);
    json_add_int(json, "start_ns", meta->start_ns);
    json_add_int(json, "wall_ns", meta->wall_ns);
    json_add_int(json, "user_ns", meta->user_ns);
    json_add_int(json, "system_ns", meta->system_ns);
    cJSON_AddBoolToObject(json, "sampled", (meta->flags & PROFILE_SAMPLED) != 0);
    outcome_add_json(json, meta);
    cJSON *labels = cJSON_AddObjectToObject(json, "labels");
    for (size_t i = 0; i < meta->labels.count; i++)
        json_add_string(labels, meta->labels.items[i].key, meta->labels.items[i].value);
}

static void add_weights(cJSON *object, const char *key, const struct metric_sum *sum,
                        uint32_t event_count)
{
    int weights[PROFILE_MAX_EVENTS] = { 0 };
    for (unsigned i = 0; i < sum->count; i++)
        weights[sum->terms[i].column] += sum->terms[i].weight;
    cJSON_AddItemToObject(object, key, cJSON_CreateIntArray(weights, (int)event_count));
}

static void add_events(cJSON *answer, const struct study *study)
{
    const struct profile *p = study->profile;
    cJSON *events = cJSON_AddArrayToObject(answer, "events");
    for (uint32_t i = 0; i < p->event_count; i++)
        append_string(events, p->events[i].name);

    cJSON *metrics = cJSON_AddArrayToObject(answer, "metrics");
    for (uint32_t i = 0; i < study->metrics.count; i++) {
        const struct metric *metric = &study->metrics.items[i];
        cJSON *item = json_append_object(metrics);
        json_add_string(item, "name", metric->name);
        json_add_string(item, "description", metric->description);
        cJSON_AddBoolToObject(item, "time", metric_is_time(metric));
        add_weights(item, "weights", &metric->sum, p->event_count);
        if (metric_is_rate(metric))
            add_weights(item, "over", &metric->divisor, p->event_count);
    }
}

static void add_parts(cJSON *answer, const struct profile *p)
{
    cJSON *parts = cJSON_AddArrayToObject(answer, "parts");
    for (size_t i = 0; i < p->parts.count; i++) {
        const struct profile_part *part = p->parts.items[i];
        int64_t total[PROFILE_MAX_EVENTS] = { 0 };
        for (uint32_t row = 0; row < part->self.count; row++)
            cost_add(total, table_value(&part->self, row), p->event_count);
        cJSON *item = json_append_object(parts);
        json_add_int(item, "pid", part->pid);
        json_add_int(item, "tid", part->tid);
        json_add_string(item, "command", part->command);
        json_add_cost(item, "cost", total, p->event_count);
    }
}

static void add_places(cJSON *answer, const struct profile *p)
{
    cJSON *objects = cJSON_AddArrayToObject(answer, "objects");
    cJSON *builds = cJSON_AddArrayToObject(answer, "builds");
    for (uint32_t i = 0; i < p->objects.count; i++) {
        append_string(objects, p->objects.items[i].path);
        append_string(builds, distinguishing_build(p, i));
    }
    cJSON *files = cJSON_AddArrayToObject(answer, "files");
    for (size_t i = 0; i < p->files.count; i++)
        append_string(files, p->files.items[i].path);
}

static void add_functions(cJSON *answer, const struct analysis *a)
{
    cJSON *functions = cJSON_AddArrayToObject(answer, "functions");
    for (uint32_t id = 0; id < a->function_count; id++) {
        const struct profile_function *function = &a->profile->functions.items[id];
        const struct function_cost *cost = &a->functions[id];
        if (!cost->present)
            continue;
        cJSON *item = json_append_object(functions);
        json_add_int(item, "id", id);
        json_add_string(item, "name", function->name);
        json_add_int(item, "object", function->object);
        json_add_int(item, "file", function->file);
        json_add_int(item, "line", function->line);
        json_add_int(item, "calls", cost->calls);
        json_add_cost(item, "self", cost->self, a->event_count);
        json_add_cost(item, "inclusive", cost->inclusive, a->event_count);
    }
}

int answer_profile(const struct question *q, cJSON *answer, struct error *err)
{
    const struct analysis *a = q->analysis;
    (void)err;
    json_add_string(answer, "profile", question_text(q, "profile"));
    if (question_is_answered(q, answer, q->study->stamp, opening_moves(q->study)))
        return 0;
    add_meta(answer, &a->profile->meta);
    sentences_add_json(cJSON_AddArrayToObject(answer, "notes"), caveats_above(a, q->metric));
    sentences_add_json(cJSON_AddArrayToObject(answer, "hints"), caveats_below(a, q->metric));
    cJSON_AddBoolToObject(answer, "interpreted", fold_applies(a->profile));
    cJSON_AddBoolToObject(answer, "has_calls", a->arc_count > 0);
    add_events(answer, q->study);
    json_add_cost(answer, "totals", a->totals, a->event_count);
    json_add_cost(answer, "magnitudes", a->magnitudes, a->event_count);
    add_parts(answer, a->profile);
    add_places(answer, a->profile);
    add_functions(answer, a);
    return 0;
}

int answer_groups(const struct question *q, cJSON *answer, struct error *err)
{
    const struct analysis *a = q->analysis;
    enum group_kind kind;
    int rc = group_kind_parse(question_text(q, "by"), &kind, err);
    if (rc < 0)
        return rc;
    struct grouping *grouping = grouping_new(a, kind);
    cJSON *groups = cJSON_AddArrayToObject(answer, "groups");
    cJSON **members = xcalloc(grouping->groups.count, sizeof(cJSON *));
    for (size_t i = 0; i < grouping->groups.count; i++) {
        const struct group *group = &grouping->groups.items[i];
        cJSON *item = json_append_object(groups);
        json_add_string(item, "name", group->name);
        json_add_cost(item, "self", group->self, a->event_count);
        json_add_cost(item, "inclusive", group->inclusive, a->event_count);
        cJSON_AddBoolToObject(item, "bound", grouping->of_function && grouping_is_bound(a));
        members[i] = cJSON_AddArrayToObject(item, "functions");
    }
    for (uint32_t id = 0; grouping->of_function && id < a->function_count; id++)
        if (a->functions[id].present)
            cJSON_AddItemToArray(members[grouping->of_function[id]], json_new_int(id));
    free(members);
    grouping_free(grouping);
    return 0;
}

/* Appends the file that starts at *row of a listing sorted by file and function, and moves on. */
static void append_file(cJSON *files, const struct table *self, uint32_t *row, uint32_t event_count)
{
    const struct profile_position *first = table_key(self, *row);
    int64_t total[PROFILE_MAX_EVENTS] = { 0 };
    int64_t cost[PROFILE_MAX_EVENTS] = { 0 };
    cJSON *file = json_append_object(files);
    json_add_int(file, "file", first->file);
    cJSON *functions = cJSON_AddArrayToObject(file, "functions");
    for (const struct profile_position *at = first, *next; at && at->file == first->file;
         at = next) {
        cost_add(cost, table_value(self, *row), event_count);
        next = ++*row < self->count ? table_key(self, *row) : NULL;
        if (next && next->file == at->file && next->function == at->function)
            continue;
        cJSON *function = json_append_object(functions);
        json_add_int(function, "function", at->function);
        json_add_cost(function, "cost", cost, event_count);
        cost_add(total, cost, event_count);
        memset(cost, 0, sizeof cost);
    }
    json_add_cost(file, "cost", total, event_count);
}

int answer_files(const struct question *q, cJSON *answer, struct error *err)
{
    (void)err;
    struct listing *l =
        listing_new(q->analysis, ANALYSIS_ANY, ANALYSIS_ANY, LISTING_FUNCTION_LINES);
    cJSON *files = cJSON_AddArrayToObject(answer, "files");
    for (uint32_t row = 0; row < l->self.count;)
        append_file(files, &l->self, &row, q->analysis->event_count);
    listing_free(l);
    return 0;
}
