/* draft.h - the instructions of the unit that is being made, and what the translator has worked out
 * about each of the graph's blocks. Under the lock. */
#ifndef AGENT_RUNTIME_X86_DRAFT_H
#define AGENT_RUNTIME_X86_DRAFT_H

#include "agent/runtime/cache/graph.h"
#include "agent/runtime/x86/shape.h"

enum { MAX_BLOCK_INSNS = 40, SLACK_INSNS = 4 /* for a PLT stub that is run in place */ };

struct draft_block {
    struct site *site; /* of the call or the indirect jump that ends it */
    uint64_t cache_pc; /* 0 until it is emitted */
    uint16_t live_out;
    uint16_t swapped;      /* at its top: see emit.h */
    uint16_t uses;         /* of the borrowed registers */
    uint16_t checked_by;   /* the block whose check takes in this one's bytes */
    uint16_t next_checked; /* by the same check, or NO_BLOCK */
    uint8_t transfer;      /* the instruction that leaves; a stub's may follow it */
    bool through_stub, after_sp_load;
};

extern struct draft {
    struct insn insns[UNIT_MAX_INSNS];
    struct draft_block blocks[UNIT_MAX_BLOCKS];
    bool is_step;
    /* The flags that are taken to be live across a call or a return: all or none. Compilers never
     * pass any, and the runtime looks for code that does before it first runs. */
    uint16_t boundary_flags;
} draft;

static inline struct insn *block_insns(const struct graph_block *block)
{
    return &draft.insns[block->first_insn];
}

static inline struct insn *block_last(const struct graph_block *block)
{
    return block_insns(block) + block->insn_count - 1;
}

static inline struct draft_block *draft_of(const struct graph_block *block)
{
    return &draft.blocks[block - graph.blocks];
}

/* Whether it leaves by a call, a return, an indirect jump or the runtime, and not by its edges. */
static inline bool block_transfers(const struct graph_block *block)
{
    return block_last(block)->kind >= INSN_CALL;
}

/* These fill the graph and the draft: with a straight path from a label, with its first instruction
 * alone, or with all that has run of a function. False if there is nothing to translate. */
bool draft_path(struct label *label);
bool draft_step(struct label *label);
bool draft_function(const struct thread_area *area, struct function *function);

/* Works out where flags are live, which blocks share a check, and which registers are swapped. */
void draft_analyse(void);

/* The flags that are live on an edge, once that is done. */
unsigned draft_live_along(const struct graph_edge *edge);

/* Whether a debugger has a breakpoint there; perhaps only one that it has taken away again. */
bool breakpoint_at(uint64_t app_pc, bool armed_only);
/* The bytes that a block was made from. Returns how many. */
unsigned draft_bytes(const struct graph_block *block, uint8_t *bytes);

#endif
