/* trend.c - gathers a trend's groups from the store's tables, and from the bodies of the profiles
 * whose first event is not the one wanted. */
#include "daemon/archive/trend.h"

#include <errno.h>
#include <search.h>
#include <string.h>

#include "common/units.h"
#include "daemon/store/costs.h"
#include "daemon/store/tally.h"
#include "schema/analysis/kept.h"
#include "schema/analysis/names.h"

#define MAX_GROUPS 200000
#define MAX_BODIES 20000
#define MAX_SHOWN_SINGLY 40
#define MAX_SHOWN_HOURLY_NS (NS_PER_SECOND * 3600 * 48)
#define SEARCHED_FOR_A_NAME 200

struct unlisted {
    char *id, *group;
};

struct group {
    struct store_tally tally;
    struct distribution calls; /* for a percentile */
};

struct gathering {
    struct archive *archive;
    struct store_query query;
    struct store_trend request;
    void *tree; /* of struct group, by compare_groups() */
    size_t group_count;
    VECTOR(struct unlisted) unlisted; /* by id */
    bool lacked_event;
    unsigned percent; /* of a percentile of the measured calls; or 0 */
    bool of_time;
};

static int compare_groups(const void *left, const void *right)
{
    const struct store_tally *a = left, *b = right;
    return strcmp(a->group, b->group) ?: strcmp(a->event, b->event) ?: a->sampled - b->sampled;
}

static void on_tally(void *context, const struct store_tally *tally)
{
    struct gathering *g = context;
    struct store_tally **found = tfind(tally, &g->tree, compare_groups);
    if (!found) {
        if (g->group_count++ >= MAX_GROUPS)
            return;
        struct store_tally *copy = xcalloc(1, sizeof(struct group));
        *copy = *tally;
        copy->group = xstrdup(tally->group);
        copy->event = xstrdup(tally->event);
        tsearch(copy, &g->tree, compare_groups);
        return;
    }
    store_tally_add(*found, tally);
}

static int on_unlisted(void *context, const char *id, const char *group, struct error *err)
{
    struct gathering *g = context;
    if (g->unlisted.count == MAX_BODIES)
        return error_set(err, E2BIG,
                         "for %s, over %d profiles would have to be opened; narrow the search with "
                         "--since, --service or --host",
                         g->request.event, MAX_BODIES);
    vector_push(&g->unlisted, (struct unlisted){ xstrdup(id), xstrdup(group) });
    return 0;
}

static int compare_ids(const void *left, const void *right)
{
    return strcmp(((const struct unlisted *)left)->id, ((const struct unlisted *)right)->id);
}

static void tally_profile(struct gathering *g, const struct profile *p, const char *group)
{
    int event = g->request.event ? profile_find_event(p, g->request.event) : 0;
    g->lacked_event |= event < 0;
    if (event < 0)
        return;
    struct analysis *a = analysis_new(p, 0, 0);
    cost_list costs = costs_by_name(a, event, g->request.function);
    if (costs.count) {
        struct store_tally tally = store_tally_of(costs.items, a->totals[event], p->meta.end_ns);
        tally.group = group;
        tally.event = p->events[event].name;
        tally.sampled = p->meta.flags & PROFILE_SAMPLED;
        on_tally(g, &tally);
    }
    costs_free(&costs);
    analysis_free(a);
}

static void tally_measured(struct gathering *g, const struct profile *p, const char *group)
{
    struct distribution time_ns = { 0 }, ir = { 0 }, *d = g->of_time ? &time_ns : &ir;
    measured_gather(p, g->request.function, &time_ns, &ir);
    g->lacked_event |= !d->count;
    struct store_cost cost = { .calls = (int64_t)d->count, .inclusive = (int64_t)d->sum };
    struct store_tally tally = store_tally_of(&cost, 0, p->meta.end_ns);
    tally.group = group;
    tally.event = g->of_time ? "time" : "Ir";
    tally.per_call = moments_of((int64_t)distribution_percentile(d, g->percent), 1);
    if (d->count)
        on_tally(g, &tally);
    struct group **found = tfind(&tally, &g->tree, compare_groups);
    if (found) {
        distribution_add(&(*found)->calls, d);
        (*found)->tally.percentile = (double)distribution_percentile(&(*found)->calls, g->percent);
    }
    distribution_free(&time_ns);
    distribution_free(&ir);
}

/* No profile has an event of a percentile's name, so the store leaves them all to be opened. */
static int choose_percentile(struct gathering *g, const char *name, struct error *err)
{
    const char *event = g->request.event ?: "time";
    g->of_time = strcasecmp(event, "time") == 0;
    g->percent = percentile_named(name);
    g->request.event = name;
    if (!g->percent)
        return error_set(err, EINVAL, "'%s' is none of the percentiles p50, p90, p99 and max",
                         name);
    if (!g->of_time && strcasecmp(event, "Ir") != 0)
        return error_set(err, EINVAL, "a percentile is of time or of Ir, not of %s", event);
    return 0;
}

static void free_group(void *group)
{
    distribution_free(&((struct group *)group)->calls);
    free(group);
}

static int on_body(void *context, const char *id, const void *bytes, size_t size, struct error *err)
{
    struct gathering *g = context;
    struct unlisted key = { .id = (char *)id };
    const struct unlisted *unlisted =
        bsearch(&key, g->unlisted.items, g->unlisted.count, sizeof key, compare_ids);
    struct profile *p = NULL;
    int rc = archive_check_running(g->archive, err);
    if (rc == 0 && unlisted && (rc = archive_decode(bytes, size, &p, err)) == 0)
        (g->percent ? tally_measured : tally_profile)(g, p, unlisted->group);
    profile_free(p);
    return rc;
}

static int gather(struct gathering *g, const char *function, struct error *err)
{
    struct store *store = g->archive->store;
    g->request.function = function;
    int rc = store->trend(store, &g->query, &g->request, err);
    cJSON *rows = cJSON_CreateArray();
    for (size_t i = 0; i < g->unlisted.count; i++)
        json_add_string(json_append_object(rows), "id", g->unlisted.items[i].id);
    if (rc == 0 && g->unlisted.count) {
        qsort(g->unlisted.items, g->unlisted.count, sizeof *g->unlisted.items, compare_ids);
        rc = store->bodies(store, rows, on_body, g, err);
    }
    cJSON_Delete(rows);
    for (size_t i = 0; i < g->unlisted.count; i++) {
        free(g->unlisted.items[i].id);
        free(g->unlisted.items[i].group);
    }
    vector_free(&g->unlisted);
    if (rc == 0 && g->group_count > MAX_GROUPS)
        return error_set(err, E2BIG, "there are over %d groups; narrow the search", MAX_GROUPS);
    return rc;
}

struct name_search {
    const char *typed;
    char *found;
    struct error why_not;
};

static int search_body(void *context, const char *id, const void *bytes, size_t size,
                       struct error *err)
{
    (void)id;
    struct name_search *search = context;
    struct profile *p = NULL;
    int rc = search->found ? 0 : archive_decode(bytes, size, &p, err);
    if (!p)
        return rc;
    uint32_t function;
    struct error cause;
    struct analysis *a = analysis_new(p, 0, 0);
    if (name_find_function(a, search->typed, &function, &cause) == 0)
        search->found = name_stable(p->functions.items[function].name);
    else if (cause.code != ENOENT)
        search->why_not = cause;
    analysis_free(a);
    profile_free(p);
    return 0;
}

/* Leaves only the first row of each program. */
static void drop_repeats(cJSON *rows)
{
    for (cJSON *kept = rows->child; kept; kept = kept->next)
        for (cJSON *row = kept->next, *next; row; row = next) {
            next = row->next;
            if (*json_get_string(row, "build", "") &&
                cJSON_Compare(json_get(row, "build"), json_get(kept, "build"), true))
                cJSON_Delete(cJSON_DetachItemViaPointer(rows, row));
        }
}

/* People leave out a name's class and parameters. The newest profiles tell what they mean. */
static int find_whole_name(struct gathering *g, const char *typed, char **out, struct error *err)
{
    struct store *store = g->archive->store;
    struct store_query newest = g->query;
    struct name_search search = { .typed = typed };
    cJSON *rows = NULL;
    error_format(&search.why_not, ENOENT,
                 "no profile that matches has a function '%s'; 'livegrind report last' shows names",
                 typed);
    newest.limit = SEARCHED_FOR_A_NAME;
    int rc = store->list(store, &newest, &rows, err);
    if (rc == 0 && !rows->child)
        rc = error_set(err, ENOENT, "no stored profile matches; 'livegrind history' lists them");
    if (rc == 0) {
        drop_repeats(rows);
        rc = store->bodies(store, rows, search_body, &search, err);
    }
    if (rc == 0 && !search.found)
        rc = error_set(err, search.why_not.code, "%s", search.why_not.message);
    cJSON_Delete(rows);
    if (search.found) {
        free(*out);
        *out = search.found;
    }
    return rc;
}

/* Without --by: each profile if they are few, else hours or days. */
static int choose_period(struct gathering *g, const char **by, struct error *err)
{
    struct store *store = g->archive->store;
    struct store_query query = g->query;
    cJSON *newest = NULL, *oldest = NULL;
    query.limit = MAX_SHOWN_SINGLY + 1;
    int rc = store->list(store, &query, &newest, err);
    query.order = ORDER_OLDEST;
    query.limit = 1;
    *by = "profile";
    if (rc == 0 && cJSON_GetArraySize(newest) > MAX_SHOWN_SINGLY &&
        (rc = store->list(store, &query, &oldest, err)) == 0) {
        int64_t span_ns =
            json_get_int(newest->child, "end_ns", 0) - json_get_int(oldest->child, "end_ns", 0);
        *by = span_ns > MAX_SHOWN_HOURLY_NS ? "day" : "hour";
    }
    cJSON_Delete(newest);
    cJSON_Delete(oldest);
    return rc;
}

enum store_grouping trend_grouping(const char *by, const char **label)
{
    static const char *const names[] = {
        [BY_LABEL] = "label:", [BY_HOST] = "host",       [BY_SERVICE] = "service",
        [BY_BUILD] = "build",  [BY_PROFILE] = "profile", [BY_HOUR] = "hour",
        [BY_DAY] = "day",
    };
    size_t prefix = strlen(names[BY_LABEL]);
    *label = strncmp(by, names[BY_LABEL], prefix) == 0 ? by + prefix : by;
    for (enum store_grouping grouping = BY_HOST; grouping <= BY_DAY; grouping++)
        if (strcasecmp(by, names[grouping]) == 0)
            return grouping;
    return BY_LABEL;
}

static void collect_group(const void *node, VISIT when, void *context)
{
    struct trend *t = context;
    if (when == postorder || when == leaf)
        vector_push(&t->groups, **(struct store_tally *const *)node);
}

static int gather_named(struct gathering *g, struct trend *t, const char *typed, struct error *err)
{
    t->function = name_stable(typed);
    int rc = gather(g, t->function, err);
    if (rc == 0 && !g->tree && !g->lacked_event &&
        (rc = find_whole_name(g, typed, &t->function, err)) == 0)
        rc = gather(g, t->function, err);
    if (rc == 0 && !g->tree && g->percent)
        return error_set(err, ENOENT, "no profile that matches was recorded with --each-call %s",
                         t->function);
    if (rc == 0 && !g->tree)
        return error_set(err, ENOENT, "no profile that matches has counted %s in %s",
                         g->request.event ?: "anything", t->function);
    return rc;
}

int trend_compute(struct archive_call *call, struct error *err)
{
    struct gathering g = { .archive = call->archive };
    struct trend t = { .by = json_get_string(call->params, "by", NULL) };
    const char *typed = json_get_string(call->params, "function", "");
    const char *percentile = json_get_string(call->params, "percentile", NULL);
    g.request = (struct store_trend){ .event = json_get_string(call->params, "event", NULL),
                                      .on_tally = on_tally,
                                      .on_unlisted = on_unlisted,
                                      .context = &g };
    int rc = archive_query(call, &g.query, err);
    if (rc == 0 && !*typed)
        rc = error_set(err, EINVAL, "a trend needs the name of a function");
    if (rc == 0 && percentile)
        rc = choose_percentile(&g, percentile, err);
    if (rc == 0 && !t.by)
        rc = choose_period(&g, &t.by, err);
    if (rc == 0) {
        t.grouping = g.request.by = trend_grouping(t.by, &g.request.label);
        rc = gather_named(&g, &t, typed, err);
    }
    twalk_r(g.tree, collect_group, &t);
    if (rc == 0) {
        call->result = trend_describe(&t);
        json_add_string(call->result, "percentile", percentile);
    }

    for (size_t i = 0; i < t.groups.count; i++) {
        free((char *)t.groups.items[i].group);
        free((char *)t.groups.items[i].event);
    }
    vector_free(&t.groups);
    tdestroy(g.tree, free_group);
    free(t.function);
    filter_free(&g.query.filter);
    return rc;
}
