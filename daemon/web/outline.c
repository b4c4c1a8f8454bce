#include "daemon/web/outline.h"

#include <math.h>

static struct table outline_new(const struct tree *t, uint32_t root)
{
    struct table outline;
    table_init(&outline, sizeof(struct profile_path),
               sizeof(struct profile_inclusive) + t->event_count * sizeof(int64_t));
    table_append(&outline, &(struct profile_path){ PROFILE_NO_PARENT, root });
    return outline;
}

static void charge(struct table *outline, uint32_t row, int64_t calls, const int64_t *cost,
                   uint32_t event_count)
{
    struct profile_inclusive *value = table_value(outline, row);
    value->calls += calls;
    cost_add(value->cost, cost, event_count);
}

struct table outline_down(const struct tree *t, uint32_t root)
{
    struct table outline = outline_new(t, root);
    uint32_t *row_of = xcalloc(t->nodes.count, sizeof *row_of);
    for (uint32_t i = 0; i < t->nodes.count; i++) {
        const struct tree_node *node = &t->nodes.items[i];
        if (i == 0)
            row_of[i] = root == ANALYSIS_ANY ? 0 : TABLE_NONE;
        else if (row_of[node->parent] == TABLE_NONE)
            row_of[i] = node->function == root ? 0 : TABLE_NONE;
        else
            row_of[i] = table_intern(
                &outline, &(struct profile_path){ row_of[node->parent], node->function });
        if (row_of[i] != TABLE_NONE)
            charge(&outline, row_of[i], node->calls, tree_inclusive(t, i), t->event_count);
    }
    free(row_of);
    return outline;
}

/* A cost on its way from the node where it arose to the top of the tree. */
struct climber {
    uint32_t node, row; /* its next step, and the row of its last */
    const int64_t *cost;
};

typedef VECTOR(struct climber) climber_list;

/* The caller frees the result, which holds the climbers' costs. */
static int64_t *start_from_self_costs(const struct tree *t, climber_list *climbers)
{
    int64_t *costs = xcalloc(t->nodes.count, t->event_count * sizeof *costs);
    for (uint32_t i = 1; i < t->nodes.count; i++) {
        int64_t *self = costs + (size_t)i * t->event_count;
        tree_self(t, i, self);
        vector_push(climbers, (struct climber){ i, 0, self });
    }
    return costs;
}

static void start_from_activations(const struct tree *t, uint32_t function, climber_list *climbers)
{
    bool *inside = xcalloc(t->nodes.count, sizeof *inside);
    for (uint32_t i = 1; i < t->nodes.count; i++) {
        const struct tree_node *node = &t->nodes.items[i];
        inside[i] = inside[node->parent] || node->function == function;
        if (inside[i] && !inside[node->parent])
            vector_push(climbers, (struct climber){ node->parent, 0, tree_inclusive(t, i) });
    }
    free(inside);
}

static int64_t weight_of(const struct table *outline, uint32_t row, const struct metric *m)
{
    return metric_count(m, ((struct profile_inclusive *)table_value(outline, row))->cost);
}

/* All climb a level at a time, so that a row's cost is complete before the next step. Those in rows
 * too thin to see stop there, which spares most of the nodes-times-depth work. */
struct table outline_up(const struct tree *t, uint32_t root, const struct metric *m,
                        double least_share)
{
    struct table outline = outline_new(t, root);
    climber_list climbers = { 0 };
    int64_t *self_costs = NULL;
    if (root == ANALYSIS_ANY)
        self_costs = start_from_self_costs(t, &climbers);
    else
        start_from_activations(t, root, &climbers);
    for (size_t i = 0; i < climbers.count; i++)
        charge(&outline, 0, 0, climbers.items[i].cost, t->event_count);

    double least = least_share * (double)weight_of(&outline, 0, m);
    while (climbers.count) {
        size_t going = 0;
        for (size_t i = 0; i < climbers.count; i++) {
            struct climber c = climbers.items[i];
            if (c.node == 0 || (double)weight_of(&outline, c.row, m) <= least)
                continue;
            const struct tree_node *node = &t->nodes.items[c.node];
            uint32_t row = table_intern(&outline, &(struct profile_path){ c.row, node->function });
            charge(&outline, row, 0, c.cost, t->event_count);
            climbers.items[going++] = (struct climber){ node->parent, row, c.cost };
        }
        climbers.count = going;
    }
    vector_free(&climbers);
    free(self_costs);
    return outline;
}

static int heaviest_first(const void *a, const void *b)
{
    return (*(const double *)a < *(const double *)b) - (*(const double *)a > *(const double *)b);
}

/* The weight of the first row beyond the limit, or 0. Most rows are far too light to matter, so the
 * floor is lowered until enough lie above it, and only those are sorted. */
static double find_edge(const double *weights, uint32_t count, uint32_t limit)
{
    enum { STEP = 4 };
    VECTOR(double) heavy = { 0 };
    bool lighter = true;
    for (double least = weights[0] / (limit + 1.0); lighter && heavy.count <= limit;) {
        heavy.count = 0;
        lighter = false;
        for (uint32_t row = 0; row < count; row++)
            if (weights[row] > least)
                vector_push(&heavy, weights[row]);
            else
                lighter |= weights[row] > 0;
        least = fmax(least / STEP, 0);
    }
    double edge = 0;
    if (heavy.count > limit) {
        qsort(heavy.items, heavy.count, sizeof *heavy.items, heaviest_first);
        edge = heavy.items[limit];
    }
    vector_free(&heavy);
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
