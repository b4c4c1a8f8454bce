/* changes.c - two releases' sums show which functions moved at all. The store then tells how each
 * of those varies from host to host, which decides whether the move is more than that. */
#include "daemon/archive/changes.h"

#include <errno.h>
#include <string.h>

#include "daemon/archive/releases.h"
#include "daemon/archive/summing.h"
#include "daemon/archive/trend.h"
#include "daemon/store/costs.h"
#include "daemon/store/tally.h"

#define DEFAULT_STEPS 5
#define MAX_STEPS 100
#define DEFAULT_FUNCTIONS 20
#define LEAST_HOSTS 3      /* with fewer, the spread is taken across profiles */
#define LEAST_IMPACT 0.001 /* a move that matters less is listed after all the others */

struct side {
    const struct release *release;
    struct store_query query;
    cost_list costs; /* by name, from its sum */
    int64_t total;
};

struct comparison {
    struct archive *archive;
    const char *event;
    int64_t limit;
    struct side before, after;
};

struct move {
    const struct store_spread *before, *after;
    double change, impact;
};

static void side_free(struct side *side)
{
    filter_free(&side->query.filter);
    costs_free(&side->costs);
}

static int read_side(struct comparison *c, struct side *side, struct error *err)
{
    struct profile *sum;
    char *name = filter_text(&side->query.filter);
    int rc = sum_query(c->archive, &side->query, &(struct summed){ .name = name }, &sum, err);
    int event = rc < 0 ? -1 : profile_find_event(sum, c->event);
    if (event >= 0) {
        struct analysis *a = analysis_new(sum, 0, 0);
        side->costs = costs_by_name(a, event, NULL);
        side->total = a->totals[event];
        analysis_free(a);
    } else if (rc == 0) {
        rc = error_set(err, EINVAL,
                       "not every profile of '%s' counts %s; narrow the search, as with --service",
                       name, c->event);
    }
    profile_free(sum);
    free(name);
    return rc;
}

static double per_call(int64_t cost, int64_t calls)
{
    return (double)cost / (double)calls;
}

static bool differ(double before, double after, double least_change)
{
    return before > 0 && fabs(after - before) >= least_change * before;
}

/* A sum's inclusive costs can be a little off from its members', where calls are recursive. */
static void choose_functions(const struct comparison *c, struct store_spreads *spreads)
{
    const cost_list *before = &c->before.costs, *after = &c->after.costs;
    spreads->items = xcalloc(after->count, sizeof *spreads->items);
    for (size_t i = 0, j = 0; i < before->count && j < after->count;) {
        const struct store_cost *a = &before->items[i], *b = &after->items[j];
        int order = strcmp(a->name, b->name);
        if (order == 0 && a->calls > 0 && b->calls > 0 &&
            differ(per_call(a->inclusive, a->calls), per_call(b->inclusive, b->calls),
                   TREND_LEAST_CHANGE / 2))
            spreads->items[spreads->count++].function = b->name;
        i += order <= 0;
        j += order >= 0;
    }
}

/* Where only one of several units called it, nothing is known of its spread. */
static bool has_spread(const struct store_spread *spread, const struct release *release,
                       bool by_profile)
{
    return spread->calls > 0 && spread->per_call.count >=
                                    (double)MIN(2, by_profile ? release->profiles : release->hosts);
}

static bool judge(const struct comparison *c, bool by_profile, struct move *m)
{
    if (!has_spread(m->before, c->before.release, by_profile) ||
        !has_spread(m->after, c->after.release, by_profile))
        return false;
    double before = per_call(m->before->inclusive, m->before->calls);
    double after = per_call(m->after->inclusive, m->after->calls);
    double spread =
        moments_deviation(&m->before->per_call) + moments_deviation(&m->after->per_call);
    if (!differ(before, after, TREND_LEAST_CHANGE) || fabs(after - before) <= spread)
        return false;
    m->change = (after - before) / before;
    m->impact = c->after.total > 0
                    ? (after - before) * (double)m->after->calls / (double)c->after.total
                    : 0;
    return true;
}

/* Halving is as large a move as doubling. */
static int by_size(const void *left, const void *right)
{
    const struct move *a = left, *b = right;
    double x = fabs(log1p(fmax(a->change, -1))), y = fabs(log1p(fmax(b->change, -1)));
    return (fabs(a->impact) < LEAST_IMPACT) - (fabs(b->impact) < LEAST_IMPACT)
               ?: (x < y) - (x > y) ?: strcmp(a->after->function, b->after->function);
}

static void describe_figures(cJSON *object, const struct store_spread *spread)
{
    json_add_int(object, "calls", spread->calls);
    cJSON_AddNumberToObject(object, "per_call", per_call(spread->inclusive, spread->calls));
    cJSON_AddNumberToObject(object, "self_per_call", per_call(spread->self, spread->calls));
    cJSON_AddNumberToObject(object, "stddev", moments_deviation(&spread->per_call));
}

static void describe_side(cJSON *object, const struct side *side)
{
    char *selector = filter_text(&side->query.filter);
    json_add_string(object, "key", side->release->key);
    json_add_string(object, "selector", selector);
    json_add_int(object, "first_ns", side->release->first_ns);
    json_add_int(object, "profiles", side->release->profiles);
    json_add_int(object, "hosts", side->release->hosts);
    free(selector);
}

static void describe_step(const struct comparison *c, const struct store_spreads *before,
                          const struct store_spreads *after, cJSON *step)
{
    struct move *moves = xcalloc(after->count, sizeof *moves);
    int64_t count = 0;
    for (size_t i = 0; i < after->count; i++) {
        moves[count] = (struct move){ .before = &before->items[i], .after = &after->items[i] };
        count += judge(c, after->by_profile, &moves[count]);
    }
    qsort(moves, count, sizeof *moves, by_size);
    describe_side(cJSON_AddObjectToObject(step, "before"), &c->before);
    describe_side(cJSON_AddObjectToObject(step, "after"), &c->after);
    json_add_string(step, "spread_across", after->by_profile ? "profiles" : "hosts");
    json_add_int(step, "moved", count);
    cJSON *functions = cJSON_AddArrayToObject(step, "functions");
    for (const struct move *m = moves; m < moves + MIN(count, c->limit); m++) {
        cJSON *item = json_append_object(functions);
        json_add_string(item, "function", m->after->function);
        describe_figures(cJSON_AddObjectToObject(item, "before"), m->before);
        describe_figures(cJSON_AddObjectToObject(item, "after"), m->after);
        cJSON_AddNumberToObject(item, "change", m->change);
        cJSON_AddNumberToObject(item, "impact", m->impact);
    }
    free(moves);
}

static int add_step(const struct comparison *c, cJSON *steps, struct error *err)
{
    struct store *store = c->archive->store;
    bool by_profile = MIN(c->before.release->hosts, c->after.release->hosts) < LEAST_HOSTS;
    struct store_spreads before = { .event = c->event, .by_profile = by_profile }, after = before;
    choose_functions(c, &before);
    choose_functions(c, &after);
    int rc = store->spreads(store, &c->before.query, &before, err)
                 ?: store->spreads(store, &c->after.query, &after, err);
    if (rc == 0)
        describe_step(c, &before, &after, json_append_object(steps));
    free(before.items);
    free(after.items);
    return rc;
}

/* From the newest release backwards. */
static int compare_releases(struct archive_call *call, const struct store_query *query,
                            const struct releases *releases, struct error *err)
{
    int64_t limit = json_get_int(call->params, "limit", DEFAULT_FUNCTIONS);
    int64_t wanted = json_get_int(call->params, "steps", DEFAULT_STEPS);
    size_t count = releases->list.count,
           step_count = MIN(count - 1, (size_t)(wanted > 0 ? MIN(wanted, MAX_STEPS) : MAX_STEPS));
    struct comparison c = { call->archive, releases->event,
                            .limit = limit > 0 ? limit : INT64_MAX };
    json_add_string(call->result, "event", releases->event);
    json_add_int(call->result, "releases", (int64_t)count);
    json_add_int(call->result, "unlabelled", releases->unlabelled);
    cJSON *steps = cJSON_AddArrayToObject(call->result, "steps");
    int rc = 0;
    for (size_t i = 0; i <= step_count && rc == 0; i++) {
        side_free(&c.after);
        c.after = c.before;
        c.before = (struct side){ .release = &releases->list.items[count - 1 - i] };
        rc = releases_narrow(releases, c.before.release, query, &c.before.query, err)
                 ?: read_side(&c, &c.before, err);
        if (rc == 0 && i > 0)
            rc = add_step(&c, steps, err);
    }
    side_free(&c.before);
    side_free(&c.after);
    return rc;
}

static int check_releases(const struct releases *r, const char *by, struct error *err)
{
    if (!r->list.count && !r->unlabelled)
        return error_set(err, ENOENT,
                         "no exact profile matches, and sampled ones count no calls; 'livegrind "
                         "history' lists them");
    if (!r->list.count)
        return error_set(err, ENOENT,
                         "no profile that matches has a %s; '--label KEY=VALUE' labels a profile "
                         "when it is made%s",
                         by, r->label ? ", and '--by build' needs no label" : "");
    if (r->list.count == 1)
        return error_set(err, ENOENT,
                         "every profile that matches has %s %s, so there is nothing to compare; "
                         "widen the search",
                         by, r->list.items[0].key);
    return 0;
}

int changes_compute(struct archive_call *call, struct error *err)
{
    const char *by = json_get_string(call->params, "by", "");
    struct releases releases = { 0 };
    struct store_query query;
    enum store_grouping grouping = trend_grouping(by, &releases.label);
    int rc = archive_query(call, &query, err);
    if (rc == 0 && (!*by || (grouping != BY_LABEL && grouping != BY_BUILD)))
        rc = error_set(err, EINVAL,
                       "releases are told apart by a label, such as version, or by build; for a "
                       "label called '%s', write label:%s",
                       by, by);
    if (rc == 0 && query.filter.kind == FILTER_SAMPLED)
        rc = error_set(
            err, EINVAL,
            "sampled profiles count no calls; compare their shares with 'livegrind diff'");
    query.filter.kind = FILTER_EXACT;
    if (grouping == BY_BUILD)
        releases.label = NULL;
    call->result = cJSON_CreateObject();
    json_add_string(call->result, "by", by);
    if (rc == 0)
        rc = releases_find(&releases, call->archive->store, &query, err) ?: check_releases(&releases, by, err)
                 ?: compare_releases(call, &query, &releases, err);
    releases_free(&releases);
    filter_free(&query.filter);
    return rc;
}
