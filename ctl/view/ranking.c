/* ranking.c - chooses, sorts and prints the rows of a report. */
#include "ctl/view/ranking.h"

#include <math.h>
#include <string.h>

#include "schema/analysis/names.h"
#include "schema/profile/levels.h"

#define HOT_SHARE 0.1

static double sort_value(const struct metric *m, const struct ranked *row, enum sort_key key)
{
    switch (key) {
    case SORT_SELF:
        return metric_value(m, row->self);
    case SORT_INCLUSIVE:
        return metric_value(m, row->inclusive);
    case SORT_CALLS:
        return (double)row->calls;
    case SORT_PER_CALL:
        return row->calls ? (double)metric_count(m, row->inclusive) / (double)row->calls : 0;
    default:
        return 0;
    }
}

static int compare_rows(const void *left, const void *right)
{
    const struct ranked *a = left, *b = right;
    if (a->value != b->value)
        return a->value < b->value ? 1 : -1;
    int order = strcmp(a->name, b->name);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

static void offer(struct ranking *r, const struct view *v, const struct ranking_rule *rule,
                  struct ranked row)
{
    /* In a difference of two profiles, a large fall matters as much as a large rise. */
    row.value = fabs(sort_value(view_leader(v), &row, rule->key));
    if (!rule->search || name_contains(row.name, rule->search))
        vector_push(&r->rows, row);
}

static void sort_and_cut(struct ranking *r, const struct view *v, const struct ranking_rule *rule)
{
    if (r->rows.count)
        qsort(r->rows.items, r->rows.count, sizeof *r->rows.items, compare_rows);
    size_t kept = 0;
    for (size_t i = 0; i < r->rows.count; i++) {
        const struct ranked *row = &r->rows.items[i];
        const int64_t *cost = rule->key == SORT_SELF ? row->self : row->inclusive;
        if (fabs(view_share(v, view_leader(v), cost)) >= rule->threshold &&
            (!rule->limit || (int64_t)kept < rule->limit))
            r->rows.items[kept++] = *row;
        else
            r->left_out_share += view_share(v, view_leader(v), row->self);
    }
    r->left_out = r->rows.count - kept;
    r->rows.count = kept;
}

struct ranking ranking_of_functions(const struct view *v, const struct ranking_rule *rule)
{
    struct ranking r = { 0 };
    bool hides_idle = rule->limit && !rule->search && watched_set_of(view_leader(v)->name);
    for (uint32_t i = 0; i < v->analysis->function_count; i++) {
        const struct function_cost *f = &v->analysis->functions[i];
        if (hides_idle && !metric_count(view_leader(v), f->inclusive))
            continue;
        if (f->present && !(v->hidden && v->hidden[i]) && !(rule->unlisted && rule->unlisted[i]))
            offer(&r, v, rule,
                  (struct ranked){ view_name(v, i), i, f->calls, f->self, f->inclusive, 0 });
    }
    sort_and_cut(&r, v, rule);
    return r;
}

struct ranking ranking_of_groups(const struct view *v, const struct grouping *g,
                                 const struct ranking_rule *rule)
{
    struct ranking r = { .grouping = g };
    bool *listed = xcalloc(g->groups.count, sizeof *listed), all = !v->hidden || !g->of_function;
    for (uint32_t f = 0; !all && f < v->analysis->function_count; f++)
        if (v->analysis->functions[f].present && !v->hidden[f])
            listed[g->of_function[f]] = true;
    for (uint32_t i = 0; i < g->groups.count; i++) {
        const struct group *group = &g->groups.items[i];
        if (all || listed[i])
            offer(
                &r, v, rule,
                (struct ranked){ group->name, i, group->calls, group->self, group->inclusive, 0 });
    }
    free(listed);
    sort_and_cut(&r, v, rule);
    return r;
}

void ranking_free(struct ranking *r)
{
    vector_free(&r->rows);
}

static void add_columns(struct grid *g, const struct view *v, const char *title, bool grouped)
{
    const char *event = view_leader(v)->name;
    grid_column(g, COLUMN_EXACT, "Self %s", event);
    grid_column(g, COLUMN_NUMBER, "%%");
    grid_column(g, COLUMN_YIELDING, "+/-");
    grid_column(g, COLUMN_YIELDING, "Inclusive");
    grid_column(g, COLUMN_NUMBER, "%%");
    grid_column(g, COLUMN_YIELDING, "+/-");
    grid_column(g, COLUMN_EXACT | COLUMN_YIELDING, "Calls");
    grid_column(g, v->events_chosen && v->shown.count > 1 ? COLUMN_OPTIONAL : COLUMN_YIELDING,
                "Per call");
    for (size_t i = 1; i < v->shown.count; i++) {
        event = v->shown.items[i]->name;
        grid_column(g,
                    v->events_chosen            ? COLUMN_NUMBER
                    : !strcmp(event, "Samples") ? COLUMN_YIELDING
                                                : COLUMN_SPARE,
                    "Self %s", event);
        grid_column(g, COLUMN_OPTIONAL, "Incl. %s", event);
    }
    grid_column(g, COLUMN_OPTIONAL, "Functions");
    grid_column(g, grouped ? COLUMN_TEXT : COLUMN_NAME, "%s", title);
    grid_column(g, COLUMN_TEXT | COLUMN_OPTIONAL, "%s", grouped ? "Path" : view_object_title(v));
}

static void add_leading_cost(struct grid *g, const struct view *v, const int64_t *cost, bool self)
{
    const struct metric *m = view_leader(v);
    double share = cost ? view_share(v, m, cost) : 0;
    view_cell_cost(g, v, m, cost);
    view_cell_share(g, v, m, cost);
    if (self && share >= HOT_SHARE)
        grid_style(g, STYLE_RED);
    if (cost && view_is_sampled(v) && v->profile->meta.samples > 0)
        grid_text(g, "%.1f", 100 * analysis_margin(v->profile, share));
    else
        grid_skip(g, 1);
}

static void add_row(struct grid *g, const struct view *v, const struct ranking *r,
                    const struct ranked *row)
{
    bool has_graph = v->analysis->arc_count && (!r->grouping || r->grouping->of_function);
    const int64_t *inclusive = has_graph ? row->inclusive : NULL;
    add_leading_cost(g, v, row->self, true);
    add_leading_cost(g, v, inclusive, false);
    view_cell_calls(g, v, row->calls);
    if (row->calls && metric_is_time(view_leader(v)))
        grid_text(g, "%s",
                  format_duration((int64_t)sort_value(view_leader(v), row, SORT_PER_CALL)).text);
    else if (row->calls && !metric_is_rate(view_leader(v)))
        grid_amount(g, sort_value(view_leader(v), row, SORT_PER_CALL));
    else
        grid_skip(g, 1);
    for (size_t i = 1; i < v->shown.count; i++) {
        view_cell_cost(g, v, v->shown.items[i], row->self);
        view_cell_cost(g, v, v->shown.items[i], v->events_chosen ? inclusive : NULL);
    }
    if (r->grouping) {
        grid_count(g, r->grouping->groups.items[row->number].members);
        bool is_object = r->grouping->kind == GROUP_OBJECT;
        grid_text(g, "%s", is_object ? name_base(row->name) : row->name);
        grid_text(g, "%s", is_object ? row->name : "");
        grid_style(g, STYLE_DIM);
    } else {
        grid_skip(g, 1);
        grid_text(g, "%s", row->name);
        view_cell_object(g, v, row->number);
    }
}

void ranking_fill(struct grid *g, const struct view *v, const struct ranking *r, const char *title)
{
    add_columns(g, v, title, r->grouping);
    for (size_t i = 0; i < r->rows.count; i++)
        add_row(g, v, r, &r->rows.items[i]);
}

void ranking_print(FILE *out, const struct view *v, const struct ranking *r, const char *title)
{
    struct grid g = { 0 };
    ranking_fill(&g, v, r, title);
    grid_print(&g, out);
}
