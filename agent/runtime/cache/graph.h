/* graph.h - the flow graph of the unit that is being made (see agent/abi/records.h), and the two
 * things that are decided from its weights: where the counters go, and the order of the blocks.
 * Nothing here knows an instruction set. Under the lock. */
#ifndef AGENT_RUNTIME_CACHE_GRAPH_H
#define AGENT_RUNTIME_CACHE_GRAPH_H

#include "agent/runtime/cache/functions.h"

enum { UNIT_MAX_INSNS = 1 << 14, NO_EDGE = UINT16_MAX, NO_BLOCK = UINT16_MAX };

/* An amount for each of the static events that are counted. */
struct amounts {
    int32_t of[MAX_STATIC_EVENTS];
};

struct graph_edge {
    uint16_t from, to;
    uint8_t kind;
    bool is_chord, to_entry;
    bool is_tail_call; /* it leaves the function */
    uint32_t counter;
    int64_t weight;
    uint64_t target;
    struct amounts cost; /* a block's own; then what a chord adds to the running counts */
};

struct graph_block {
    uint64_t app_pc, end_pc;
    int64_t weight, taken; /* how often it ran, and jumped */
    struct label *label;   /* if it can be entered from outside */
    uint32_t first_insn;
    uint16_t insn_count;
    uint16_t own, entry, onward, jump; /* edges */
    uint16_t heaviest_in;
    uint8_t in_count; /* with its entry; at most 2 */
    bool polls;       /* it closes a cycle */
    bool rejoins;     /* it is jumped to from further on */
    bool is_step;     /* the second half of a string instruction, at the address of the first */
};

extern struct graph {
    struct function *function;
    bool hot;     /* it is a recompilation; else the first translation of one straight path */
    bool checked; /* its code compares the original with itself as it runs */
    unsigned block_count, edge_count, chord_count, insn_count;
    unsigned static_count;                      /* of events */
    struct graph_block blocks[UNIT_MAX_BLOCKS]; /* by address */
    struct graph_edge edges[UNIT_MAX_EDGES];
    struct arena_insn insns[UNIT_MAX_INSNS];
    uint16_t order[UNIT_MAX_BLOCKS];
    uint16_t edge_order[UNIT_MAX_EDGES]; /* as they are recorded */
    bool from_is_leaf[UNIT_MAX_EDGES];
} graph;

void graph_begin(struct function *function, bool hot);
/* Adds a block for each address at which the function's earlier units have run one, with this
 * thread's counts. They have no instructions yet. */
void graph_gather(const struct thread_area *area);
/* The number of the block that starts at app_pc, or NO_BLOCK. */
unsigned graph_find_block(uint64_t app_pc);
/* Returns its number. */
unsigned graph_add_edge(unsigned from, unsigned to, enum edge_kind kind, int64_t weight,
                        uint64_t target);

/* Marks a block of every cycle as one that polls. */
void graph_break_cycles(void);
/* Fills in `order`: each block before its likeliest successor, and the cold ones last. */
void graph_arrange(void);
/* Leaves off the spanning tree the edges that are cheapest to count, and fills in `edge_order`. */
void graph_choose_chords(void);

/* Sorts words in rising order. */
void sort_words(uint64_t *words, unsigned count);

#endif
