/* stack.h - the frames on one of the program's stacks, and which of them an address belongs to.
 *
 *     root   tail | call   tail   tail | call        A chain is a root or a call, with the tail
 * calls
 *     '- chain -'   '---- chain -----'   '-'         that follow it. They all end at one return. */
#ifndef AGENT_STEP_STACK_H
#define AGENT_STEP_STACK_H

#include "agent/tracer/step/space.h"

enum frame_kind {
    FRAME_ROOT, /* a thread's start, a signal handler, or the first function on a new stack */
    FRAME_CALL,
    FRAME_TAIL,
    FRAME_COMPUTED_TAIL, /* by an indirect jump */
};

struct frame {
    enum frame_kind kind;
    struct stepped_function function;
    struct place site;
    uint64_t sp;        /* a call's, once it has returned; a root's, when it was first seen */
    uint64_t return_pc; /* a call's */

    uint32_t path;
    unsigned hops;                /* computed tail calls in its chain, up to and including itself */
    bool outermost;               /* of its function, on its stack */
    bool toggled;                 /* by an odd number of --toggle-collect's functions */
    bool loaded_sp;               /* it has set rsp to a value that may lie on another stack */
    int64_t cost[EVENT_COUNT];    /* not yet in any row */
    int64_t flushed[EVENT_COUNT]; /* the rest of its cost since it was entered */
};

struct stack {
    VECTOR(struct frame) frames;
    bool whole;   /* its root has no caller that unwinding could find */
    bool handler; /* it ends when it is left */

    /* Of a handler's. */
    struct stack *interrupted; /* owned by it */
    uint64_t interrupted_pc, interrupted_sp;
    bool was_toggled;
};

/* The stacks that wait in a process, for any of its threads to take up. The newest is last. */
struct stack_pool {
    VECTOR(struct stack *) stacks;
};

/* Also frees those that it has interrupted. Accepts NULL. */
void stack_free(struct stack *stack);

static inline bool frame_is_tail(const struct frame *frame)
{
    return frame->kind >= FRAME_TAIL;
}

/* The index of the first frame of the chain that the first `depth` frames end with. */
size_t stack_chain_start(const struct stack *stack, size_t depth);
/* Of a call in progress. Code that goes on with such an rsp has taken over that call. */
bool stack_has_return_address_at(const struct stack *stack, uint64_t sp);

/* These return how many frames are still open once the thread is there, or 0. */

/* If it has come by the return of the last call, and less than `slack` from where it should. */
size_t stack_find_return(const struct stack *stack, uint64_t app_pc, uint64_t sp, uint64_t slack);
/* If it is in a frame of its function, and less than `reach` from one of that frame's two ends. */
size_t stack_find_frame(const struct stack *stack, const struct location *at, uint64_t sp,
                        uint64_t reach);

static inline bool is_closer_than(uint64_t distance, uint64_t a, uint64_t b)
{
    return (a > b ? a - b : b - a) < distance;
}

/* For a forked process. */
void stack_pool_inherit(struct stack_pool *pool, const struct stack_pool *parent);
/* Takes the stack over. */
void stack_pool_add(struct stack_pool *pool, struct stack *stack);
/* Hands it back to the caller. */
struct stack *stack_pool_take(struct stack_pool *pool, size_t index);
/* A new stack begins at sp, so those that began there have been abandoned. */
void stack_pool_supersede(struct stack_pool *pool, uint64_t sp);
void stack_pool_clear(struct stack_pool *pool);

#endif
