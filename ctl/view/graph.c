/* graph.c - lays out the arcs around a function. */
#include "ctl/view/graph.h"

#include <math.h>
#include <string.h>

#include "ctl/view/heading.h"

static int compare_arcs(const void *left, const void *right, void *view)
{
    const struct arc *a = left, *b = right;
    double first = metric_value(view_leader(view), a->cost);
    double second = metric_value(view_leader(view), b->cost);
    if (first != second)
        return first < second ? 1 : -1;
    int order = strcmp(view_name(view, a->caller), view_name(view, b->caller));
    return order ? order : strcmp(view_name(view, a->callee), view_name(view, b->callee));
}

typedef VECTOR(struct arc) sorted_arcs;

static sorted_arcs sort_arcs(const struct view *v, uint32_t function, enum graph_side side)
{
    struct arc_list list = side == GRAPH_CALLERS ? analysis_callers(v->analysis, function)
                                                 : analysis_callees(v->analysis, function);
    sorted_arcs arcs = { 0 };
    for (size_t i = 0; i < list.count; i++) {
        uint32_t other = side == GRAPH_CALLERS ? list.items[i]->caller : list.items[i]->callee;
        if (v->analysis->functions[other].present && !(v->hidden && v->hidden[other]))
            vector_push(&arcs, *list.items[i]);
    }
    if (arcs.count)
        qsort_r(arcs.items, arcs.count, sizeof *arcs.items, compare_arcs, (void *)v);
    return arcs;
}

void graph_print_legend(FILE *out, const struct view *v, unsigned sides)
{
    heading_say(out, STYLE_DIM,
                "A function (*) has its self cost, and its inclusive cost with all that it called. "
                "%s%s%s",
                sides & GRAPH_CALLERS ? "Each caller (<) has the part spent in its calls. " : "",
                sides & GRAPH_CALLEES ? "Each callee (>) has what the calls to it cost. " : "",
                view_counts_calls(v) ? "3/10 calls means 3 of the callee's 10." : "");
}

void graph_add_columns(struct grid *g, const struct view *v)
{
    grid_column(g, COLUMN_EXACT, "Inclusive %s", view_leader(v)->name);
    grid_column(g, COLUMN_NUMBER, "%%");
    grid_column(g, COLUMN_NUMBER, "Self");
    grid_column(g, COLUMN_NUMBER, "Calls");
    for (size_t i = 1; v->events_chosen && i < v->shown.count; i++)
        grid_column(g, COLUMN_NUMBER, "Incl. %s", v->shown.items[i]->name);
    grid_column(g, COLUMN_NAME, "Function");
    grid_column(g, COLUMN_TEXT | COLUMN_OPTIONAL, "%s", view_object_title(v));
}

static void add_other_events(struct grid *g, const struct view *v, const int64_t *cost)
{
    for (size_t i = 1; v->events_chosen && i < v->shown.count; i++)
        view_cell_cost(g, v, v->shown.items[i], cost);
}

static void add_arc(struct grid *g, const struct view *v, const struct arc *arc,
                    enum graph_side side)
{
    uint32_t other = side == GRAPH_CALLERS ? arc->caller : arc->callee;
    int64_t all = v->analysis->functions[arc->callee].calls;
    bool to_itself = arc->caller == arc->callee;
    const int64_t *cost = to_itself ? NULL : arc->cost;
    view_cell_cost(g, v, view_leader(v), cost);
    view_cell_share(g, v, view_leader(v), cost);
    grid_skip(g, 1);
    if (arc->calls && !v->per_calls)
        grid_fraction(g, arc->calls, all);
    else
        view_cell_calls(g, v, arc->calls);
    add_other_events(g, v, cost);
    grid_text(g, "  %c %s%s", side == GRAPH_CALLERS ? '<' : '>', view_name(v, other),
              to_itself        ? " (recursive)"
              : arc->recursive ? " (same cycle)"
                               : "");
    view_cell_object(g, v, other);
}

static void add_side(struct grid *g, const struct view *v, uint32_t function, enum graph_side side,
                     double threshold)
{
    const struct metric *m = view_leader(v);
    double least = threshold * fabs(view_share(v, m, v->analysis->functions[function].inclusive));
    sorted_arcs arcs = sort_arcs(v, function, side);
    size_t left_out = 0;
    for (size_t i = 0; i < arcs.count; i++)
        if (fabs(view_share(v, m, arcs.items[i].cost)) >= least)
            add_arc(g, v, &arcs.items[i], side);
        else
            left_out++;
    if (left_out) {
        grid_skip(g, g->columns.count - 2);
        grid_text(g, "  %c (%zu more)", side == GRAPH_CALLERS ? '<' : '>', left_out);
        grid_style(g, STYLE_DIM);
        grid_skip(g, 1);
    }
    vector_free(&arcs);
}

void graph_add_entry(struct grid *g, const struct view *v, uint32_t function, unsigned sides,
                     double threshold)
{
    const struct function_cost *f = &v->analysis->functions[function];
    if (sides & GRAPH_CALLERS)
        add_side(g, v, function, GRAPH_CALLERS, threshold);
    view_cell_cost(g, v, view_leader(v), f->inclusive);
    grid_style(g, STYLE_BOLD);
    view_cell_share(g, v, view_leader(v), f->inclusive);
    view_cell_cost(g, v, view_leader(v), f->self);
    view_cell_calls(g, v, f->calls);
    add_other_events(g, v, f->inclusive);
    if (f->cycle)
        grid_text(g, "* %s <cycle %u>", view_name(v, function), f->cycle);
    else
        grid_text(g, "* %s", view_name(v, function));
    grid_style(g, STYLE_BOLD);
    view_cell_object(g, v, function);
    if (sides & GRAPH_CALLEES)
        add_side(g, v, function, GRAPH_CALLEES, threshold);
}

void graph_list_rows(function_list *rows, const struct view *v, uint32_t function)
{
    sorted_arcs callers = sort_arcs(v, function, GRAPH_CALLERS);
    sorted_arcs callees = sort_arcs(v, function, GRAPH_CALLEES);
    for (size_t i = 0; i < callers.count; i++)
        vector_push(rows, callers.items[i].caller);
    vector_push(rows, function);
    for (size_t i = 0; i < callees.count; i++)
        vector_push(rows, callees.items[i].callee);
    vector_free(&callers);
    vector_free(&callees);
}

static void add_side_json(cJSON *array, const struct view *v, uint32_t function,
                          enum graph_side side)
{
    sorted_arcs arcs = sort_arcs(v, function, side);
    for (size_t i = 0; i < arcs.count; i++) {
        const struct arc *arc = &arcs.items[i];
        cJSON *item = json_append_object(array);
        view_json_identity(item, v, side == GRAPH_CALLERS ? arc->caller : arc->callee);
        json_add_int(item, "calls", arc->calls);
        view_json_cost(item, "inclusive", v, arc->cost);
        cJSON_AddBoolToObject(item, "recursive", arc->recursive);
    }
    vector_free(&arcs);
}

void graph_json(cJSON *object, const struct view *v, uint32_t function, unsigned sides)
{
    if (sides & GRAPH_CALLERS)
        add_side_json(cJSON_AddArrayToObject(object, "callers"), v, function, GRAPH_CALLERS);
    if (sides & GRAPH_CALLEES)
        add_side_json(cJSON_AddArrayToObject(object, "callees"), v, function, GRAPH_CALLEES);
}
