#include "daemon/web/overlay.h"

#include <string.h>

struct layer {
    const struct tree *tree;
    const struct metric *metric;
    const uint32_t *row_of; /* by function */
    bool *left_out;         /* by node */
};

static int64_t cost_of(const struct layer *l, uint32_t node)
{
    return metric_count(l->metric, tree_inclusive(l->tree, node));
}

static uint32_t row_at(const struct layer *l, uint32_t node)
{
    return l->row_of[l->tree->nodes.items[node].function];
}

/* The nearest node above that is not left out. */
static uint32_t parent_of(const struct layer *l, uint32_t node)
{
    do
        node = l->tree->nodes.items[node].parent;
    while (l->left_out[node]);
    return node;
}

/* The child that has most of the whole profile's cost, or 0. */
static uint32_t next_on_trunk(const struct layer *l, uint32_t node)
{
    uint32_t child = l->tree->nodes.items[node].first_child;
    while (child && cost_of(l, child) <= cost_of(l, 0) / 2)
        child = l->tree->nodes.items[child].next_sibling;
    return child;
}

static void find_mains(const struct diff *d, const struct layer *layers, uint32_t *nodes)
{
    for (int s = 0; s < DIFF_SIDES; s++) {
        const struct layer *l = &layers[s];
        nodes[s] = 0;
        for (uint32_t i = 1; i < l->tree->nodes.count; i++)
            if (strcmp(d->functions.items[row_at(l, i)].name, "main") == 0 &&
                (!nodes[s] || cost_of(l, i) > cost_of(l, nodes[s])))
                nodes[s] = i;
    }
}

/* The first function that is on both trunks. */
static void find_meeting(const struct diff *d, const struct layer *layers, uint32_t *nodes)
{
    const struct layer *older = &layers[DIFF_OLD], *newer = &layers[DIFF_NEW];
    uint32_t *node_of_row = xcalloc(d->functions.count, sizeof *node_of_row), node = 0;
    while ((node = next_on_trunk(older, node)))
        if (!node_of_row[row_at(older, node)])
            node_of_row[row_at(older, node)] = node;
    do
        node = next_on_trunk(newer, node);
    while (node && !node_of_row[row_at(newer, node)]);
    nodes[DIFF_NEW] = node;
    nodes[DIFF_OLD] = node ? node_of_row[row_at(newer, node)] : 0;
    free(node_of_row);
}

/* Leaves out what is above two nodes of one function, unless it is the same on both sides. */
static bool trim_above(struct layer *layers, const uint32_t *nodes)
{
    uint32_t older = nodes[DIFF_OLD], newer = nodes[DIFF_NEW];
    if (!older || !newer)
        return false;
    while (older && newer && row_at(&layers[DIFF_OLD], older) == row_at(&layers[DIFF_NEW], newer)) {
        older = parent_of(&layers[DIFF_OLD], older);
        newer = parent_of(&layers[DIFF_NEW], newer);
    }
    if (!older && !newer)
        return false;
    for (int s = 0; s < DIFF_SIDES; s++)
        for (uint32_t node = nodes[s]; (node = parent_of(&layers[s], node));)
            layers[s].left_out[node] = true;
    return true;
}

/* By row of the diff. The caller frees it. */
static bool *find_outermost(const struct diff *d, const struct layer *l)
{
    bool *outermost = xcalloc(d->functions.count, sizeof *outermost);
    for (uint32_t i = 1; i < l->tree->nodes.count; i++)
        if (!l->left_out[i] && !parent_of(l, i))
            outermost[row_at(l, i)] = true;
    return outermost;
}

/* Leaves out a start that only this side has, such as the loader's, if it leads straight to one of
 * the other side's. */
static void trim_other_starts(const struct diff *d, struct layer *l, const struct layer *other)
{
    bool *theirs = find_outermost(d, other);
    for (uint32_t i = 1; i < l->tree->nodes.count; i++) {
        uint32_t above = l->tree->nodes.items[i].parent;
        if (above && theirs[row_at(l, i)] && cost_of(l, i) > cost_of(l, above) / 2 &&
            !theirs[row_at(l, above)] && !parent_of(l, above))
            l->left_out[above] = true;
    }
    free(theirs);
}

/* An estimate cannot tell how deep a function calls itself, so neither side may. */
static void fold_recursion(struct layer *l)
{
    for (uint32_t i = 1; i < l->tree->nodes.count; i++) {
        uint32_t above = l->tree->nodes.items[i].parent;
        l->left_out[i] |= above && row_at(l, above) == row_at(l, i);
    }
}

static void add_layer(struct table *paths, const struct layer *l, int side)
{
    uint32_t *path_of = xcalloc(l->tree->nodes.count, sizeof *path_of);
    for (uint32_t i = 0; i < l->tree->nodes.count; i++) {
        uint32_t above = path_of[i] = path_of[l->tree->nodes.items[i].parent];
        if (l->left_out[i])
            continue;
        if (i > 0)
            path_of[i] = table_intern(paths, &(struct profile_path){ above, row_at(l, i) });
        ((double *)table_value(paths, path_of[i]))[side] += (double)cost_of(l, i);
    }
    free(path_of);
}

struct table overlay_trees(const struct diff *d, const struct overlay_side *sides, bool *trimmed)
{
    struct layer layers[DIFF_SIDES];
    uint32_t nodes[DIFF_SIDES];
    for (int s = 0; s < DIFF_SIDES; s++)
        layers[s] = (struct layer){ sides[s].tree, sides[s].metric, d->row_of[s],
                                    xcalloc(sides[s].tree->nodes.count, sizeof(bool)) };
    find_meeting(d, layers, nodes);
    *trimmed = trim_above(layers, nodes);
    find_mains(d, layers, nodes);
    *trimmed |= trim_above(layers, nodes);
    for (int s = 0; *trimmed && s < DIFF_SIDES; s++)
        trim_other_starts(d, &layers[s], &layers[!s]);
    for (int s = 0; s < DIFF_SIDES; s++)
        if (sides[DIFF_OLD].tree->estimated || sides[DIFF_NEW].tree->estimated)
            fold_recursion(&layers[s]);

    struct table paths;
    table_init(&paths, sizeof(struct profile_path), DIFF_SIDES * sizeof(double));
    table_append(&paths, &(struct profile_path){ PROFILE_NO_PARENT, ANALYSIS_ANY });
    for (int s = 0; s < DIFF_SIDES; s++) {
        add_layer(&paths, &layers[s], s);
        free(layers[s].left_out);
    }
    return paths;
}
