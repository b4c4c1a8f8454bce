/* tree.h - growing a thread's tree of calls (see agent/abi/tree.h), by these rules:
 *
 *   - A jump to another function is a tail call, which ends when its caller does.
 *   - A jump to a function that the chain of tail calls has come through goes back to that frame.
 *     To its entry, that counts as a call of no cost.
 *   - A PLT stub and the dynamic linker's resolver give way to the function that they jump to,
 * which is called from their own site. So does the handler of a threaded interpreter: a function
 * that makes an indirect jump when two have led to it.
 *   - Recursion is folded once paths are deep or many: a function that is on the path already
 * shares one context with its other calls since the last new function.
 *
 * Each function runs on the thread itself, at a safe point, without the lock. */
#ifndef AGENT_RUNTIME_COUNT_TREE_H
#define AGENT_RUNTIME_COUNT_TREE_H

#include "agent/runtime/count/nodes.h"

enum {
    UNCHECKED_FRAMES = 32, /* at most so many are opened between two careful nodes */
};

enum transfer_kind {
    TRANSFER_ROOT,
    TRANSFER_CALL,
    TRANSFER_SCRIPT,
    TRANSFER_TAIL,
    TRANSFER_INDIRECT
};

struct transfer {
    uint64_t target, return_pc;
    int32_t site; /* from the entry of the caller's function */
    uint8_t kind;
    uint8_t variant; /* of a root */
};

static inline struct transfer script_transfer(arena_place function, unsigned actions)
{
    return (
        struct transfer){ .target = function, .site = (int32_t)actions, .kind = TRANSFER_SCRIPT };
}

/* A stand-in for the function of a script's frame, which the given one runs. */
static inline struct function script_function(const struct function *interpreter,
                                              struct transfer transfer)
{
    return (struct function){ .place = transfer.target,
                              .number = interpreter->number,
                              .variant = interpreter->variant,
                              .actions = transfer.site };
}

/* Empties the tree, and every link with it; with `code`, the thread's counters too. The agent has
 * harvested them. */
void tree_open(struct thread_area *area, bool code);
/* Accounts for the thread's memory, and returns whether the tree is to begin again. */
bool tree_is_low(struct thread_area *area);

/* These return 0 if there is no code at the target, or the process is leaving. */

/* The node for a transfer from a context, made if it is new. */
uint32_t tree_follow(struct thread_area *area, uint32_t caller, struct transfer transfer);
/* A new one, which translated code will find in the caller's slot for the site. */
uint32_t tree_attach(struct thread_area *area, uint32_t caller, struct transfer transfer,
                     struct site *site);
/* Lets translated code repeat a jump as a tail call, for as long as rsp lies as far below the frame
 * of the last call. `call_frame` is the distance to that from the top frame. */
void tree_attach_shortcut(struct thread_area *area, uint32_t caller, struct transfer transfer,
                          const struct site *site, int32_t call_frame, uint64_t sp_below);
/* Puts the shortcut for a target in its slot, and returns it; or 0. */
uint32_t tree_find_shortcut(struct thread_area *area, uint32_t slot, uint64_t target);
/* The node itself, aimed again; or one in its place, if its target is now another function. */
uint32_t tree_revalidate(struct thread_area *area, uint32_t node);

/* What a node was made for. It reads nothing but the tree, which may be another thread's. */
struct transfer tree_describe(const struct thread_area *area, uint32_t node);

#endif
