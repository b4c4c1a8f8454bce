/* graph.h - one thread's books: its open frames, and the self costs, arcs and call paths that they
 * make. flow.h has the rules by which frames open and close.
 *
 * A frame gathers the cost of its own instructions, and hands it to its rows and to the frame below
 * when it closes. A stack that is not running holds no cost, so any thread may take it up. A PLT
 * stub has a frame but no rows: its cost goes to its site. */
#ifndef AGENT_STEP_GRAPH_H
#define AGENT_STEP_GRAPH_H

#include "agent/tracer/engine.h"
#include "agent/tracer/step/paths.h"
#include "agent/tracer/step/stack.h"

/* A rule that has fired, and that the session has yet to hear of. */
struct graph_trigger {
    enum function_action action;
    struct place function;
};

/* All of it is borrowed. */
struct graph_home {
    const struct options *options;
    struct tally *tally;
    pid_t pid, tid; /* of its part there */
    char *const *command;
    struct stack_pool *pool;
};

struct graph {
    struct graph_home home;
    struct tally_part *part; /* NULL until it has something for it */
    struct stack *stack;     /* the running one, which may be empty */
    struct paths paths;
    VECTOR(struct graph_trigger) triggers;
    bool toggled;     /* by a client request */
    bool just_loaded; /* rsp, since the last jump, call or return */
};

void graph_init(struct graph *g, struct graph_home home);
/* Flushes it first. Accepts one that is all zeroes. */
void graph_free(struct graph *g);
/* Gives an empty graph the frames of the thread that forked it, without their costs. */
void graph_inherit(struct graph *g, const struct graph *parent);

/* Whether it knows where the thread is. What follows needs that, unless it opens a root. */
static inline bool graph_is_open(const struct graph *g)
{
    return g->stack && g->stack->frames.count;
}

static inline struct frame *graph_top(const struct graph *g)
{
    return &g->stack->frames.items[g->stack->frames.count - 1];
}

bool graph_is_collecting(const struct graph *g);
void graph_toggle(struct graph *g);

/* Opens a frame with the kind, function, site, sp and return_pc of `wanted`. */
void graph_enter(struct graph *g, const struct frame *wanted);
/* The same for one that was entered before counting began. */
void graph_reopen(struct graph *g, const struct frame *wanted);
void graph_close_to(struct graph *g, size_t depth);
/* Makes another stack the running one, and returns the last, for the caller to keep or free. */
struct stack *graph_switch(struct graph *g, struct stack *next);

/* Books the cost of an instruction, before its effect on the flow of control. */
void graph_charge(struct graph *g, const struct location *at, const int64_t cost[EVENT_COUNT]);
/* Where that would put its self cost, or NULL if nothing is being collected. */
const struct place *graph_payer(struct graph *g, const struct location *at);
/* Books a cost that is no part of any call. */
void graph_charge_self(struct graph *g, const struct place *place, const int64_t cost[EVENT_COUNT]);
/* Books a call of no cost, from the top frame to the function of an open one. */
void graph_count_call(struct graph *g, struct place site, const struct frame *callee, bool on_path);
void graph_count_jump(struct graph *g, struct tally_jump jump, bool conditional, bool taken);

/* Fills in the frames of a stack, for the caller to free. `now` is where the thread stands. */
void graph_describe(struct graph *g, struct place now, struct engine_stack *stack);
/* Puts all that it has counted into the tally, whose parts may then be taken away. */
void graph_flush(struct graph *g);

#endif
