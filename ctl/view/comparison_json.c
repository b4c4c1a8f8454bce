/* comparison_json.c - a comparison as JSON. */
#include "ctl/view/comparison.h"
#include "schema/analysis/cost.h"

static const char *const side_keys[DIFF_SIDES] = { "old", "new" };

/* New less old, for each shared event: exact, unless it is a rate or divided by --per. */
static void add_difference(cJSON *object, const char *key, const struct comparison *c,
                           const int64_t *older, const int64_t *newer)
{
    cJSON *costs = cJSON_AddObjectToObject(object, key);
    for (size_t i = 0; i < c->metrics.count; i++) {
        const struct metric *const *m = c->metrics.items[i].sides;
        struct change change = comparison_change(c, c->metrics.items[i], older, newer);
        int64_t exact = metric_count(m[DIFF_NEW], newer);
        cost_subtract(&exact, &(int64_t){ metric_count(m[DIFF_OLD], older) }, 1);
        if (metric_is_rate(m[DIFF_OLD]) || c->views[DIFF_OLD].per_calls)
            cJSON_AddNumberToObject(costs, m[DIFF_OLD]->name, change.newer - change.older);
        else
            json_add_int(costs, m[DIFF_OLD]->name, exact);
    }
}

static void add_function(cJSON *item, const struct comparison *c, const struct diff_function *f)
{
    const struct diff_side *sides = f->sides;
    for (int side = 0; side < DIFF_SIDES; side++) {
        if (sides[side].function == ANALYSIS_ANY) {
            cJSON_AddNullToObject(item, side_keys[side]);
            continue;
        }
        cJSON *object = cJSON_AddObjectToObject(item, side_keys[side]);
        view_json_identity(object, &c->views[side], sides[side].function);
        json_add_int(object, "calls", sides[side].calls);
        view_json_cost(object, "self", &c->views[side], sides[side].self);
        view_json_cost(object, "inclusive", &c->views[side], sides[side].inclusive);
    }
    cJSON *change = cJSON_AddObjectToObject(item, "change");
    add_difference(change, "self", c, sides[DIFF_OLD].self, sides[DIFF_NEW].self);
    add_difference(change, "inclusive", c, sides[DIFF_OLD].inclusive, sides[DIFF_NEW].inclusive);
}

static void add_line(cJSON *item, const struct comparison *c, const struct diff_line *line)
{
    const struct diff_line_side *sides = line->sides;
    for (int side = 0; side < DIFF_SIDES; side++) {
        if (!sides[side].present) {
            cJSON_AddNullToObject(item, side_keys[side]);
            continue;
        }
        cJSON *object = cJSON_AddObjectToObject(item, side_keys[side]);
        json_add_string(object, "file", c->views[side].profile->files.items[sides[side].file].path);
        json_add_int(object, "line", sides[side].line);
        view_json_cost(object, "self", &c->views[side], sides[side].self);
        view_json_cost(object, "inclusive", &c->views[side], sides[side].inclusive);
    }
    cJSON *change = cJSON_AddObjectToObject(item, "change");
    add_difference(change, "self", c, sides[DIFF_OLD].self, sides[DIFF_NEW].self);
    add_difference(change, "inclusive", c, sides[DIFF_OLD].inclusive, sides[DIFF_NEW].inclusive);
}

static void add_gate(cJSON *gate, const struct comparison *c)
{
    bool passed = true;
    if (c->subjects.count == 1 && c->subjects.items[0] != ANALYSIS_ANY)
        json_add_string(gate, "function", c->diff->functions.items[c->subjects.items[0]].name);
    cJSON *checks = cJSON_AddArrayToObject(gate, "checks");
    for (size_t i = 0; i < c->checks.count; i++) {
        const struct gate_check *check = &c->checks.items[i];
        cJSON *item = json_append_object(checks);
        if (check->subject != ANALYSIS_ANY)
            json_add_string(item, "function", c->diff->functions.items[check->subject].name);
        json_add_string(item, "event", check->event);
        cJSON_AddNumberToObject(item, "old", check->change.older);
        cJSON_AddNumberToObject(item, "new", check->change.newer);
        cJSON_AddNumberToObject(item, "percent", 100 * change_growth(check->change));
        cJSON_AddNumberToObject(item, "limit_percent", 100 * check->limit);
        cJSON_AddBoolToObject(item, "passed", !check->exceeded);
        passed &= !check->exceeded;
    }
    cJSON_AddBoolToObject(gate, "passed", passed);
}

void comparison_print_json(FILE *out, const struct comparison *c)
{
    cJSON *root = cJSON_CreateObject();
    for (int side = 0; side < DIFF_SIDES; side++)
        cJSON_AddItemToObject(root, side_keys[side], heading_json(&c->views[side]));
    sentences_add_json(cJSON_AddArrayToObject(root, "warnings"), comparison_warnings(c));
    if (c->without->count)
        json_set(root, "without",
                 cJSON_CreateStringArray((const char *const *)c->without->items,
                                         (int)c->without->count));
    add_difference(root, "change", c, c->views[DIFF_OLD].analysis->totals,
                   c->views[DIFF_NEW].analysis->totals);
    cJSON *rows = cJSON_AddArrayToObject(root, c->by_line ? "lines" : "functions");
    for (size_t i = 0; i < c->rows.count; i++) {
        const struct change_row *row = &c->rows.items[i];
        cJSON *item = json_append_object(rows);
        json_add_string(item, "name", row->function->name);
        if (row->line)
            add_line(item, c, row->line);
        else
            add_function(item, c, row->function);
    }
    if (c->checks.count)
        add_gate(cJSON_AddObjectToObject(root, "gate"), c);
    view_json_finish(out, root);
}
