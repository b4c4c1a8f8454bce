/* calls_command.c - `livegrind callers` and `livegrind callees`. */
#include "ctl/command.h"
#include "ctl/view/graph.h"
#include "ctl/view/heading.h"
#include "schema/analysis/fold.h"
#include "schema/analysis/tree.h"

struct settings {
    struct view_settings view;
    double threshold;
    bool indirect;
};

static const struct flag flags[] = {
    FLAG("all", NULL, "also those that are several calls away", flag_bool, struct settings,
         indirect),
    FLAG("threshold", "PERCENT", "leave out those below this share of the function's cost",
         flag_percent, struct settings, threshold),
    { 0 },
};

static int compare_relatives(const void *left, const void *right, void *view)
{
    const struct relative *a = left, *b = right;
    double first = metric_value(view_leader(view), a->cost);
    double second = metric_value(view_leader(view), b->cost);
    if (first != second)
        return first < second ? 1 : -1;
    return (a->distance > b->distance) - (a->distance < b->distance);
}

static struct relatives find_relatives(struct view *v, uint32_t function, enum graph_side side,
                                       double threshold)
{
    struct tree *t = tree_new(v->analysis);
    struct relatives r =
        (side == GRAPH_CALLERS ? tree_all_callers : tree_all_callees)(t, v->analysis, function);
    v->estimated |= t->estimated;
    tree_free(t);
    const struct metric *m = view_leader(v);
    double least = threshold * view_share(v, m, v->analysis->functions[function].inclusive);
    size_t kept = 0;
    for (size_t i = 0; i < r.list.count; i++)
        if ((!threshold || view_share(v, m, r.list.items[i].cost) >= least) &&
            !(v->hidden && v->hidden[r.list.items[i].function]))
            r.list.items[kept++] = r.list.items[i];
    r.list.count = kept;
    if (kept)
        qsort_r(r.list.items, kept, sizeof *r.list.items, compare_relatives, v);
    return r;
}

static void print_relatives(const struct view *v, uint32_t function, enum graph_side side,
                            const struct relatives *r)
{
    heading_say(stdout, STYLE_DIM,
                side == GRAPH_CALLERS
                    ? "What %s cost under each function above it. Distance 1 is a direct call."
                    : "What each function cost under %s. Distance 1 is a direct call.",
                view_name(v, function));
    putchar('\n');
    struct grid g = { 0 };
    size_t events = v->events_chosen ? v->shown.count : 1;
    for (size_t e = 0; e < events; e++) {
        grid_column(&g, COLUMN_NUMBER, "Inclusive %s", v->shown.items[e]->name);
        grid_column(&g, e ? COLUMN_OPTIONAL : COLUMN_NUMBER, "%%");
    }
    grid_column(&g, COLUMN_NUMBER, "Distance");
    grid_column(&g, COLUMN_NAME, "Function");
    grid_column(&g, COLUMN_TEXT | COLUMN_OPTIONAL, "%s", view_object_title(v));
    for (size_t i = 0; i < r->list.count; i++) {
        const struct relative *relative = &r->list.items[i];
        for (size_t e = 0; e < events; e++) {
            view_cell_cost(&g, v, v->shown.items[e], relative->cost);
            view_cell_share(&g, v, v->shown.items[e], relative->cost);
        }
        grid_count(&g, relative->distance);
        grid_text(&g, "%s", view_name(v, relative->function));
        view_cell_object(&g, v, relative->function);
    }
    grid_print(&g, stdout);
}

static void print_text(const struct view *v, uint32_t function, enum graph_side side,
                       const struct settings *s, const struct relatives *r)
{
    heading_print(stdout, v);
    putchar('\n');
    if (s->indirect) {
        print_relatives(v, function, side, r);
    } else {
        struct grid g = { 0 };
        graph_print_legend(stdout, v, side);
        putchar('\n');
        graph_add_columns(&g, v);
        graph_add_entry(&g, v, function, side, s->threshold);
        grid_print(&g, stdout);
    }
    if (!v->analysis->arc_count)
        heading_say(stdout, STYLE_PLAIN, "This profile records no calls.");
    else if (side == GRAPH_CALLERS && !analysis_callers(v->analysis, function).count)
        heading_say(stdout, STYLE_PLAIN,
                    "Nothing called it: it starts a thread or handles a signal.");
    else if (side == GRAPH_CALLEES && !analysis_callees(v->analysis, function).count)
        heading_say(stdout, STYLE_PLAIN, "It called nothing.");
}

static void print_json(const struct view *v, uint32_t function, enum graph_side side,
                       const struct settings *s, const struct relatives *r)
{
    cJSON *root = heading_json(v);
    view_json_function(cJSON_AddObjectToObject(root, "function"), v, function);
    graph_json(root, v, function, side);
    const char *key = side == GRAPH_CALLERS ? "all_callers" : "all_callees";
    cJSON *all = s->indirect ? cJSON_AddArrayToObject(root, key) : NULL;
    for (size_t i = 0; i < r->list.count; i++) {
        cJSON *item = json_append_object(all);
        view_json_identity(item, v, r->list.items[i].function);
        json_add_int(item, "distance", r->list.items[i].distance);
        view_json_cost(item, "inclusive", v, r->list.items[i].cost);
    }
    view_json_finish(stdout, root);
}

static int run_side(struct invocation *call, enum graph_side side, struct error *err)
{
    struct settings s = { .view.detail = DETAIL_FUNCTIONS };
    struct view v = { 0 };
    struct relatives r = { 0 };
    uint32_t function = 0;
    int rc = command_parse(call, &s, err);
    if (rc == 0)
        rc = view_open(&v, call->operands.items[0], &s.view, err);
    if (rc == 0)
        rc = view_find_function(&v, call->operands.items[1], &function, err);
    if (rc == 0 && view_may_fold(&v, &s.view) && fold_keeps(v.profile, function))
        view_fold(&v);
    if (rc == 0 && !v.events_chosen)
        v.shown.count = 1;
    if (rc == 0 && s.indirect)
        r = find_relatives(&v, function, side, s.threshold);
    if (rc == 0)
        (call->json ? print_json : print_text)(&v, function, side, &s, &r);
    relatives_free(&r);
    view_release(&v);
    view_settings_free(&s.view);
    return rc;
}

static int run_callers(struct invocation *call, struct error *err)
{
    return run_side(call, GRAPH_CALLERS, err);
}

static int run_callees(struct invocation *call, struct error *err)
{
    return run_side(call, GRAPH_CALLEES, err);
}

static const struct flag_group groups[] = {
    { "Rows", flags, 0 },
    { "Costs", view_flags, offsetof(struct settings, view) },
    { "Stacks", view_stack_flags, offsetof(struct settings, view) },
    { 0 },
};

const struct command command_callers = {
    .name = "callers",
    .operands = "PROFILE FUNCTION",
    .summary = "show who called a function, and at what cost",
    .examples = "livegrind callers last malloc\nlivegrind callers last malloc --all --threshold 5%",
    .groups = groups,
    .min_operands = 2,
    .max_operands = 2,
    .json = true,
    .run = run_callers,
};

const struct command command_callees = {
    .name = "callees",
    .operands = "PROFILE FUNCTION",
    .summary = "show what a function called, and at what cost",
    .examples = "livegrind callees last processCommand --per processCommand",
    .groups = groups,
    .min_operands = 2,
    .max_operands = 2,
    .json = true,
    .run = run_callees,
};
