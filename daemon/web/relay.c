/* relay.c - the answers that come from the daemon: history, and the targets and their control.
 * The daemon knows this process's user, and lets it see and do no more than `livegrind` could. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/web/api.h"
#include "schema/analysis/caveats.h"
#include "schema/formats/formats.h"
#include "schema/protocol/filter.h"

enum { HISTORY_ROWS = 2000, MOST_HISTORY_ROWS = 100000, LIVE_ROWS = 500, DUMPS_SEARCHED = 16 };

#define NO_WAY_IN "a hub is no way into a host; run `livegrind web` there"

/* As client_exchange(), over a connection of its own. */
static int relay(const struct question *q, enum web_peer peer, const char *method, cJSON *params,
                 cJSON **result, struct buffer *body, struct error *err)
{
    const struct web_settings *settings = &q->web->settings;
    struct client *client = NULL;
    int rc = peer == WEB_TARGETS && settings->mode != WEB_LOCAL
                 ? error_set(err, EACCES, NO_WAY_IN)
                 : settings->connect(settings->context, peer, &client, err);
    if (rc == 0)
        rc = client_exchange(client, method, params, NULL, result, body, err);
    else
        cJSON_Delete(params);
    client_close(client);
    return rc;
}

static cJSON *parameter(const struct question *q, const char *name)
{
    cJSON *params = cJSON_CreateObject();
    json_add_string(params, name, question_text(q, name));
    return params;
}

/* The times are worked out here, once, so that the page knows by which the list was made. */
static int list_profiles(const struct question *q, const struct filter *filter, uint32_t limit,
                         cJSON **profiles, struct error *err)
{
    cJSON *params = cJSON_CreateObject();
    char *text = filter_text(filter);
    json_add_string(params, "filter", text);
    json_add_int(params, "limit", limit);
    free(text);
    return relay(q, WEB_STORE, "profile.list", params, profiles, NULL, err);
}

int answer_history(const struct question *q, cJSON *answer, struct error *err)
{
    uint32_t limit = HISTORY_ROWS;
    struct filter filter = { 0 };
    cJSON *profiles = NULL;
    int rc = question_number(q, "limit", MOST_HISTORY_ROWS, &limit, err)
                 ?: filter_parse(&filter, question_text(q, "filter"), err)
                 ?: list_profiles(q, &filter, limit, &profiles, err);
    for (cJSON *row = rc == 0 ? profiles->child : NULL; row; row = row->next) {
        char digits[sizeof "-9223372036854775808"];
        snprintf(digits, sizeof digits, "%" PRId64, json_get_int(row, "end_ns", 0));
        json_add_string(row, "end_ns_text", digits);
    }
    if (rc == 0) {
        json_set(answer, "profiles", profiles);
        json_set(answer, "terms", filter_terms(&filter));
    }
    filter_free(&filter);
    return rc;
}

/* That there are no two releases to compare is no failure here. */
int answer_changes(const struct question *q, cJSON *answer, struct error *err)
{
    cJSON *params = parameter(q, "filter"), *changes = NULL;
    json_add_string(params, "by", question_text(q, "by"));
    int rc = relay(q, WEB_STORE, "profile.changes", params, &changes, NULL, err);
    json_add_string(answer, "event", json_get_string(changes, "event", ""));
    json_set(answer, "steps", cJSON_DetachItemFromObject(changes, "steps") ?: cJSON_CreateArray());
    cJSON_Delete(changes);
    return rc == -ENOENT ? 0 : rc;
}

static bool is_dump_of(const struct question *q, const char *id, uint32_t pid)
{
    struct buffer body = { 0 };
    struct profile *p = NULL;
    cJSON *params = cJSON_CreateObject();
    struct error err;
    bool found = false;
    json_add_string(params, "profile", id);
    if (relay(q, WEB_STORE, "profile.get", params, NULL, &body, &err) == 0 &&
        profile_decode(body.data, body.size, &p, &err) == 0)
        for (size_t i = 0; i < p->parts.count; i++)
            found |= p->parts.items[i]->pid == (int32_t)pid;
    profile_free(p);
    buffer_free(&body);
    return found;
}

/* Only its body says of which process a profile is, so the service's newest few are opened. */
int answer_last_dump(const struct question *q, cJSON *answer, struct error *err)
{
    const char *service = question_text(q, "service");
    struct filter filter = { .service = *service ? xstrdup(service) : NULL };
    uint32_t pid = 0;
    cJSON *profiles = NULL;
    int rc = q->web->settings.mode != WEB_LOCAL
                 ? error_set(err, EACCES, NO_WAY_IN)
                 : question_number(q, "target", INT32_MAX, &pid, err);
    if (rc == 0)
        rc = list_profiles(q, &filter, DUMPS_SEARCHED, &profiles, err);
    const cJSON *row = rc == 0 ? profiles->child : NULL;
    while (row && !is_dump_of(q, json_get_string(row, "id", ""), pid))
        row = row->next;
    json_add_string(answer, "id", json_get_string(row, "id", NULL));
    cJSON_Delete(profiles);
    filter_free(&filter);
    return rc;
}

int answer_targets(const struct question *q, cJSON *answer, struct error *err)
{
    cJSON *targets;
    int rc = relay(q, WEB_TARGETS, "targets.list", NULL, &targets, NULL, err);
    if (rc == 0)
        json_set(answer, "targets", targets);
    return rc;
}

int answer_control(const struct question *q, cJSON *answer, struct error *err)
{
    static const char *const methods[] = { "target.on", "target.off", "target.zero",
                                           "target.dump" };
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (strcmp(methods[i] + strlen("target."), question_text(q, "action")) != 0)
            continue;
        cJSON *result;
        int rc = relay(q, WEB_TARGETS, methods[i], parameter(q, "target"), &result, NULL, err);
        if (rc == 0) {
            json_add_string(answer, "id", json_get_string(result, "id", NULL));
            json_add_string(
                answer, "note",
                json_get_string(result, "failure", json_get_string(result, "waiting", NULL)));
            cJSON_Delete(result);
        }
        return rc;
    }
    return error_set(err, EINVAL, "'action' must be on, off, zero or dump");
}

static void add_live_functions(cJSON *answer, const struct analysis *a, const struct metric *metric)
{
    size_t count;
    uint32_t *ranked = metric_rank_functions(metric, a, ORDER_SELF, &count);
    cJSON *functions = cJSON_AddArrayToObject(answer, "functions");
    for (size_t i = 0; i < count && i < LIVE_ROWS; i++) {
        const struct function_cost *cost = &a->functions[ranked[i]];
        cJSON *item = json_append_object(functions);
        json_add_identity(item, a->profile, ranked[i]);
        json_add_int(item, "calls", cost->calls);
        json_add_int(item, "self", metric_count(metric, cost->self));
        json_add_int(item, "inclusive", metric_count(metric, cost->inclusive));
    }
    free(ranked);
}

static void add_live_costs(cJSON *answer, const struct profile *p, const char *event)
{
    struct metrics metrics;
    metrics_init(&metrics, p);
    const struct metric *metric = &metrics.items[0];
    cJSON *events = cJSON_AddArrayToObject(answer, "events");
    for (const struct metric *m = metrics.items;
         m < metrics.items + metrics.count && !metric_is_rate(m); m++) {
        cJSON_AddItemToArray(events, cJSON_CreateString(m->name));
        metric = strcmp(m->name, event) == 0 ? m : metric;
    }
    struct analysis *a = analysis_new(p, 0, 0);
    json_add_string(answer, "event", metric->name);
    cJSON_AddBoolToObject(answer, "time", metric_is_time(metric));
    sentences_add_json(cJSON_AddArrayToObject(answer, "notes"), caveats_of_counts(p));
    json_add_int(answer, "start_ns", p->meta.start_ns);
    json_add_int(answer, "total", metric_count(metric, a->totals));
    add_live_functions(answer, a, metric);
    analysis_free(a);
}

int answer_live(const struct question *q, cJSON *answer, struct error *err)
{
    struct buffer body = { 0 };
    struct profile *p = NULL;
    int rc = relay(q, WEB_TARGETS, "target.costs", parameter(q, "target"), NULL, &body, err);
    if (rc == 0 && (rc = profile_decode(body.data, body.size, &p, err)) == 0)
        add_live_costs(answer, p, question_text(q, "event"));
    profile_free(p);
    buffer_free(&body);
    return rc;
}
