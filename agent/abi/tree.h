/* tree.h - a thread's calls, as it keeps them in its area.
 *
 * A context is a call path: a function, under the context of its caller. A node is the calls from
 * one site in one context to one target. It has their number and their inclusive cost, and all that
 * translated code needs to make another. A frame is a call that has not returned.
 *
 *    frames              node                  slots of its context       node
 *   | ...   |         | return_pc |           | by site of the callee |  | ...
 *   | node -+-------> | slots ----+---------> | 0 | 1 | 2 ------------+> |
 *   | sp    |         | calls     |
 *   | cost  | <- top  | cost      |
 *
 * A frame gathers the cost of its call, and at the return adds it to its node and to the frame
 * below. Everything else is a sum over nodes, which the agent makes when it dumps. Recursion may
 * lead back to a context that is there already, so several nodes may share one.
 *
 * Each stack of the program's has a call stack of its own, which costs nothing while another runs.
 * All references are offsets in the area, or numbers. */
#ifndef AGENT_ABI_TREE_H
#define AGENT_ABI_TREE_H

#include "agent/abi/arena.h"

enum context_flag {
    CONTEXT_TAIL = 1 << 0,             /* entered by a jump; it ends when its parent does */
    CONTEXT_NESTED = 1 << 1,           /* its function is already on the path */
    CONTEXT_STUB = 1 << 2,             /* PLT code, whose cost goes to the call site */
    CONTEXT_MUTED = 1 << 3,            /* neither calls of it nor its instructions are counted */
    CONTEXT_WATCHED = 1 << 4,          /* a rule acts at its entry or its exit */
    CONTEXT_ALLOCATOR = 1 << 5,        /* --heap counts its calls */
    CONTEXT_IN_ALLOCATOR = 1 << 6,     /* it is a known allocator, or lies under one */
    CONTEXT_IN_OWN_ALLOCATOR = 1 << 7, /* likewise, of --alloc-fn and --free-fn */
    CONTEXT_SCRIPT =
        1 << 8, /* see scripts.h; `function` is the interpreter's, and `place` is not */
};

/* Context 0 stands above the roots. A parent's number is lower than its child's. */
struct context {
    arena_place place; /* of its function's entry */
    uint32_t parent, function;
    uint32_t anchor; /* the nearest that is not nested, which may be itself */
    uint32_t slots;
    uint32_t first_in, first_out; /* nodes */
    uint32_t next_of_function;
    uint16_t depth;
    uint16_t flags : 12;
    uint16_t hops : 4; /* indirect jumps since the last real call */
};

enum node_flag {
    NODE_PASSED = 1 << 0, /* a tail call, which a return may close without looking */
    NODE_TAIL = 1 << 1,
    NODE_INDIRECT = 1 << 2, /* a tail call by a jump that is computed */
    NODE_HOP = 1 << 3,      /* opens no frame: closes `pops` of them, and goes on to `onward` */
    NODE_CAREFUL = 1 << 4,  /* checks the room on the call stack, and polls */
    NODE_ATTENDED = 1 << 5, /* is always entered by the runtime */
    NODE_SCRIPT =
        1 << 6, /* has a place as its target, and actions as its site; it counts as a tail call */
    NODE_SHORTCUT = 1 << 7, /* a hop that closes nothing, and holds for one depth in the frame */

    /* Those of a CONTEXT_ALLOCATOR, which has its role in ACTIONS_ROLE. */
    NODE_GATED = 1 << 16,       /* is attended by --heap alone, which needs no safe point */
    NODE_TAKES_CHUNK = 1 << 17, /* for an allocator of the program's own */
    NODE_MUTED = 1 << 18,
};

/* The first node stands under the roots. */
struct node {
    uint64_t entry; /* where to jump, to make the call */
    union {
        struct {
            uint64_t landing;   /* where to jump, once it has returned */
            uint64_t return_pc; /* 0 for a root or a tail call */
        };
        struct {
            union {
                uint64_t resume;   /* a hop's: where to jump, with `onward` as the node */
                uint64_t sp_below; /* a shortcut's: how far rsp must lie below the last call's */
            };
            uint32_t onward, pops;
        };
    };
    uint64_t target;
    union {
        uint32_t slots;     /* those of the callee's context */
        int32_t call_frame; /* a shortcut's: from the top frame to that of the last call */
    };
    uint32_t slot; /* its site's, in the caller's context; or 0 */
    uint32_t door; /* the target's */
    uint32_t flags;
    int64_t calls;  /* that have ended */
    int64_t cost[]; /* of those, for each column */
};

/* The part of a node that translated code never needs. */
struct origin {
    uint32_t caller, callee; /* contexts; no callee for a hop that is no call */
    int32_t site;            /* from the entry of the caller's function */
    uint32_t next_in, next_out;
};

/* In a frame's sp: its return cannot match, and so comes to the runtime. */
#define FRAME_WATCHED (UINT64_C(1) << 63)

struct frame {
    uint32_t node;  /* its offset; 0 in every frame above the top */
    uint32_t trail; /* in the ledger; 0 from its opening until that is needed */
    uint64_t sp;    /* the program's, once the call has returned; a tail call has none */
    int64_t cost[];
};

enum call_stack_state { STACK_FREE, STACK_RUNNING, STACK_SUSPENDED, STACK_DISCARDED };

/* Its frames grow upwards from `bottom`, which has the first node. */
struct call_stack {
    uint32_t bottom, top, end;
    _Atomic uint8_t state;

    /* The runtime's own. */
    uint8_t variant; /* of its roots */
    bool whole;      /* its root has no caller that is yet to be found */
    bool transient;  /* a signal handler's or a scheduler's, which ends when it is left */
    uint32_t area_number, next, interrupted;
    uint64_t interrupted_pc, interrupted_sp;
    uint64_t key; /* an address on the program's stack, by which it is registered; or 0 */
    struct call_stack *lower, *higher;
    struct call_record *_Atomic measured; /* the calls under way, while it is not running */
};

#endif
