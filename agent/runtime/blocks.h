/* blocks.h - the code cache's bookkeeping: what has been translated, and where it is.
 *
 * A block is a run of instructions with one entry and many exits. It is counted as it is left: each
 * way out, an edge, has one counter. An edge's code is made when it is first taken, and falls into
 * its target if that is new too, so the cache grows along the paths that the program runs:
 *
 *   hot:   | block ... jcc ... jcc ... | edge | block ... call | landing | block ... | edge | jmp |
 *   cold:  | exit stub | exit stub | slow path | ...
 *
 * Code is never moved or freed during a stay, so no thread need wait for another to leave it.
 * Unless said otherwise, everything here needs the lock. */
#ifndef RUNTIME_BLOCKS_H
#define RUNTIME_BLOCKS_H

#include "agent/runtime/regions.h"
#include "agent/runtime/x86.h"

/* How far a block has got. */
struct progress {
    int32_t app_offset;
    uint16_t swapped;  /* see emit.h */
    int16_t sp_moved;  /* see simulate.h */
    uint8_t completed; /* instructions */
    uint8_t simulated; /* probes */
    /* Only at a point. */
    uint8_t parked; /* a register whose value is out of the way: see emit_park(); or REG_NONE */
    bool repeats;   /* the passes that rcx still asks for have been counted already */
};

/* An instruction of a block that may fault, and how to get the program's state back there. */
struct point {
    uint32_t offset; /* in the block's code */
    struct progress at;
};

struct block {
    uint64_t app_pc;
    struct region *region;
    uint64_t cache_pc;
    struct point *points;
    struct probe *probes;
    uint32_t first_insn;           /* in the arena */
    uint16_t point_count, swapped; /* at its entry */
    uint8_t probe_count, insn_count, variant;
    bool step; /* one instruction for a debugger, after which every way out leads to a safe point */
    struct checked *checked; /* NULL in stable code */
};

/* An unstable block begins with an aligned word that can be replaced by a jump in one store. All
 * the translations that an address has had share a forwarder, which leads to the current one. */
struct checked {
    struct block *next_in_page;
    uint64_t head;      /* the word, while it is replaced */
    uint64_t forwarder; /* the displacement of a jump */
    uint64_t idle;      /* where that goes while there is no translation */
    uint32_t size;
    bool suspended, changed;
};

struct function {
    uint64_t app_pc;
    struct region *region;
    uint64_t entries[VARIANTS]; /* the code that opens a frame for it; 0 until it is called */
    uint32_t number;
    uint8_t actions;
};

enum exit_kind {
    EXIT_FAULT,
    /* From shared code. Where the program goes is in area->target. */
    EXIT_JUMP_MISS,
    EXIT_CALL_MISS, /* this and EXIT_ENTRY and EXIT_CALL leave a frame half built */
    EXIT_ENTRY,     /* to the function of that frame's arc */
    EXIT_RETURN,
    EXIT_LANDED,
    EXIT_SHARED_KINDS,
    /* With a struct exit of their own. */
    EXIT_EDGE = EXIT_SHARED_KINDS, /* not yet made; this and EXIT_DYNAMIC are no safe points */
    EXIT_DYNAMIC,
    EXIT_GOTO,
    EXIT_CALL,
    EXIT_SWITCH,      /* an indirect jump after rsp has been loaded */
    EXIT_SIBLING,     /* an indirect jump out of a PLT stub or the resolver */
    EXIT_LISTED_JUMP, /* any other indirect jump, where jumps are collected; not yet counted */
    EXIT_SLOW_RETURN,
    EXIT_SYSCALL,
    EXIT_CLIENT_REQUEST,
    EXIT_BREAKPOINT,
    EXIT_CHANGED,
    EXIT_UNSUPPORTED,
};

enum route { ROUTE_FALL, ROUTE_BRANCH, ROUTE_JUMP, ROUTE_REPEAT };

struct exit {
    struct block *block;
    uint64_t target;
    uint32_t link;   /* the displacement to patch, as an offset in the code; or 0 */
    uint32_t detail; /* by kind: a site, meter, leave reason, count of bytes, or that it is made */
    struct progress at; /* app_offset is that of the instruction that leaves */
    uint8_t kind, route;
};

extern struct code {
    struct x86 hot, cold;
    /* At the hot position: the swapped registers, and those that still equal their spill slots. */
    unsigned swapped, unchanged;
    /* Shared routines. */
    uint64_t exit, shared_exits[EXIT_SHARED_KINDS];
    uint64_t no_match, risen_return, tail_return, foreign_landing, simulated_return;
    uint64_t entry_with_flags;
    uint64_t simulate_fetch, simulate_access, simulate_run;
} code;

void blocks_open(void);
/* True once only what is needed to reach a safe point may still be made. The process then leaves.
 */
bool space_is_low(void);
/* Accounts for the code emitted since the last call. */
void blocks_charge(void);

/* The live translation, or NULL. */
struct block *blocks_find(uint64_t app_pc, enum variant variant, bool step);
/* Needs no lock. */
bool block_is_live(const struct block *block);
/* Enters a block whose code starts at the current hot position. One that is not `findable` is
 * reached only by falling into it. */
void blocks_add(struct block *block, bool findable);
/* Needs no lock. The point at cache_pc, or NULL; `block` may be NULL. */
const struct point *blocks_find_point(uint64_t cache_pc, struct block **block);

void blocks_withdraw_region(struct region *region);
void blocks_suspend_range(uint64_t start, uint64_t end);
void block_retire(struct block *block);

struct function *function_at(struct region *region, uint64_t app_pc);
/* Needs no lock. */
struct function *function_numbered(uint32_t number);

/* Records for the agent. Each returns its number. */
uint32_t record_insn(arena_place place, struct arena_traits traits);
uint32_t record_edge(uint32_t first_insn, unsigned count, unsigned flags, arena_place target);
uint32_t record_meter(uint32_t insn, enum event event);
/* There is one arc for a site and a function, however often it is asked for. */
uint32_t record_arc(uint32_t site, const struct function *function);
/* An edge that stands for a call made at `place`, and counts no instruction. */
uint32_t record_site(arena_place place);

/* These take the lock. Counts instructions [first, first + count) of a block outside any edge. */
void blocks_count(struct thread *t, const struct block *block, unsigned first, unsigned count,
                  int64_t times);
/* The edge that is like `site`, but for the jumps to one target. Under the lock; needs space. */
uint32_t blocks_jump_edge(uint32_t site, arena_place target);

/* These need no lock. */
static inline const struct arena_edge *edge_numbered(uint32_t number)
{
    return (const struct arena_edge *)in_arena(process.layout.edges) + number;
}

static inline struct arena_arc frame_arc(const struct frame *frame)
{
    const struct arena_layout *l = &process.layout;
    return ((struct arena_arc *)in_arena(
        l->arcs))[(uint32_t)(frame->arc - l->arc_accounts) / l->account_size];
}

/* What a block's instructions [first, first + count) add to the ledger. */
void block_words(const struct block *block, unsigned first, unsigned count,
                 uint64_t words[MAX_WORDS]);

#endif
