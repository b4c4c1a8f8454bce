/* graph.h - one thread's shadow stack, which turns its steps into self costs, arcs and call paths.
 *
 * A frame gathers the cost of its own instructions, and hands it to its rows and to the frame below
 * when it closes. A root (a thread's start, a signal handler, a new stack) hands nothing down. */
#ifndef AGENT_STEP_GRAPH_H
#define AGENT_STEP_GRAPH_H

#include "agent/tracer/engine.h"
#include "agent/tracer/step/space.h"

enum frame_kind {
    FRAME_CALL,
    FRAME_SKIPPED, /* a PLT stub or --fn-skip: no node; its cost and calls belong to its site */
    FRAME_ROOT,
    FRAME_HANDLER,
};

struct frame {
    enum frame_kind kind;
    struct location entry;
    struct place site;
    uint64_t sp;        /* as just after the call; the frame is over once rsp is above it */
    uint64_t return_pc; /* 0 if unknown */
    size_t root;        /* the index of the root that it stands on */
    uint32_t path;      /* its row, or for a skipped frame its caller's */
    bool outermost;     /* of its function, on that root */
    bool was_collecting;
    int64_t cost[EVENT_COUNT];    /* not yet in any row */
    int64_t flushed[EVENT_COUNT]; /* the rest of its cost since it was entered */
};

/* A rule that has fired, and that the session has yet to hear of. */
struct graph_trigger {
    enum function_action action;
    struct location function;
};

struct graph {
    const struct options *options;
    struct tally *tally;
    struct tally_part *part;
    VECTOR(struct frame) frames;
    struct table open; /* function and root -> how many frames it has there */
    VECTOR(struct graph_trigger) triggers;
    bool collecting;
};

void graph_init(struct graph *g, const struct options *options, struct tally *tally,
                struct tally_part *part);
/* Closes every frame first. */
void graph_free(struct graph *g);
void graph_close_all(struct graph *g);

/* Opens a frame that was entered before counting began, outermost first. `inside` is any address
 * of its function. */
void graph_seed(struct graph *g, enum frame_kind kind, const struct location *inside,
                struct place site, uint64_t sp, uint64_t return_pc);
/* Gives an empty graph the frames of the thread that forked it, without their costs. */
void graph_inherit(struct graph *g, const struct graph *parent);

/* Books the cost of an instruction, before its effect on the flow of control. */
void graph_charge(struct graph *g, const struct location *at, const int64_t cost[EVENT_COUNT]);
/* Where that would put its self cost, or NULL if nothing is being collected. */
const struct place *graph_payer(struct graph *g, const struct location *at);
/* Books a cost that is no part of any call. */
void graph_charge_self(struct graph *g, const struct place *place, const int64_t cost[EVENT_COUNT]);
/* In each of these, sp is the stack pointer on arrival. */
void graph_call(struct graph *g, const struct location *from, const struct location *to,
                uint64_t sp, uint64_t return_pc);
void graph_return(struct graph *g, const struct location *to, uint64_t sp);
/* Returns whether it was a mere jump, which neither opened nor closed a frame. */
bool graph_jump(struct graph *g, const struct location *from, const struct location *to,
                uint64_t sp, bool indirect);
void graph_enter_handler(struct graph *g, const struct location *handler, uint64_t sp);
void graph_leave_handler(struct graph *g, const struct location *to, uint64_t sp);

/* Fills in the frames of a stack, for the caller to free. `now` is where the thread stands. */
void graph_describe(struct graph *g, struct place now, struct engine_stack *stack);
/* Puts the cost so far of the open frames into their rows. */
void graph_flush(struct graph *g);
/* After a flush: goes on in another part, or in the same one after it was emptied. */
void graph_rebind(struct graph *g, struct tally_part *part);

#endif
