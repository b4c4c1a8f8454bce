/* report.c - puts a report together. */
#include "ctl/view/report.h"

#include "ctl/view/findings.h"
#include "ctl/view/graph.h"
#include "ctl/view/heading.h"
#include "ctl/view/summary.h"
#include "ctl/view/trunk.h"

enum { DEFAULT_ROWS = 20, DEFAULT_FINDINGS = 5 };
#define DEFAULT_ARC_SHARE 0.01

static const char *const group_titles[] = {
    [GROUP_OBJECT] = "Object", [GROUP_FILE] = "File",     [GROUP_CLASS] = "Class",
    [GROUP_CYCLE] = "Cycle",   [GROUP_THREAD] = "Thread", [GROUP_PROCESS] = "Process",
};

static void print_legend(FILE *out, const struct view *v, const struct report_layout *layout)
{
    if (layout->tree)
        graph_print_legend(out, v, GRAPH_CALLERS | GRAPH_CALLEES);
    else if (layout->grouped && layout->group >= GROUP_THREAD)
        heading_say(out, STYLE_DIM, "Self is all that was counted in each one.");
    else if (!v->analysis->arc_count)
        heading_say(out, STYLE_DIM,
                    "Self is what a function's own code cost, without what it called. This profile "
                    "records no calls.");
    else
        heading_say(out, STYLE_DIM,
                    "Self is the cost of %s own code; inclusive adds all that it called.%s%s",
                    layout->grouped ? "a group's" : "a function's",
                    view_counts_calls(v) ? " Per call is inclusive / calls." : "",
                    view_is_sampled(v) ? " +/- is the margin of error of the per cent." : "");
}

static void print_tree(FILE *out, const struct view *v, const struct ranking *r, double threshold)
{
    struct grid g = { 0 };
    graph_add_columns(&g, v);
    for (size_t i = 0; i < r->rows.count; i++) {
        grid_skip(&g, i ? g.columns.count : 0);
        graph_add_entry(&g, v, r->rows.items[i].number, GRAPH_CALLERS | GRAPH_CALLEES, threshold);
    }
    grid_print(&g, out);
}

static void print_remainder(FILE *out, const struct view *v, const struct ranking *r,
                            const struct ranking_rule *rule)
{
    const struct profile_meta *meta = &v->profile->meta;
    if (r->left_out)
        heading_say(out, STYLE_DIM, "%s more, with %s of the self cost; --all lists them.",
                    format_count((int64_t)r->left_out).text,
                    format_percent(r->left_out_share).text);
    else if (!r->rows.count && rule->search)
        heading_say(out, STYLE_PLAIN, "No name is like '%s'.", rule->search);
    else if (!r->rows.count)
        heading_say(
            out, STYLE_PLAIN, "Nothing was counted%s.",
            meta->remarks.count || meta->gaps.count ? "" : ": no code ran while counting was on");
}

static void print_group_caveat(FILE *out, const struct view *v, enum group_kind kind)
{
    const struct profile *p = v->profile;
    if (kind == GROUP_THREAD && p->parts.count && !p->parts.items[0]->tid)
        heading_say(
            out, STYLE_YELLOW,
            "This profile sums each process's threads; record with --separate-threads=yes.");
    if (kind < GROUP_THREAD && grouping_is_bound(v->analysis))
        heading_say(out, STYLE_DIM,
                    "Without every call path, a group's inclusive cost is an upper bound.");
}

static void print_by_inclusive(FILE *out, const struct view *v, struct ranking_rule rule)
{
    bool *relays = trunk_find_relays(v);
    rule.key = SORT_INCLUSIVE;
    rule.unlisted = relays;
    struct ranking r = ranking_of_functions(v, &rule);
    free(relays);
    fputc('\n', out);
    heading_say(out, STYLE_PLAIN, "By inclusive cost, from where it divides:");
    ranking_print(out, v, &r, "Function");
    ranking_free(&r);
}

static void print_tables(FILE *out, const struct view *v, const struct report_layout *layout,
                         sentences late)
{
    struct ranking_rule rule = layout->rule;
    bool limited = !layout->all && !rule.limit && !rule.search;
    if (limited)
        rule.limit = DEFAULT_ROWS;
    struct grouping *g = layout->grouped ? grouping_new(v->analysis, layout->group) : NULL;
    struct ranking r = g ? ranking_of_groups(v, g, &rule) : ranking_of_functions(v, &rule);
    if (layout->tree)
        print_tree(out, v, &r, layout->all ? rule.threshold : DEFAULT_ARC_SHARE);
    else
        ranking_print(out, v, &r, g ? group_titles[layout->group] : "Function");
    print_remainder(out, v, &r, &rule);
    sentences_print(out, STYLE_YELLOW, late);
    if (g)
        print_group_caveat(out, v, layout->group);
    bool by_default = !g && !layout->sorted && !layout->tree && !layout->all && !rule.search;
    if (by_default)
        trunk_print_path(out, v);
    if (by_default && limited && r.left_out && v->analysis->arc_count)
        print_by_inclusive(out, v, rule);
    fputc('\n', out);
    if (r.rows.count)
        print_legend(out, v, layout);
    ranking_free(&r);
    grouping_free(g);
}

void report_print(FILE *out, const struct view *v, const struct report_layout *layout)
{
    struct heading heading = heading_print_above(out, v);
    if (!layout->grouped && !layout->tree && !layout->rule.search)
        findings_print(out, v, layout->rule.limit ?: layout->all ? 0 : DEFAULT_FINDINGS);
    print_tables(out, v, layout, heading.late);
    heading_print_below(out, v, &heading);
}

static void add_groups(cJSON *root, const struct view *v, const struct report_layout *layout)
{
    struct grouping *g = grouping_new(v->analysis, layout->group);
    struct ranking r = ranking_of_groups(v, g, &layout->rule);
    cJSON *groups = cJSON_AddArrayToObject(root, "groups");
    for (size_t i = 0; i < r.rows.count; i++) {
        const struct group *group = &g->groups.items[r.rows.items[i].number];
        cJSON *item = json_append_object(groups);
        json_add_string(item, "name", group->name);
        if (!g->of_function) {
            json_add_int(item, "pid", group->pid);
            json_add_int(item, "tid", group->tid);
        }
        json_add_int(item, "functions", group->members);
        json_add_int(item, "calls", group->calls);
        view_json_cost(item, "self", v, group->self);
        view_json_cost(item, "inclusive", v, group->inclusive);
    }
    ranking_free(&r);
    grouping_free(g);
}

void report_print_json(FILE *out, const struct view *v, const struct report_layout *layout)
{
    cJSON *root = heading_json(v), *functions = cJSON_AddArrayToObject(root, "functions");
    struct ranking r = ranking_of_functions(v, &layout->rule);
    for (size_t i = 0; i < r.rows.count; i++) {
        cJSON *item = json_append_object(functions);
        view_json_function(item, v, r.rows.items[i].number);
        if (layout->tree)
            graph_json(item, v, r.rows.items[i].number, GRAPH_CALLERS | GRAPH_CALLEES);
    }
    ranking_free(&r);
    trunk_add_path(root, v);
    findings_add_json(root, v, layout->rule.limit);
    if (layout->grouped)
        add_groups(root, v, layout);
    view_json_finish(out, root);
}

void report_print_default(FILE *out, const struct profile *p, bool json)
{
    struct view v;
    view_init(&v, p);
    view_fold(&v);
    (json ? report_print_json : report_print)(out, &v, &(struct report_layout){ 0 });
    view_release(&v);
}
