/* calls.c - the answers about who calls whom: directly, at any distance, and as a tree. */
#include <string.h>

#include "daemon/web/api.h"

static void add_arcs(const struct question *q, cJSON *array, struct arc_list arcs, bool callers)
{
    for (size_t i = 0; i < arcs.count; i++) {
        const struct arc *arc = arcs.items[i];
        cJSON *item =
            json_append_call(array, q, callers ? arc->caller : arc->callee, arc->calls, arc->cost);
        if (arc->recursive)
            cJSON_AddTrueToObject(item, "recursive");
    }
}

int answer_calls(const struct question *q, cJSON *answer, struct error *err)
{
    (void)err;
    add_arcs(q, cJSON_AddArrayToObject(answer, "callers"),
             analysis_callers(q->analysis, q->function), true);
    add_arcs(q, cJSON_AddArrayToObject(answer, "callees"),
             analysis_callees(q->analysis, q->function), false);
    return 0;
}

void json_add_tree_note(cJSON *answer, struct study *study)
{
    if (study_tree(study)->estimated)
        json_add_string(answer, "note",
                        "Estimated: the profile records calls but not whole call paths, so each "
                        "function's cost is shared out among its callers.");
    else if (study->profile->meta.flags & PROFILE_PATHS_CUT || study->estimated)
        json_add_string(
            answer, "note",
            "There were too many call paths to keep them all, so some cost stands in a caller.");
}

static int answer_relatives(const struct question *q, cJSON *answer,
                            __typeof__(tree_all_callers) *find)
{
    const struct tree *tree = study_tree(q->study);
    struct relatives relatives = find(tree, q->analysis, q->function);
    cJSON *functions = cJSON_AddArrayToObject(answer, "functions");
    for (size_t i = 0; i < relatives.list.count; i++) {
        const struct relative *relative = &relatives.list.items[i];
        cJSON *item = json_append_object(functions);
        json_add_int(item, "function", relative->function);
        json_add_int(item, "distance", relative->distance);
        json_add_cost(item, "cost", relative->cost, tree->event_count);
    }
    relatives_free(&relatives);
    json_add_tree_note(answer, q->study);
    return 0;
}

int answer_all_callers(const struct question *q, cJSON *answer, struct error *err)
{
    (void)err;
    return answer_relatives(q, answer, tree_all_callers);
}

int answer_all_callees(const struct question *q, cJSON *answer, struct error *err)
{
    (void)err;
    return answer_relatives(q, answer, tree_all_callees);
}

static void add_nodes(const struct question *q, cJSON *nodes, const struct table *outline,
                      uint32_t limit)
{
    double *weights = xcalloc(outline->count, sizeof *weights);
    for (uint32_t row = 0; row < outline->count; row++)
        weights[row] = outline_share(outline, row, q->lenses);
    uint32_t *numbers = outline_keep(outline, weights, limit);
    for (uint32_t row = 0; row < outline->count; row++) {
        const struct profile_path *path = table_key(outline, row);
        const struct profile_inclusive *value = table_value(outline, row);
        if (numbers[row] == TABLE_NONE)
            continue;
        int64_t function = path->function == ANALYSIS_ANY ? -1 : (int64_t)path->function;
        cJSON *node = json_append_call(nodes, q, function, value->calls, value->cost);
        json_add_int(node, "parent", row ? (int64_t)numbers[path->parent] : -1);
    }
    free(numbers);
    free(weights);
}

int answer_tree(const struct question *q, cJSON *answer, struct error *err)
{
    uint32_t limit = API_TREE_NODES;
    int rc = question_number(q, "limit", API_MOST_TREE_NODES, &limit, err);
    if (rc < 0)
        return rc;
    const struct tree *tree = study_tree(q->study);
    bool inverted = strcmp(question_text(q, "inverted"), "1") == 0;
    struct table outline =
        (inverted ? outline_up : outline_down)(tree, q->function, q->lenses, 1 / (limit + 1.0));
    add_nodes(q, cJSON_AddArrayToObject(answer, "nodes"), &outline, limit);
    table_free(&outline);
    cJSON_AddBoolToObject(answer, "estimated", tree->estimated);
    json_add_tree_note(answer, q->study);
    return 0;
}
