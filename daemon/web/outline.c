#include "daemon/web/outline.h"

#include <math.h>
#include <string.h>

static struct table outline_new(const struct tree *t, uint32_t root)
{
    struct table outline;
    table_init(&outline, sizeof(struct profile_path),
               sizeof(struct profile_inclusive) + t->event_count * sizeof(int64_t));
    table_append(&outline, &(struct profile_path){ PROFILE_NO_PARENT, root });
    return outline;
}

/* A node of the tree that has been added to a row, and is yet to be followed further. */
struct walker {
    uint32_t node, row;
    const int64_t *cost; /* on the way up, what it carries */
};

typedef VECTOR(struct walker) walker_list;

struct walk {
    const struct tree *tree;
    struct table outline;
    walker_list next;
};

static void arrive(struct walk *w, uint32_t node, uint32_t row, int64_t calls, const int64_t *cost)
{
    struct profile_inclusive *value = table_value(&w->outline, row);
    value->calls += calls;
    cost_add(value->cost, cost, w->tree->event_count);
    vector_push(&w->next, (struct walker){ node, row, cost });
}

static uint32_t row_under(struct walk *w, uint32_t row, uint32_t node)
{
    return table_intern(&w->outline,
                        &(struct profile_path){ row, w->tree->nodes.items[node].function });
}

static void step_down(struct walk *w, struct walker from)
{
    const struct tree_node *nodes = w->tree->nodes.items;
    for (uint32_t i = nodes[from.node].first_child; i; i = nodes[i].next_sibling)
        arrive(w, i, row_under(w, from.row, i), nodes[i].calls, tree_inclusive(w->tree, i));
}

/* On the way up, a walker's node is the one that it comes to next. */
static void step_up(struct walk *w, struct walker from)
{
    if (from.node)
        arrive(w, w->tree->nodes.items[from.node].parent, row_under(w, from.row, from.node), 0,
               from.cost);
}

double lenses_share(struct lenses lenses, const int64_t *cost, const int64_t *whole)
{
    double most = 0;
    for (const struct metric *m = lenses.items; m < lenses.items + lenses.count; m++)
        if (metric_count(m, whole) > 0)
            most = fmax(most, (double)metric_count(m, cost) / (double)metric_count(m, whole));
    return most;
}

double outline_share(const struct table *outline, uint32_t row, struct lenses lenses)
{
    const struct profile_inclusive *root = table_value(outline, 0);
    const struct profile_inclusive *value = table_value(outline, row);
    return lenses_share(lenses, value->cost, root->cost);
}

/* All move a level at a time, so that a row's cost is complete before the next step. Those in rows
 * too thin to see stop there, which spares most of the tree and keeps every row exact. */
static struct table finish(struct walk *w, void (*step)(struct walk *, struct walker),
                           struct lenses lenses, double least_share)
{
    while (w->next.count) {
        walker_list level = w->next;
        w->next = (walker_list){ 0 };
        for (size_t i = 0; i < level.count; i++)
            if (outline_share(&w->outline, level.items[i].row, lenses) > least_share)
                step(w, level.items[i]);
        vector_free(&level);
    }
    return w->outline;
}

static void start_at_activations(struct walk *w, uint32_t function, bool up)
{
    const struct tree *t = w->tree;
    bool *inside = xcalloc(t->nodes.count, sizeof *inside);
    for (uint32_t i = 1; i < t->nodes.count; i++) {
        const struct tree_node *node = &t->nodes.items[i];
        inside[i] = inside[node->parent] || node->function == function;
        if (inside[i] && !inside[node->parent])
            arrive(w, up ? node->parent : i, 0, node->calls, tree_inclusive(t, i));
    }
    free(inside);
}

struct table outline_down(const struct tree *t, uint32_t root, struct lenses lenses,
                          double least_share)
{
    struct walk w = { .tree = t, .outline = outline_new(t, root) };
    if (root == ANALYSIS_ANY)
        arrive(&w, 0, 0, 0, tree_inclusive(t, 0));
    else
        start_at_activations(&w, root, false);
    return finish(&w, step_down, lenses, least_share);
}

struct table outline_up(const struct tree *t, uint32_t root, struct lenses lenses,
                        double least_share)
{
    struct walk w = { .tree = t, .outline = outline_new(t, root) };
    int64_t *self_costs = NULL;
    if (root == ANALYSIS_ANY) {
        self_costs = xcalloc(t->nodes.count, t->event_count * sizeof *self_costs);
        for (uint32_t i = 1; i < t->nodes.count; i++) {
            int64_t *self = self_costs + (size_t)i * t->event_count;
            tree_self(t, i, self);
            arrive(&w, i, 0, 0, self);
        }
    } else {
        start_at_activations(&w, root, true);
    }
    struct table outline = finish(&w, step_up, lenses, least_share);
    free(self_costs);
    return outline;
}

static int heaviest_first(const void *a, const void *b)
{
    return (*(const double *)a < *(const double *)b) - (*(const double *)a > *(const double *)b);
}

/* The weight of the first row beyond the limit, or 0. */
static double find_edge(const double *weights, uint32_t count, uint32_t limit)
{
    if (count <= limit)
        return 0;
    double *sorted = memcpy(xcalloc(count, sizeof *sorted), weights, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, heaviest_first);
    double edge = sorted[limit];
    free(sorted);
    return edge;
}

uint32_t *outline_keep(const struct table *outline, const double *weights, uint32_t limit)
{
    /* Rows that tie with the first one left out fill what room remains, outermost first. */
    double edge = find_edge(weights, outline->count, limit);
    uint32_t ties = edge > 0 ? limit : 0;
    for (uint32_t row = 0; row < outline->count && ties; row++)
        ties -= weights[row] > edge;

    uint32_t *numbers = xcalloc(outline->count, sizeof *numbers);
    uint32_t kept = 1;
    for (uint32_t row = 1; row < outline->count; row++) {
        const struct profile_path *path = table_key(outline, row);
        bool wanted = weights[row] > edge || (weights[row] == edge && ties > 0);
        numbers[row] =
            wanted && numbers[path->parent] != TABLE_NONE && kept < limit ? kept++ : TABLE_NONE;
        ties -= numbers[row] != TABLE_NONE && weights[row] == edge;
    }
    return numbers;
}
