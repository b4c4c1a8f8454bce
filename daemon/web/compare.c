/* compare.c - the answer about two profiles: their functions side by side, and one call tree that
 * holds the paths of both. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "daemon/web/api.h"
#include "daemon/web/opening.h"
#include "daemon/web/overlay.h"
#include "schema/analysis/caveats.h"
#include "schema/analysis/diff.h"
#include "schema/analysis/fold.h"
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

static int find_event(struct side *sides, const char *name, struct error *err)
{
    for (int s = 0; s < DIFF_SIDES; s++)
        if (metrics_find(&sides[s].study->metrics, name, &sides[s].metric, err) < 0)
            return error_prefix(err, "the %s profile", side_names[s]);
    return 0;
}

/* A page asks with "lenient": its choices may have been made for other profiles. One that does not
 * fit these is then a warning, and no failure. */
static int do_without(const struct question *q, sentences *warnings, const char *instead,
                      const struct error *err)
{
    if (!*question_text(q, "lenient"))
        return -err->code;
    vector_push(warnings, xasprintf("%s, because of %s.", instead, err->message));
    return 0;
}

/* Lists the events that both have, and chooses the one asked for, or else the first. */
static int choose_event(const struct question *q, struct side *sides, cJSON *answer,
                        sentences *warnings, struct error *err)
{
    const struct metrics *newer = &sides[DIFF_NEW].study->metrics;
    cJSON *events = cJSON_AddArrayToObject(answer, "events");
    for (const struct metric *m = newer->items, *twin; m < newer->items + newer->count; m++)
        if (metrics_find(&sides[DIFF_OLD].study->metrics, m->name, &twin, NULL) == 0)
            cJSON_AddItemToArray(events, cJSON_CreateString(m->name));
    if (!events->child)
        return error_set(err, EINVAL, "the two profiles have no event in common");
    const char *name = question_text(q, "event"), *first = events->child->valuestring;
    int rc = find_event(sides, *name ? name : first, err);
    if (rc < 0)
        rc =
            do_without(q, warnings, "Another event is shown", err) ?: find_event(sides, first, err);
    if (rc < 0)
        return rc;
    json_add_string(answer, "event", sides[DIFF_NEW].metric->name);
    cJSON_AddBoolToObject(answer, "rate", metric_is_rate(sides[DIFF_NEW].metric));
    cJSON_AddBoolToObject(answer, "time", metric_is_time(sides[DIFF_NEW].metric));
    return 0;
}

static int choose_divisor(struct side *side, const char *per, struct error *err)
{
    uint32_t function;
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

static int choose_divisors(const struct question *q, struct side *sides, cJSON *answer,
                           sentences *warnings, struct error *err)
{
    const char *per = question_text(q, "per");
    int rc = 0;
    for (int s = 0; *per && s < DIFF_SIDES && rc == 0; s++)
        if (choose_divisor(&sides[s], per, err) < 0)
            rc = error_prefix(err, "the %s profile", side_names[s]);
    if (*per && rc == 0)
        json_add_string(answer, "per", per);
    else
        sides[DIFF_OLD].divisor = sides[DIFF_NEW].divisor = 1;
    return rc < 0 ? do_without(q, warnings, "These costs are not per call", err) : 0;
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
            cJSON *json = cJSON_AddObjectToObject(item, side_names[s]);
            json_add_identity(json, sides[s].study->profile, side->function);
            cJSON_AddNumberToObject(json, "calls", (double)side->calls / sides[s].divisor);
            cJSON_AddNumberToObject(json, "self", measure(&sides[s], side->self));
            cJSON_AddNumberToObject(json, "inclusive", measure(&sides[s], side->inclusive));
        }
    }
}

static void add_tree(const struct diff *d, const struct side *sides, cJSON *answer)
{
    struct overlay_side layers[DIFF_SIDES];
    for (int s = 0; s < DIFF_SIDES; s++)
        layers[s] = (struct overlay_side){ study_tree(sides[s].study), sides[s].metric };
    bool trimmed;
    struct table paths = overlay_trees(d, layers, &trimmed);
    cJSON_AddBoolToObject(answer, "trimmed", trimmed);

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
            cJSON_AddNumberToObject(node, side_names[s],
                                    ((double *)table_value(&paths, row))[s] / sides[s].divisor);
    }
    for (int s = 0; s < DIFF_SIDES && !json_get(answer, "note"); s++)
        json_add_tree_note(answer, sides[s].study);
    free(numbers);
    free(shares);
    table_free(&paths);
}

static int choose(const struct question *q, struct side *sides, cJSON *answer, sentences *warnings,
                  struct error *err)
{
    bool folds = fold_applies(sides[0].study->profile) && fold_applies(sides[1].study->profile) &&
                 strcmp(question_text(q, "part"), STUDY_NATIVE) != 0;
    for (int s = 0; s < DIFF_SIDES; s++)
        if (study_choose(sides[s].study, folds ? "" : STUDY_NATIVE, err) < 0)
            return error_prefix(err, "the %s profile", side_names[s]);
    return choose_event(q, sides, answer, warnings, err)
               ?: choose_divisors(q, sides, answer, warnings, err);
}

/* That a side is incomplete goes before everything else. Takes `unmet`. */
static void add_warnings(const struct diff *d, const struct side *sides, sentences unmet,
                         cJSON *answer)
{
    sentences first = { 0 }, later = { 0 };
    for (size_t i = 0; i < d->warnings.count; i++)
        vector_push(&later, xstrdup(d->warnings.items[i]));
    for (int s = 0; s < DIFF_SIDES; s++) {
        const struct profile *p = sides[s].study->profile;
        sentences own = caveats_of_counts(p);
        for (size_t i = 0; i < own.count; i++) {
            sentences *list = i == 0 && p->meta.flags & PROFILE_INCOMPLETE ? &first : &later;
            vector_push(list, xasprintf("The %s profile: %s", side_names[s], own.items[i]));
        }
        sentences_free(own);
    }
    cJSON *warnings = cJSON_AddArrayToObject(answer, "warnings");
    sentences_add_json(warnings, first);
    sentences_add_json(warnings, unmet);
    sentences_add_json(warnings, later);
}

static int compare(const struct question *q, struct side *sides, cJSON *answer, struct error *err)
{
    sentences unmet = { 0 };
    int rc = choose(q, sides, answer, &unmet, err);
    if (rc < 0) {
        sentences_free(unmet);
        return rc;
    }
    const struct analysis *older = sides[DIFF_OLD].study->analysis;
    const struct analysis *newer = sides[DIFF_NEW].study->analysis;
    for (int s = 0; s < DIFF_SIDES; s++) {
        cJSON *json = cJSON_AddObjectToObject(answer, side_names[s]);
        cJSON_AddNumberToObject(json, "total",
                                measure(&sides[s], sides[s].study->analysis->totals));
        cJSON_AddNumberToObject(json, "divisor", sides[s].divisor);
    }
    cJSON_AddBoolToObject(answer, "has_calls", older->arc_count && newer->arc_count);
    struct diff *d = diff_new(older, newer);
    add_warnings(d, sides, unmet, answer);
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

static bool is_answered(const struct question *q, const struct side *sides, cJSON *answer)
{
    const struct study *older = sides[DIFF_OLD].study, *newer = sides[DIFF_NEW].study;
    char *stamp = xasprintf("%s-%s", older->stamp, newer->stamp);
    bool answered =
        question_is_answered(q, answer, stamp, opening_moves(older) || opening_moves(newer));
    free(stamp);
    return answered;
}

int answer_diff(const struct question *q, cJSON *answer, struct error *err)
{
    struct side sides[DIFF_SIDES] = { 0 };
    int rc = 0;
    for (int s = 0; s < DIFF_SIDES && rc == 0; s++)
        rc = question_open(q, side_names[s], "", &sides[s].study, err);
    if (rc == 0 && !is_answered(q, sides, answer))
        rc = compare_locked(q, sides, answer, err);
    for (int s = 0; s < DIFF_SIDES; s++)
        shelf_return(&q->web->shelf, sides[s].study);
    return rc;
}
