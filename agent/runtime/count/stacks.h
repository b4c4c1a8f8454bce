/* stacks.h - a thread's call stacks, and their frames (see agent/abi/tree.h). One is running. Those
 * of fibers that wait, and of code that a signal has interrupted, are suspended.
 *
 * A call stack never changes threads. When a fiber does, the new thread copies its frames, and
 * discards the old call stack, which its owner closes in time. So a suspended one may be read by
 * any thread, under the lock.
 *
 * Each function runs on the thread itself, at a safe point, without the lock. */
#ifndef AGENT_RUNTIME_COUNT_STACKS_H
#define AGENT_RUNTIME_COUNT_STACKS_H

#include "agent/runtime/count/nodes.h"

/* For --each-call. Each is called only where it has a call under way. */
extern const struct stack_hooks {
    void (*pushed)(struct thread_area *area);
    void (*popping)(struct thread_area *area);
    void (*put_down)(struct thread_area *area); /* into the running call stack's `measured` */
    void (*take_up)(struct thread_area *area);
    void (*freeing)(struct thread_area *area, struct call_stack *stack);
} * stack_hooks;

static inline struct call_stack *stack_running(const struct thread_area *area)
{
    return in_area(area, area->stack);
}

static inline struct frame *frame_at(const struct thread_area *area, uint32_t offset)
{
    return in_area(area, offset);
}

static inline struct frame *frame_top(const struct thread_area *area)
{
    return frame_at(area, stack_running(area)->top);
}

static inline bool stack_is_empty(const struct call_stack *stack)
{
    return stack->top == stack->bottom;
}

/* The frame of the real call, or the root, under the chain of tail calls that ends at `frame`. */
static inline uint32_t frame_of_call(const struct thread_area *area, uint32_t frame)
{
    while (node_at(area, frame_at(area, frame)->node)->flags & NODE_TAIL)
        frame -= process.layout.frame_size;
    return frame;
}

static inline uint64_t frame_sp(const struct frame *frame)
{
    return frame->sp & ~FRAME_WATCHED;
}

/* Between these, the measured calls of the running call stack may be moved to a copy of it. */
static inline void stack_put_down_calls(struct thread_area *area)
{
    if (area->measure.running)
        stack_hooks->put_down(area);
}

static inline void stack_take_up_calls(struct thread_area *area)
{
    if (area->stack && stack_running(area)->measured)
        stack_hooks->take_up(area);
}

/* Where translated code must come to the runtime for more room. */
uint64_t stack_limit(const struct thread_area *area);

/* Forgets the call stacks of all threads, when there are none. */
void stacks_open(void);
/* Under the lock. Stops registering them, for a process that cannot trust what the lock guards. */
void stacks_forget(void);
/* Closes all of the thread's. It then has no running one. */
void stacks_close_all(struct thread_area *area);
/* The same for the area of a thread of an earlier stay. */
void stacks_abandon(struct thread_area *area);
/* Closes all but the running one. */
void stacks_close_others(struct thread_area *area);

/* Makes a new, empty one the running one. There must be none. False without memory. */
bool stack_begin(struct thread_area *area, enum variant variant, bool whole);
void stack_suspend(struct thread_area *area);
/* Marks a suspended one as running. False if another thread has just discarded it. */
bool stack_claim(struct call_stack *stack);
void stack_resume(struct thread_area *area, struct call_stack *stack);
/* Charges its frames with what they have cost, and frees it. */
void stack_close(struct thread_area *area, struct call_stack *stack);

/* False if there is no room for another frame. */
bool stack_push(struct thread_area *area, uint32_t node, uint64_t sp);
void stack_pop(struct thread_area *area);

/* Memory beside the frames, for a short while. 0 if there is none. */
uint32_t stacks_lend(struct thread_area *area, uint64_t bytes);
void stacks_take_back(struct thread_area *area, uint32_t offset, uint64_t bytes);

/* The suspended call stack that this thread last left by a call from `sp`, if it remembers; else
 * NULL, or a wrong one. */
struct call_stack *stacks_recall(const struct thread_area *area, uint64_t sp);

/* These need the lock. */

enum { STACK_NEIGHBOURS = 6 };
/* Those of any thread that lie nearest to an address, the likeliest first. Returns how many. */
unsigned stacks_near(uint64_t sp, struct call_stack *found[STACK_NEIGHBOURS]);
void stack_discard(struct call_stack *stack);

/* A goroutine's call stack is registered by the goroutine, since Go moves stacks and soon gives
 * their memory to others. */
static inline uint64_t goroutine_key(uint64_t goroutine)
{
    return goroutine | UINT64_C(1) << 63;
}

/* The suspended one with this key, or NULL. */
struct call_stack *stacks_find(uint64_t key);
void stack_set_key(struct call_stack *stack, uint64_t key);

#endif
