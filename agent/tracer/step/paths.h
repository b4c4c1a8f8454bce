/* paths.h - one thread's call paths, as a tree of numbered functions with their own costs.
 *
 * Past PATHS_UNFOLDED_DEPTH recursion is folded: the calls of a function that is on the path
 * already share one place in the tree, until a new function joins the path. */
#ifndef AGENT_STEP_PATHS_H
#define AGENT_STEP_PATHS_H

#include "agent/tracer/tally.h"

#define NO_PATH TABLE_NONE

struct path {
    uint32_t depth;
    uint32_t newest; /* the path on which a new function last joined it; itself, unless nested */
    int64_t calls, cost[EVENT_COUNT]; /* the cost is without that of longer paths */
};

struct paths {
    struct table tree;   /* tally_path -> struct path */
    struct table folded; /* the newest function's path, and a function -> its path, plus one */
};

void paths_init(struct paths *p);
void paths_free(struct paths *p);

/* The path that goes on from `parent`, which may be NO_PATH. Only a real call folds. */
uint32_t paths_extend(struct paths *p, uint32_t parent, struct place function, bool may_fold);
/* The pointer lasts until the next paths_extend(). */
struct path *paths_at(const struct paths *p, uint32_t path);
/* Whether its last function is on it twice. */
bool paths_is_nested(const struct paths *p, uint32_t path);
/* Moves the calls and costs, made inclusive, to the table of a tally's part. */
void paths_move(struct paths *p, struct table *into, uint32_t events);

/* Adds the members of `events` to the columns that stand for them. */
void columns_add(int64_t *columns, uint32_t events, const int64_t cost[EVENT_COUNT]);
void costs_add(int64_t sum[EVENT_COUNT], const int64_t cost[EVENT_COUNT]);
bool costs_are_zero(const int64_t cost[EVENT_COUNT]);

#endif
