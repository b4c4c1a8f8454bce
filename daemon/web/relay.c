/* relay.c - the answers that come from the daemon: history, and the targets and their control.
 * The daemon knows this process's user, and lets it see and do no more than `livegrind` could. */
#include <errno.h>
#include <string.h>

#include "daemon/web/api.h"
#include "schema/formats/formats.h"

enum { HISTORY_ROWS = 2000, MOST_HISTORY_ROWS = 100000, LIVE_ROWS = 500 };

/* As client_exchange(), over a connection of its own. */
static int relay(const struct question *q, enum web_peer peer, const char *method, cJSON *params,
                 cJSON **result, struct buffer *body, struct error *err)
{
    const struct web_settings *settings = &q->web->settings;
    struct client *client = NULL;
    int rc = peer == WEB_TARGETS && settings->mode != WEB_LOCAL
                 ? error_set(err, EACCES, "a hub is no way into a host; run `livegrind web` there")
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

int answer_history(const struct question *q, cJSON *answer, struct error *err)
{
    uint32_t limit = HISTORY_ROWS;
    int rc = question_number(q, "limit", MOST_HISTORY_ROWS, &limit, err);
    if (rc < 0)
        return rc;
    cJSON *params = parameter(q, "filter"), *profiles;
    json_add_int(params, "limit", limit);
    if ((rc = relay(q, WEB_STORE, "profile.list", params, &profiles, NULL, err)) == 0)
        json_set(answer, "profiles", profiles);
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
        const struct profile_function *function = &a->profile->functions.items[ranked[i]];
        const struct function_cost *cost = &a->functions[ranked[i]];
        cJSON *item = json_append_object(functions);
        json_add_string(item, "name", function->name);
        json_add_string(item, "object", a->profile->objects.items[function->object].path);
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
