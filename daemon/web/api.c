/* api.c - the table of routes, and the parameters that they share. */
#include "daemon/web/api.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/web/opening.h"
#include "schema/formats/formats.h"

struct web *web_new(const struct web_settings *settings)
{
    struct web *web = xcalloc(1, sizeof *web);
    web->settings = *settings;
    shelf_init(&web->shelf);
    return web;
}

void web_free(struct web *web)
{
    if (!web)
        return;
    for (size_t i = 0; i < web->offered.count; i++)
        free(web->offered.items[i]);
    vector_free(&web->offered);
    shelf_free(&web->shelf);
    free(web);
}

const char *question_text(const struct question *q, const char *name)
{
    return q->lookup(q->context, name) ?: "";
}

int question_number(const struct question *q, const char *name, uint32_t most, uint32_t *number,
                    struct error *err)
{
    const char *text = question_text(q, name);
    int64_t value;
    if (!*text)
        return 0;
    if (flag_count(&value, text, NULL) < 0 || value > most)
        return error_set(err, EINVAL, "'%s' must be a number from 0 to %" PRIu32, name, most);
    *number = (uint32_t)value;
    return 0;
}

int question_open(const struct question *q, const char *name, const char *stamp, struct study **out,
                  struct error *err)
{
    const char *reference = question_text(q, name);
    *out = NULL;
    if (!*reference)
        return error_set(err, EINVAL, "the parameter '%s' is missing", name);
    return opening_find(q->web, reference, stamp, out, err);
}

bool question_is_answered(const struct question *q, cJSON *answer, const char *stamp, bool moves)
{
    const char *unless = question_text(q, "unless");
    bool same = *unless && strcmp(unless, stamp) == 0;
    json_add_string(answer, "stamp", stamp);
    cJSON_AddBoolToObject(answer, "moves", moves);
    if (same)
        cJSON_AddTrueToObject(answer, "unchanged");
    return same;
}

const char *distinguishing_build(const struct profile *p, uint32_t object)
{
    const struct profile_object *own = &p->objects.items[object];
    for (size_t i = 0; *own->build_id && i < p->objects.count; i++)
        if (i != object && p->objects.items[i].path == own->path)
            return own->build_id;
    return "";
}

void json_add_identity(cJSON *json, const struct profile *p, uint32_t function)
{
    const struct profile_function *f = &p->functions.items[function];
    const char *build = distinguishing_build(p, f->object);
    json_add_string(json, "name", f->name);
    json_add_string(json, "file", p->files.items[f->file].path);
    json_add_string(json, "object", p->objects.items[f->object].path);
    json_add_string(json, "build", *build ? build : NULL);
}

void json_add_cost(cJSON *object, const char *key, const int64_t *cost, uint32_t event_count)
{
    char text[PROFILE_MAX_EVENTS * sizeof ",-9223372036854775808" + sizeof "[]"] = "[";
    char *end = text + 1;
    while (event_count > 0 && cost[event_count - 1] == 0)
        event_count--;
    for (uint32_t i = 0; i < event_count; i++)
        end += sprintf(end, "%s%" PRId64, i ? "," : "", cost[i]);
    memcpy(end, "]", sizeof "]");
    cJSON_AddRawToObject(object, key, text);
}

cJSON *json_append_call(cJSON *array, const struct question *q, int64_t function, int64_t calls,
                        const int64_t *cost)
{
    cJSON *item = json_append_object(array);
    json_add_int(item, "function", function);
    json_add_int(item, "calls", calls);
    json_add_cost(item, "cost", cost, q->analysis->event_count);
    return item;
}

static int answer_site(const struct question *q, cJSON *answer, struct error *err)
{
    static const char *const modes[] = {
        [WEB_LOCAL] = "local", [WEB_HUB] = "hub", [WEB_FILE] = "file"
    };
    (void)err;
    json_add_string(answer, "version", LIVEGRIND_VERSION);
    json_add_string(answer, "mode", modes[q->web->settings.mode]);
    cJSON *profiles = cJSON_AddArrayToObject(answer, "profiles");
    for (size_t i = 0; i < q->web->offered.count; i++)
        cJSON_AddItemToArray(profiles, cJSON_CreateString(q->web->offered.items[i]));
    return 0;
}

static int answer_upload(const struct question *q, cJSON *answer, struct error *err)
{
    const char *name = question_text(q, "name");
    struct profile *p;
    size_t limit = q->web->settings.mode == WEB_HUB ? 2 * WEB_MAX_HUB_UPLOAD : PROFILE_MAX_BYTES;
    if (profile_parse_within(q->body->data ?: "", q->body->size, limit, &p, err) < 0)
        return error_prefix(err, "%s", *name ? name : "the file");
    p->meta.flags |= PROFILE_FOREIGN;
    char *reference = opening_add_upload(q->web, name, p);
    json_add_string(answer, "profile", reference);
    free(reference);
    return 0;
}

enum subject { ABOUT_NOTHING, ABOUT_PROFILE, ABOUT_FUNCTION };

static const struct route {
    const char *method, *name;
    enum subject subject;
    answerer *answer;
} routes[] = {
    { "GET", "site", ABOUT_NOTHING, answer_site },
    { "GET", "profile", ABOUT_PROFILE, answer_profile },
    { "GET", "groups", ABOUT_PROFILE, answer_groups },
    { "GET", "files", ABOUT_PROFILE, answer_files },
    { "GET", "tree", ABOUT_PROFILE, answer_tree },
    { "GET", "measured", ABOUT_PROFILE, answer_measured },
    { "GET", "kept", ABOUT_PROFILE, answer_kept },
    { "GET", "calls", ABOUT_FUNCTION, answer_calls },
    { "GET", "all-callers", ABOUT_FUNCTION, answer_all_callers },
    { "GET", "all-callees", ABOUT_FUNCTION, answer_all_callees },
    { "GET", "graph", ABOUT_FUNCTION, answer_graph },
    { "GET", "source", ABOUT_FUNCTION, answer_source },
    { "GET", "assembly", ABOUT_FUNCTION, answer_assembly },
    { "GET", "diff", ABOUT_NOTHING, answer_diff },
    { "GET", "history", ABOUT_NOTHING, answer_history },
    { "GET", "changes", ABOUT_NOTHING, answer_changes },
    { "GET", "last-dump", ABOUT_NOTHING, answer_last_dump },
    { "GET", "targets", ABOUT_NOTHING, answer_targets },
    { "GET", "live", ABOUT_NOTHING, answer_live },
    { "POST", "control", ABOUT_NOTHING, answer_control },
    { "POST", "upload", ABOUT_NOTHING, answer_upload },
};

static int find_subject(struct question *q, enum subject subject, struct error *err)
{
    if (q->study->profile->event_count == 0)
        return error_set(err, ENODATA, "nothing was counted in this profile");
    int rc = study_choose(q->study, question_text(q, "part"), err);
    if (rc < 0)
        return rc;
    q->analysis = q->study->analysis;
    q->metric = &q->study->metrics.items[0];
    const char *event = question_text(q, "event");
    if (*event && (rc = metrics_find(&q->study->metrics, event, &q->metric, err)) < 0)
        return rc;
    q->lenses = q->web->settings.mode == WEB_FILE
                    ? (struct lenses){ q->study->metrics.items, q->study->profile->event_count }
                    : (struct lenses){ q->metric, 1 };
    q->function = ANALYSIS_ANY;
    rc = question_number(q, "function", q->analysis->function_count - 1, &q->function, err);
    if (rc == 0 && subject == ABOUT_FUNCTION && q->function == ANALYSIS_ANY)
        return error_set(err, EINVAL, "the parameter 'function' is missing");
    return rc;
}

static int answer_about_profile(struct question *q, const struct route *route, cJSON *answer,
                                struct error *err)
{
    int rc = question_open(q, "profile", question_text(q, "stamp"), &q->study, err);
    if (rc == 0) {
        pthread_mutex_lock(&q->study->lock);
        rc = find_subject(q, route->subject, err) ?: route->answer(q, answer, err);
        pthread_mutex_unlock(&q->study->lock);
    }
    shelf_return(&q->web->shelf, q->study);
    return rc;
}

int api_ask(struct question *q, const char *method, const char *name, cJSON **out,
            struct error *err)
{
    const struct route *route = routes;
    while (strcmp(route->name, name) != 0 || strcmp(route->method, method) != 0)
        if (++route == routes + COUNT_OF(routes))
            return error_set(err, ENOENT, "there is no route %s %s", method, name);

    cJSON *answer = cJSON_CreateObject();
    int rc = route->subject == ABOUT_NOTHING ? route->answer(q, answer, err)
                                             : answer_about_profile(q, route, answer, err);
    if (rc < 0)
        cJSON_Delete(answer);
    else
        *out = answer;
    return rc;
}
