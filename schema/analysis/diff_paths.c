/* diff_paths.c - lays the two trees of call paths over each other, and then works from the leaves
 * up: a change that is too small to list is handed to the caller. A change that is spread over many
 * callees is thus found where they meet. */
#include "schema/analysis/diff_paths.h"

#include <math.h>

#include "schema/analysis/tree.h"

#define NOTABLE_SHARE 0.05

/* The value of a profile_path whose function is a row of the diff. */
struct overlap {
    double costs[DIFF_SIDES];
};

static bool add_side(struct table *both, const struct diff *d, int side,
                     const struct diff_paths_query *query)
{
    struct tree *t = tree_new(d->sides[side]);
    struct {
        uint32_t path;
        bool within;
    } *at = xcalloc(t->nodes.count, sizeof *at);
    at[0].path = PROFILE_NO_PARENT;
    at[0].within = !query->within;
    for (uint32_t node = 1; node < t->nodes.count; node++) {
        uint32_t row = d->row_of[side][t->nodes.items[node].function];
        at[node] = at[t->nodes.items[node].parent];
        if (row == ANALYSIS_ANY)
            continue;
        /* A recursion, or a call of a function's own clone, stays one step. */
        if (at[node].path == PROFILE_NO_PARENT ||
            ((struct profile_path *)table_key(both, at[node].path))->function != row)
            at[node].path = table_intern(both, &(struct profile_path){ at[node].path, row });
        at[node].within |= query->within && query->within[row];
        int64_t self[PROFILE_MAX_EVENTS];
        tree_self(t, node, self);
        if (at[node].within)
            ((struct overlap *)table_value(both, at[node].path))->costs[side] +=
                (double)metric_count(query->metrics[side], self) / query->divisors[side];
    }
    bool estimated = t->estimated || d->sides[side]->profile->meta.flags & PROFILE_PATHS_CUT;
    free(at);
    tree_free(t);
    return estimated;
}

static double size_of(const double *costs)
{
    return fabs(costs[DIFF_NEW] - costs[DIFF_OLD]);
}

static uint32_t parent_of(const struct table *both, uint32_t row)
{
    return ((const struct profile_path *)table_key(both, row))->parent;
}

static struct diff_path path_to(const struct table *both, uint32_t last)
{
    const struct overlap *o = table_value(both, last);
    struct diff_path path = { .costs = { o->costs[DIFF_OLD], o->costs[DIFF_NEW] } };
    size_t depth = 0;
    for (uint32_t row = last; row != PROFILE_NO_PARENT; row = parent_of(both, row))
        depth++;
    vector_reserve(&path.rows, depth);
    path.rows.count = depth;
    for (uint32_t row = last; row != PROFILE_NO_PARENT; row = parent_of(both, row))
        path.rows.items[--depth] = ((const struct profile_path *)table_key(both, row))->function;
    return path;
}

static int compare_paths(const void *left, const void *right)
{
    double a = size_of(((const struct diff_path *)left)->costs);
    double b = size_of(((const struct diff_path *)right)->costs);
    return (a < b) - (a > b);
}

struct diff_paths diff_paths_new(const struct diff *d, const struct diff_paths_query *query)
{
    struct diff_paths found = { 0 };
    struct table both;
    table_init(&both, sizeof(struct profile_path), sizeof(struct overlap));
    for (int side = 0; side < DIFF_SIDES; side++)
        found.estimated |= add_side(&both, d, side, query);
    double all = 0;
    for (uint32_t row = 0; row < both.count; row++)
        all += size_of(((struct overlap *)table_value(&both, row))->costs);

    for (uint32_t row = both.count; all > 0 && row-- > 0;) {
        const struct overlap *o = table_value(&both, row);
        uint32_t parent = parent_of(&both, row);
        if (size_of(o->costs) >= NOTABLE_SHARE * all)
            vector_push(&found.paths, path_to(&both, row));
        else
            for (int side = 0; parent != PROFILE_NO_PARENT && side < DIFF_SIDES; side++)
                ((struct overlap *)table_value(&both, parent))->costs[side] += o->costs[side];
    }
    if (found.paths.count)
        qsort(found.paths.items, found.paths.count, sizeof *found.paths.items, compare_paths);
    table_free(&both);
    return found;
}

void diff_paths_free(struct diff_paths *paths)
{
    for (size_t i = 0; i < paths->paths.count; i++)
        vector_free(&paths->paths.items[i].rows);
    vector_free(&paths->paths);
}
