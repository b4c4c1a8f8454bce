/* snapshot.h - a consistent copy of one thread's counts. A running thread waits at a safe point
 * while it is made; one that is in a system call does not notice. Needs counts_lock, which keeps
 * the thread from throwing away the records and the tree that the counts refer to. */
#ifndef AGENT_TRACER_TRANSLATE_SNAPSHOT_H
#define AGENT_TRACER_TRANSLATE_SNAPSHOT_H

#include "agent/tracer/translate/measure.h"

/* The arena's records, with counts that are known to lie within it. Their contents are not. */
struct records {
    const struct arena_unit *units;
    const struct arena_block *blocks;
    const struct arena_edge *edges;
    const struct arena_insn *insns;
    const struct arena_meter *meters;
    uint32_t unit_count, block_count, edge_count, insn_count, counter_count, meter_count;
};

/* A call that has not returned, with its cost so far. */
struct open_call {
    uint32_t node;
    int64_t cost[EVENT_COUNT];
};

struct snapshot {
    struct records records;
    count_list counters, meters;
    count_list sums; /* for each node, its calls and then its cost, with those that are open */
    uint32_t node_count, context_count;
    struct window origins, contexts;
    VECTOR(struct open_call) running; /* innermost first */
    uint32_t tid, sequence, generation, tree_generation;
    struct registers registers;
    bool takes_measured; /* set by the caller: the thread's measured calls begin again */
    struct measure_copy measured;
    bool gone;
    bool asking; /* so the registers are its present ones */
    bool torn;   /* the thread came to no safe point: it has died, or been stopped */
};

/* All zeroes is a snapshot of nothing. False, with errno, if the agent has no room for it. */
bool snapshot_take(struct snapshot *s, struct stay *stay, uint32_t area_number);
/* The same without the origins and contexts. */
bool snapshot_count(struct snapshot *s, struct stay *stay, uint32_t area_number);
void snapshot_free(struct snapshot *s);

static inline int64_t *snapshot_sums(const struct snapshot *s, const struct arena_layout *l,
                                     uint32_t node)
{
    return s->sums.items + (size_t)node * (1 + l->columns);
}

/* These return copies, whose references have been checked. */
struct origin snapshot_origin(const struct snapshot *s, uint32_t node);
struct context snapshot_context(const struct snapshot *s, uint32_t number);

void records_read(struct records *records, const struct stay *stay);
/* Reads one of an area's arrays of counts. */
void counts_read(count_list *counts, const struct stay *stay, uint32_t area_number, uint32_t offset,
                 size_t count);
/* Lengthens a list with zeroes, if it is shorter. */
void counts_extend(count_list *counts, size_t count);

#endif
