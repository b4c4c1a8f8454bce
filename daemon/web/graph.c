/* graph.c - the call graph around a function: the costliest ways into it and out of it, placed by
 * Graphviz. Graphviz is given numbered boxes of known size, and never sees a name. */
#include <errno.h>
#include <math.h>
#include <string.h>

#include "common/filter.h"
#include "daemon/web/api.h"

enum {
    MOST_CALLEES = 14,
    MOST_CALLERS = 6,
    MORE_FOR_EVENTS = 4, /* on each side, where one graph serves several events */
    MOST_NODES = 1 + MOST_CALLEES + MOST_CALLERS + 2 * MORE_FOR_EVENTS,
    CALLEE_DEPTH = 3,
    CALLER_DEPTH = 2,
    NODE_HEIGHT = 38, /* in points, which the page takes for pixels */
    LETTER_WIDTH = 7,
    POINTS_PER_INCH = 72,
};
#define LEAST_SHARE 0.01 /* of the centre's cost */

struct node {
    uint32_t function, depth;
    /* Only for choosing nodes: roughly what it has of the centre's cost, by each lens and at most.
     */
    double flows[PROFILE_MAX_EVENTS], flow;
    const struct arc *reached_by;
};

struct graph {
    const struct question *q;
    struct node nodes[MOST_NODES]; /* the first is the centre */
    uint32_t count;
    const struct arc *edges[MOST_NODES][MOST_NODES]; /* by caller and callee */
};

static uint32_t find_node(const struct graph *g, uint32_t function)
{
    uint32_t i = 0;
    while (i < g->count && g->nodes[i].function != function)
        i++;
    return i;
}

static struct node follow(const struct graph *g, const struct node *from, const struct arc *arc,
                          bool callers)
{
    struct node to = { callers ? arc->caller : arc->callee, from->depth + 1, .reached_by = arc };
    const int64_t *inclusive = g->q->analysis->functions[from->function].inclusive;
    for (uint32_t i = 0; i < g->q->lenses.count; i++) {
        struct lenses one = { &g->q->lenses.items[i], 1 };
        to.flows[i] = from->flows[i] * lenses_share(one, arc->cost, inclusive);
        to.flow = fmax(to.flow, to.flows[i]);
    }
    return to;
}

/* Replaces *best with a costlier neighbour of `from` that is not yet in the graph. */
static void consider_neighbours(const struct graph *g, const struct node *from, bool callers,
                                struct node *best)
{
    const struct analysis *a = g->q->analysis;
    struct arc_list arcs = (callers ? analysis_callers : analysis_callees)(a, from->function);
    for (size_t i = 0; i < arcs.count; i++) {
        struct node next = follow(g, from, arcs.items[i], callers);
        if (next.flow > best->flow && find_node(g, next.function) == g->count)
            *best = next;
    }
}

static void grow(struct graph *g, bool callers, uint32_t most, uint32_t depth)
{
    for (uint32_t first = g->count; g->count < first + most;) {
        struct node best = { .flow = LEAST_SHARE };
        consider_neighbours(g, &g->nodes[0], callers, &best);
        for (uint32_t i = first; i < g->count; i++)
            if (g->nodes[i].depth < depth)
                consider_neighbours(g, &g->nodes[i], callers, &best);
        if (!best.reached_by)
            return;
        g->nodes[g->count++] = best;
    }
}

static void choose_edges(struct graph *g)
{
    const int64_t *centre = g->q->analysis->functions[g->q->function].inclusive;
    for (uint32_t from = 0; from < g->count; from++) {
        struct arc_list arcs = analysis_callees(g->q->analysis, g->nodes[from].function);
        for (size_t i = 0; i < arcs.count; i++) {
            const struct arc *arc = arcs.items[i];
            uint32_t to = find_node(g, arc->callee);
            if (to < g->count &&
                (lenses_share(g->q->lenses, arc->cost, centre) >= LEAST_SHARE || from == to))
                g->edges[from][to] = arc;
        }
    }
    for (uint32_t i = 1; i < g->count; i++) {
        const struct arc *arc = g->nodes[i].reached_by;
        g->edges[find_node(g, arc->caller)][find_node(g, arc->callee)] = arc;
    }
}

/* Whether it is the edge by which one of the two was chosen. Those run from side to side. */
static bool is_branch(const struct graph *g, uint32_t from, uint32_t to)
{
    const struct arc *arc = g->edges[from][to];
    return arc == g->nodes[from].reached_by || arc == g->nodes[to].reached_by;
}

static void write_dot(const struct graph *g, struct buffer *dot)
{
    buffer_printf(dot,
                  "digraph { rankdir=LR nodesep=0.16 ranksep=0.85\n"
                  "node [shape=box fixedsize=true label=\"\" height=%g]\n",
                  (double)NODE_HEIGHT / POINTS_PER_INCH);
    for (uint32_t from = 0; from < g->count; from++) {
        const char *name = g->q->study->profile->functions.items[g->nodes[from].function].name;
        double letters = fmin(fmax((double)strlen(name), 12), 26);
        buffer_printf(dot, "%u [width=%g]\n", from, (letters + 3) * LETTER_WIDTH / POINTS_PER_INCH);
        for (uint32_t to = 0; to < g->count; to++)
            if (g->edges[from][to])
                buffer_printf(dot, is_branch(g, from, to) ? "%u:e -> %u:w\n" : "%u -> %u\n", from,
                              to);
    }
    buffer_printf(dot, "}\n");
}

/* Graphviz's "plain" output has a statement to a line, and measures in inches from the bottom left:
 *     graph SCALE WIDTH HEIGHT
 *     node NAME X Y WIDTH HEIGHT ...
 *     edge TAIL HEAD COUNT X Y X Y ...
 */
struct layout {
    char *at;
    double height;
    cJSON *nodes, *edges;
};

static double read_length(struct layout *l)
{
    return round(strtod(l->at, &l->at) * POINTS_PER_INCH * 10) / 10;
}

static uint32_t read_node_number(struct layout *l)
{
    return strtoul(l->at, &l->at, 10) % MOST_NODES;
}

static void read_node(const struct graph *g, struct layout *l)
{
    uint32_t number = read_node_number(l);
    cJSON *node = cJSON_GetArrayItem(l->nodes, (int)number);
    cJSON_AddNumberToObject(node, "function", g->nodes[number].function);
    cJSON_AddNumberToObject(node, "x", read_length(l));
    cJSON_AddNumberToObject(node, "y", l->height - read_length(l));
    cJSON_AddNumberToObject(node, "width", read_length(l));
    cJSON_AddNumberToObject(node, "height", read_length(l));
}

static void read_edge(const struct graph *g, struct layout *l)
{
    uint32_t from = read_node_number(l);
    const struct arc *arc = g->edges[from][read_node_number(l)];
    if (!arc)
        return;
    cJSON *edge = json_append_object(l->edges);
    json_add_int(edge, "caller", arc->caller);
    json_add_int(edge, "callee", arc->callee);
    json_add_int(edge, "calls", arc->calls);
    json_add_cost(edge, "cost", arc->cost, g->q->analysis->event_count);
    cJSON *points = cJSON_AddArrayToObject(edge, "points");
    for (unsigned long count = strtoul(l->at, &l->at, 10); count > 0; count--) {
        double point[2] = { read_length(l) };
        point[1] = l->height - read_length(l);
        cJSON_AddItemToArray(points, cJSON_CreateDoubleArray(point, 2));
    }
}

static void read_layout(const struct graph *g, char *text, cJSON *answer)
{
    struct layout l = { .nodes = cJSON_AddArrayToObject(answer, "nodes"),
                        .edges = cJSON_AddArrayToObject(answer, "edges") };
    for (uint32_t i = 0; i < g->count; i++)
        json_append_object(l.nodes);
    while ((l.at = strsep(&text, "\n"))) {
        const char *statement = strsep(&l.at, " ");
        if (!l.at)
            continue;
        if (strcmp(statement, "node") == 0) {
            read_node(g, &l);
        } else if (strcmp(statement, "edge") == 0) {
            read_edge(g, &l);
        } else if (strcmp(statement, "graph") == 0) {
            read_length(&l);
            cJSON_AddNumberToObject(answer, "width", read_length(&l));
            cJSON_AddNumberToObject(answer, "height", l.height = read_length(&l));
        }
    }
}

int answer_graph(const struct question *q, cJSON *answer, struct error *err)
{
    struct graph g = { .q = q, .count = 1 };
    g.nodes[0].function = q->function;
    for (uint32_t i = 0; i < q->lenses.count; i++)
        g.nodes[0].flows[i] = 1;
    uint32_t more = q->lenses.count > 1 ? MORE_FOR_EVENTS : 0;
    grow(&g, true, MOST_CALLERS + more, CALLER_DEPTH);
    grow(&g, false, MOST_CALLEES + more, CALLEE_DEPTH);
    choose_edges(&g);

    struct buffer dot = { 0 }, plain = { 0 };
    write_dot(&g, &dot);
    int rc = filter_run((char *[]){ "dot", "-Tplain", NULL }, &dot, &plain, err);
    if (rc == 0)
        read_layout(&g, plain.data, answer);
    else if (rc == -ENOENT)
        error_format(err, ENOENT,
                     "the call graph is laid out by Graphviz; install the package graphviz, which "
                     "has `dot`");
    buffer_free(&dot);
    buffer_free(&plain);
    return rc;
}
