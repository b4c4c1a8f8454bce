/* compare.c - the answer about two profiles: their functions side by side, and one call tree that
 * holds the paths of both. */
#include <errno.h>
#include <math.h>

#include "daemon/web/api.h"
#include "daemon/web/outline.h"
#include "schema/analysis/caveats.h"
#include "schema/analysis/diff.h"
#include "schema/analysis/names.h"

static const char *const side_names[DIFF_SIDES] = { "old", "new" };

struct side {
    struct study *study;
    const struct metric *metric;
    double divisor; /* the calls of the function that costs are given per, or 1 */
};

static double measure(const struct side *side, const int64_t *cost)
{
    return metric_value(side->metric, cost) / (metric_is_rate(side->metric) ? 1 : side->divisor);
}

/* Lists the events that both have, and chooses the one asked for, or else the first. */
static int choose_event(const struct question *q, struct side *sides, cJSON *answer,
                        struct error *err)
{
    const struct metrics *newer = &sides[DIFF_NEW].study->metrics;
    cJSON *events = cJSON_AddArrayToObject(answer, "events");
    const char *name = question_text(q, "event");
    for (const struct metric *m = newer->items, *twin; m < newer->items + newer->count; m++) {
        if (metrics_find(&sides[DIFF_OLD].study->metrics, m->name, &twin, NULL) < 0)
            continue;
        cJSON_AddItemToArray(events, cJSON_CreateString(m->name));
        name = *name ? name : m->name;
    }
    if (!*name)
        return error_set(err, EINVAL, "the two profiles have no event in common");
    for (int s = 0; s < DIFF_SIDES; s++)
        if (metrics_find(&sides[s].study->metrics, name, &sides[s].metric, err) < 0)
            return error_prefix(err, "the %s profile", side_names[s]);
    json_add_string(answer, "event", sides[DIFF_NEW].metric->name);
    cJSON_AddBoolToObject(answer, "rate", metric_is_rate(sides[DIFF_NEW].metric));
    return 0;
}

static int choose_divisor(struct side *side, const char *per, struct error *err)
{
    uint32_t function;
    side->divisor = 1;
    if (!*per)
        return 0;
    int rc = name_find_function(side->study->analysis, per, &function, err);
    if (rc < 0)
        return rc;
    side->divisor = (double)name_calls_with_clones(side->study->analysis, function);
    if (side->divisor <= 0)
        return error_set(
            err, EDOM,
            "no call of %s was counted; choose a function that runs once for each request", per);
    return 0;
}

static void add_functions(const struct diff *d, const struct side *sides, cJSON *answer)
{
    cJSON *functions = cJSON_AddArrayToObject(answer, "functions");
    for (size_t row = 0; row < d->functions.count; row++) {
        cJSON *item = json_append_object(functions);
        json_add_string(item, "name", d->functions.items[row].name);
        for (int s = 0; s < DIFF_SIDES; s++) {
            const struct diff_side *side = &d->functions.items[row].sides[s];
            if (side->function == ANALYSIS_ANY)
                continue;
            const struct profile *p = sides[s].study->profile;
            const struct profile_function *function = &p->functions.items[side->function];
            cJSON *json = cJSON_AddObjectToObject(item, side_names[s]);
            json_add_string(json, "name", function->name);
            json_add_string(json, "object", p->objects.items[function->object].path);
            cJSON_AddNumberToObject(json, "calls", (double)side->calls / sides[s].divisor);
            cJSON_AddNumberToObject(json, "self", measure(&sides[s], side->self));
            cJSON_AddNumberToObject(json, "inclusive", measure(&sides[s], side->inclusive));
        }
    }
}

/* `paths` maps a profile_path, whose function is a row of the diff, to a cost for each side. */
static void merge_tree(struct table *paths, const struct diff *d, const struct side *sides, int s)
{
    const struct tree *t = study_tree(sides[s].study);
    uint32_t *row_of = xcalloc(t->nodes.count, sizeof *row_of);
    for (uint32_t i = 0; i < t->nodes.count; i++) {
        const struct tree_node *node = &t->nodes.items[i];
        if (i > 0)
            row_of[i] = table_intern(paths, &(struct profile_path){ row_of[node->parent],
                                                                    d->row_of[s][node->function] });
        double *costs = table_value(paths, row_of[i]);
        costs[s] += (double)metric_count(sides[s].metric, tree_inclusive(t, i)) / sides[s].divisor;
    }
    free(row_of);
}

static void add_tree(const struct diff *d, const struct side *sides, cJSON *answer)
{
    struct table paths;
    table_init(&paths, sizeof(struct profile_path), DIFF_SIDES * sizeof(double));
    table_append(&paths, &(struct profile_path){ PROFILE_NO_PARENT, ANALYSIS_ANY });
    for (int s = 0; s < DIFF_SIDES; s++)
        merge_tree(&paths, d, sides, s);

    const double *totals = table_value(&paths, 0);
    double *shares = xcalloc(paths.count, sizeof *shares);
    for (uint32_t row = 0; row < paths.count; row++)
        for (int s = 0; s < DIFF_SIDES; s++)
            if (totals[s] > 0)
                shares[row] =
                    fmax(shares[row], ((double *)table_value(&paths, row))[s] / totals[s]);
    uint32_t *numbers = outline_keep(&paths, shares, API_TREE_NODES);
    cJSON *nodes = cJSON_AddArrayToObject(answer, "nodes");
    for (uint32_t row = 0; row < paths.count; row++) {
        const struct profile_path *path = table_key(&paths, row);
        if (numbers[row] == TABLE_NONE)
            continue;
        cJSON *node = json_append_object(nodes);
        json_add_int(node, "parent", row ? (int64_t)numbers[path->parent] : -1);
        json_add_int(node, "function", row ? (int64_t)path->function : -1);
        for (int s = 0; s < DIFF_SIDES; s++)
            cJSON_AddNumberToObject(node, side_names[s], ((double *)table_value(&paths, row))[s]);
    }
    for (int s = 0; s < DIFF_SIDES && !json_get(answer, "note"); s++)
        json_add_tree_note(answer, study_tree(sides[s].study));
    free(numbers);
    free(shares);
    table_free(&paths);
}

static void add_caveats(cJSON *warnings, const struct profile *p, const char *side)
{
    sentences list = p->meta.flags ? caveats_of_counts(p) : (sentences){ 0 };
    for (size_t i = 0; i < list.count; i++) {
        char *text = xasprintf("The %s profile: %s", side, list.items[i]);
        cJSON_AddItemToArray(warnings, cJSON_CreateString(text));
        free(text);
        free(list.items[i]);
    }
    vector_free(&list);
}

static int compare(const struct question *q, struct side *sides, cJSON *answer, struct error *err)
{
    int rc = choose_event(q, sides, answer, err);
    if (rc < 0)
        return rc;
    for (int s = 0; s < DIFF_SIDES; s++) {
        if (study_choose(sides[s].study, "", err) < 0 ||
            choose_divisor(&sides[s], question_text(q, "per"), err) < 0)
            return error_prefix(err, "the %s profile", side_names[s]);
        cJSON *json = cJSON_AddObjectToObject(answer, side_names[s]);
        cJSON_AddNumberToObject(json, "total",
                                measure(&sides[s], sides[s].study->analysis->totals));
        cJSON_AddNumberToObject(json, "divisor", sides[s].divisor);
    }
    struct diff *d = diff_new(sides[DIFF_OLD].study->analysis, sides[DIFF_NEW].study->analysis);
    cJSON *warnings = cJSON_AddArrayToObject(answer, "warnings");
    for (size_t i = 0; i < d->warnings.count; i++)
        cJSON_AddItemToArray(warnings, cJSON_CreateString(d->warnings.items[i]));
    for (int s = 0; s < DIFF_SIDES; s++)
        add_caveats(warnings, sides[s].study->profile, side_names[s]);
    add_functions(d, sides, answer);
    add_tree(d, sides, answer);
    diff_free(d);
    return 0;
}

/* The two are locked in order of address, so that opposite comparisons cannot deadlock. */
static int compare_locked(const struct question *q, struct side *sides, cJSON *answer,
                          struct error *err)
{
    bool swapped = (uintptr_t)sides[0].study > (uintptr_t)sides[1].study;
    struct study *first = sides[swapped].study, *second = sides[!swapped].study;
    pthread_mutex_lock(&first->lock);
    if (second != first)
        pthread_mutex_lock(&second->lock);
    int rc = compare(q, sides, answer, err);
    if (second != first)
        pthread_mutex_unlock(&second->lock);
    pthread_mutex_unlock(&first->lock);
    return rc;
}

int answer_diff(const struct question *q, cJSON *answer, struct error *err)
{
    struct side sides[DIFF_SIDES] = { 0 };
    int rc = 0;
    for (int s = 0; s < DIFF_SIDES && rc == 0; s++)
        rc = question_open(q, side_names[s], "", &sides[s].study, err);
    if (rc == 0)
        rc = compare_locked(q, sides, answer, err);
    for (int s = 0; s < DIFF_SIDES; s++)
        shelf_return(&q->web->shelf, sides[s].study);
    return rc;
}
