/* records.h - what the runtime tells the agent about the code that it has translated.
 *
 * A block is a run of instructions that is entered only at its top. A unit is some blocks of one
 * function that were translated together. Its flow graph has two vertices for each block, and one
 * for all that is outside; a call leaves the unit, and its return comes back in:
 *
 *   outside --> in(0) ==> out(0) --> in(1) ==> out(1) --> outside        ==> runs the block
 *                           '------------------------------^
 *
 * What flows into a vertex flows out of it. So only the edges off a spanning tree, the chords, have
 * counters, and flow_solve() finds the rest. A thread that leaves in mid-unit, for a fault or a
 * signal, says so in a meter.
 *
 * Records are only ever added, and are published before the code that they describe first runs. */
#ifndef AGENT_ABI_RECORDS_H
#define AGENT_ABI_RECORDS_H

#include "agent/abi/arena.h"

enum { UNIT_MAX_BLOCKS = 4096, UNIT_MAX_EDGES = 4 * UNIT_MAX_BLOCKS, OUTSIDE = 0 };

static inline unsigned vertex_in(unsigned block)
{
    return 2 * block + 1;
}

static inline unsigned vertex_out(unsigned block)
{
    return 2 * block + 2;
}

static inline unsigned vertex_block(unsigned vertex)
{
    return (vertex - 1) / 2;
}

/* Its chords are its first edges, and have consecutive counters. The tree follows, leaves first. */
struct arena_unit {
    arena_place boundless; /* the entry of its function, if that has no bounds; else 0 */
    uint32_t first_block, first_edge, first_counter;
    uint16_t block_count, edge_count, chord_count;
    bool muted; /* its counters only guide the translator */
    bool stub;  /* PLT code, whose cost goes to its callers */
};

struct arena_block {
    arena_place place;
    uint32_t first_insn;
    uint16_t insn_count, size;
};

enum edge_kind {
    EDGE_BLOCK,
    EDGE_ONWARD, /* into the unit, out of it, or on to the next instruction */
    EDGE_BRANCH, /* a conditional jump that is taken */
    EDGE_JUMP,
};

struct arena_edge {
    uint16_t from, to;
    uint8_t kind;
    bool from_is_leaf; /* in the tree, `to` is the end that is nearer to the outside */
    bool to_entry;     /* a jump back to the function's entry, which counts as a call of no cost */
    int32_t target;    /* of a jump, from the start of its block */
};

/* What one execution of an instruction costs, apart from misses. */
struct arena_insn {
    uint16_t advance : 5; /* to the address that the next one's cost goes to */
    uint16_t reads : 3, writes : 3;
    uint16_t conditional : 1, indirect : 1, atomic : 1;
    uint16_t phantom : 1; /* a later step of a string instruction: no Ir of its own */
};

enum {
    EVENTS_STATIC = EVENT_BIT(EVENT_IR) | EVENT_BIT(EVENT_DR) | EVENT_BIT(EVENT_DW) |
                    EVENT_BIT(EVENT_BC) | EVENT_BIT(EVENT_BI) | EVENT_BIT(EVENT_GE),
    MAX_STATIC_EVENTS = __builtin_popcount(EVENTS_STATIC),
};

static inline int insn_cost(struct arena_insn insn, enum event event)
{
    switch (event) {
    case EVENT_IR:
        return !insn.phantom;
    case EVENT_DR:
        return insn.reads;
    case EVENT_DW:
        return insn.writes;
    case EVENT_BC:
        return insn.conditional;
    case EVENT_BI:
        return insn.indirect;
    case EVENT_GE:
        return insn.atomic;
    default:
        return 0;
    }
}

/* What a meter counts, where that is no enum event. */
enum {
    METER_RUNS = 64,  /* executions of the instruction, besides those that the flow shows */
    METER_LEFT_IN,    /* departures from the block's first vertex */
    METER_LEFT_OUT,   /* and from its second */
    METER_JUMP,       /* indirect jumps from the instruction to the place in the next record */
    METER_JUMP_TARGET /* counts nothing; its `block` has only a place */
};

/* A count at one instruction that the flow cannot give. Each thread has a word for each. */
struct arena_meter {
    uint32_t block;
    uint8_t insn, what;
};

/* Fills flows[] with how often each edge of a unit was taken. `excess` has a word for each vertex:
 * zero, less the departures from it. False if an edge does not lie within the unit. */
bool flow_solve(struct arena_unit unit, const struct arena_edge *edges, const int64_t *chords,
                int64_t *excess, int64_t *flows);

#endif
