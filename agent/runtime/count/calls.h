/* calls.h - opening and closing the frames of the running call stack, where translated code does
 * not do it by itself. The thread's registers are in area->live.
 *
 * Each function runs on the thread itself, at a safe point, without the lock. */
#ifndef AGENT_RUNTIME_COUNT_CALLS_H
#define AGENT_RUNTIME_COUNT_CALLS_H

#include "agent/runtime/count/stacks.h"
#include "agent/runtime/count/tree.h"

/* Called for the outermost calls of a function that has one of ACTIONS_WATCHING, with its frame on
 * top. A frame that is reopened has not been entered, and one whose call stack is closed is not
 * left. */
extern const struct call_hooks {
    void (*enter)(struct thread_area *area, const struct function *function);
    void (*leave)(struct thread_area *area, const struct function *function);
} * call_hooks;

static inline uint32_t calls_context(const struct thread_area *area)
{
    return origin_of(area, frame_top(area)->node)->callee;
}

/* The function of the top frame; NULL if there is none. */
static inline struct function *calls_function(const struct thread_area *area)
{
    return function_of(context_of(area, frame_top(area)->node));
}

/* Makes the call, or the hop, of a node of the present context. `sp` is that of struct frame. */
void calls_enter(struct thread_area *area, uint32_t node, uint64_t sp);
/* The same for a transfer. */
void calls_follow(struct thread_area *area, struct transfer transfer, uint64_t sp);
/* Opens a frame for a call that was made earlier, and so is not counted. */
void calls_reopen(struct thread_area *area, struct transfer transfer, uint64_t sp);
/* Closes the frames above the one at this offset. */
void calls_close_to(struct thread_area *area, uint32_t kept);
/* Puts the label's function in place of the top frame's, whose code has been replaced. */
void calls_replace_top(struct thread_area *area, const struct label *label);

/* Frames, in a form that outlasts their tree. */
struct frame_list {
    uint32_t offset, count;
    bool whole, transient;
    struct call_record *measured;
};

/* Lists a call stack's frames up to the one at `top`, each `moved` bytes further up the program's
 * stack. If it is another thread's, this needs the lock. The list is empty without memory. */
struct frame_list calls_list(struct thread_area *area, struct call_stack *stack, uint32_t top,
                             int64_t moved);
/* Begins a running call stack with those frames, and frees the list. */
void calls_restore(struct thread_area *area, struct frame_list list);
/* Moves the running call stack to the thread's present variant. */
void calls_change_variant(struct thread_area *area);
/* Moves it to an empty tree, and closes the others: see tree_open(). */
void calls_begin_again(struct thread_area *area, bool with_code);

#endif
