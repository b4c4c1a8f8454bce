/* tree.h - the tree of call paths: recorded, or else estimated by sharing out the arcs. */
#ifndef SCHEMA_ANALYSIS_TREE_H
#define SCHEMA_ANALYSIS_TREE_H

#include "schema/analysis/analysis.h"

/* Node 0 is the root: it holds the totals, and is no function. It is nobody's child or sibling, so
 * 0 also ends those lists. Parents come before their children. */
struct tree_node {
    uint32_t function, parent, first_child, next_sibling;
    int64_t calls;
};

struct tree {
    VECTOR(struct tree_node) nodes;
    VECTOR(int64_t) costs;
    uint32_t event_count;
    bool estimated;
};

/* An estimate follows the first event, and folds the cheapest paths into their parents. */
struct tree *tree_new(const struct analysis *a);
/* The same for one part alone. */
struct tree *tree_of_part(const struct profile *p, size_t index);
/* The recorded paths of some parts, summed. Its root holds the sum of the outermost paths. */
struct tree *tree_of_parts(const struct profile_part *const *parts, size_t count,
                           uint32_t event_count);
void tree_free(struct tree *t);

static inline int64_t *tree_inclusive(const struct tree *t, uint32_t node)
{
    return t->costs.items + (size_t)node * t->event_count;
}

/* Fills self with the node's cost less its children's. */
void tree_self(const struct tree *t, uint32_t node, int64_t *self);

/* Moves *node on in a depth-first walk that starts with { 0, false }, and visits each node twice:
 * before its children, and (`leaving`) after. Returns false at the end. */
struct tree_walk {
    uint32_t node;
    bool leaving;
};
bool tree_next(const struct tree *t, struct tree_walk *walk);

/* Adds to costs[key * event_count] what is spent while any function with that key is on the stack.
 * keys[function] is below key_count; NULL makes each function its own key. */
void tree_sum_outermost(const struct tree *t, const uint32_t *keys, uint32_t key_count,
                        int64_t *costs);

/* A function that is above or below another, however far. */
struct relative {
    uint32_t function, distance; /* the fewest calls between them; 1 is direct */
    const int64_t *cost;         /* spent with both on the stack, in that order */
};

struct relatives {
    VECTOR(struct relative) list; /* in no particular order */
    int64_t *costs;
};

struct relatives tree_all_callers(const struct tree *t, const struct analysis *a,
                                  uint32_t function);
struct relatives tree_all_callees(const struct tree *t, const struct analysis *a,
                                  uint32_t function);
void relatives_free(struct relatives *r);

#endif
