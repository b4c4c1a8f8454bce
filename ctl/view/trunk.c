#include "ctl/view/trunk.h"

#include <sys/param.h>

#include "common/buffer.h"
#include "ctl/view/heading.h"
#include "ctl/view/shorten.h"
#include "schema/analysis/tree.h"

enum { MOST_LINES = 6, WIDEST_LINE = 100, SHARE_COLUMNS = 8, LEAST_NAME = 16 };
#define NEARLY_ALL 0.95
#define MOST 0.5

/* The call that takes nearly all of a function's cost, or NULL. */
static const struct arc *find_sole_call(const struct view *v, uint32_t function)
{
    const struct metric *m = view_leader(v);
    double whole = (double)metric_count(m, v->analysis->functions[function].inclusive);
    struct arc_list calls = analysis_callees(v->analysis, function);
    for (size_t i = 0; whole > 0 && i < calls.count; i++)
        if (!calls.items[i]->recursive &&
            (double)metric_count(m, calls.items[i]->cost) >= NEARLY_ALL * whole)
            return calls.items[i];
    return NULL;
}

bool *trunk_find_relays(const struct view *v)
{
    const struct analysis *a = v->analysis;
    const struct metric *m = view_leader(v);
    bool *relays = xcalloc(a->function_count, sizeof *relays);
    for (uint32_t first = 0; first < a->function_count; first++) {
        if (analysis_callers(a, first).count &&
            view_share(v, m, a->functions[first].inclusive) < MOST)
            continue;
        const struct arc *call;
        for (uint32_t f = first; !relays[f] && (call = find_sole_call(v, f)); f = call->callee) {
            relays[f] = true;
            double callee = (double)metric_count(m, a->functions[call->callee].inclusive);
            if ((double)metric_count(m, call->cost) < NEARLY_ALL * callee)
                break; /* others call it too */
        }
    }
    return relays;
}

struct step {
    uint32_t function;
    double share;
};

struct path {
    VECTOR(struct step) steps;
    bool estimated;
};

static struct path find_path(const struct view *v)
{
    struct path path = { 0 };
    if (!v->analysis->arc_count)
        return path;
    const struct metric *m = view_leader(v);
    struct tree *t = tree_new(v->analysis);
    for (uint32_t node = 0;;) {
        int64_t self[PROFILE_MAX_EVENTS];
        tree_self(t, node, self);
        int64_t most = node ? MAX(metric_count(m, self), 0) : 0;
        uint32_t hottest = 0;
        for (uint32_t c = t->nodes.items[node].first_child; c; c = t->nodes.items[c].next_sibling)
            if (metric_count(m, tree_inclusive(t, c)) > most)
                most = metric_count(m, tree_inclusive(t, hottest = c));
        if (!(node = hottest))
            break;
        vector_push(&path.steps, (struct step){ t->nodes.items[node].function,
                                                view_share(v, m, tree_inclusive(t, node)) });
    }
    path.estimated = t->estimated || v->estimated;
    tree_free(t);
    return path;
}

/* A line of the path ends where the share falls below `kept` of that at its start. */
static size_t end_of_line(const struct path *path, size_t first, double kept)
{
    size_t end = first + 1;
    while (end < path->steps.count &&
           path->steps.items[end].share >= kept * path->steps.items[first].share)
        end++;
    return end;
}

static size_t count_lines(const struct path *path, double kept)
{
    size_t lines = 0;
    for (size_t first = 0; first < path->steps.count; first = end_of_line(path, first, kept))
        lines++;
    return lines;
}

/* The share of the last function, after as many of those before it as there is room for. */
static void print_line(FILE *out, const struct view *v, const struct step *first,
                       const struct step *last)
{
    static const char arrow[] = " > ", gap[] = "... > ";
    int room = MAX(MIN(terminal_width(out), WIDEST_LINE) - SHARE_COLUMNS, 2 * LEAST_NAME);
    room -= last > first ? (int)sizeof gap - 1 : 0;
    char *text = shorten_name(view_name(v, last->function), room);
    const struct step *from = last;
    for (; from > first; from--) {
        char *name = shorten_name(view_name(v, from[-1].function), room / 2);
        char *longer = xasprintf("%s%s%s", name, arrow, text);
        bool fits = terminal_columns(longer) <= room;
        free(name);
        free(fits ? text : longer);
        if (!fits)
            break;
        text = longer;
    }
    fprintf(out, "%6s  %s%s\n", format_percent(last->share).text, from > first ? gap : "", text);
    free(text);
}

void trunk_print_path(FILE *out, const struct view *v)
{
    struct path path = find_path(v);
    if (path.steps.count > 1) {
        double kept = NEARLY_ALL;
        while (count_lines(&path, kept) > MOST_LINES)
            kept *= NEARLY_ALL;
        fputc('\n', out);
        heading_say(out, STYLE_PLAIN, "Hottest call path%s:", path.estimated ? " (estimated)" : "");
        for (size_t first = 0, end; first < path.steps.count; first = end) {
            end = end_of_line(&path, first, kept);
            print_line(out, v, &path.steps.items[first], &path.steps.items[end - 1]);
        }
    }
    vector_free(&path.steps);
}

void trunk_add_path(cJSON *root, const struct view *v)
{
    struct path path = find_path(v);
    cJSON *steps = cJSON_AddArrayToObject(root, "hottest_path");
    for (size_t i = 0; i < path.steps.count; i++) {
        cJSON *step = json_append_object(steps);
        view_json_identity(step, v, path.steps.items[i].function);
        cJSON_AddNumberToObject(step, "share", path.steps.items[i].share);
    }
    vector_free(&path.steps);
}
