/* layout.h - where everything lies in an arena, and how much of it there may be. Both sides work
 * that out for themselves, from the configuration. Everything scales with the memory cap. */
#ifndef AGENT_ABI_LAYOUT_H
#define AGENT_ABI_LAYOUT_H

#include "agent/abi/area.h"
#include "agent/abi/ledger.h"
#include "agent/abi/records.h"
#include "agent/abi/tree.h"
#include "agent/model/hierarchy.h"

enum {
    DOOR_BYTES = 16,
    FUNCTION_STATE_BYTES = 12,
    INDEX_ENTRY_BYTES = 16,
    SWITCH_TABLE_BYTES = 1 << 16,
    RECIPROCAL_BITS = 38,
    LABEL_BITS = 21,
    MAX_LABELS = 1 << LABEL_BITS,
    MAX_SITES = 1 << 16, /* in one function */
    KEPT_BYTES = 1 << 16,
    SEQUENCE_BYTES = 1 << 16,
    SIMULATOR_BYTES = PAGE_BYTES,
};

struct arena_layout {
    uint32_t columns;
    int8_t column_of[EVENT_COUNT]; /* -1 where the event is not counted */
    uint32_t node_size, frame_size;
    uint64_t node_reciprocal; /* rounded up */
    uint32_t max_units, max_blocks, max_edges, max_insns, max_counters, max_meters, max_extents;
    uint32_t max_labels, max_functions, max_nodes, max_stacks, max_code_lines;
    uint32_t max_frame_bytes, max_slot_bytes, max_index_bytes;

    /* Offsets in the arena. */
    uint64_t units, blocks, edges, insns, meters, extents, line_numbers, kept, sequences, heap,
        code, areas, size;

    /* Offsets in an area. */
    uint32_t counters, meter_counts, doors, functions, switch_table, code_lines; /* of the code */
    uint32_t sentinels, nodes, origins, contexts, slots, index;                  /* of the tree */
    uint32_t stacks, frames;
    uint32_t hierarchy, written_lines, fronts[CACHE_LL], use_masks, set_masks[CACHE_LEVELS];
    uint32_t simulator, recent_lines, displaced_counts;
    uint32_t cache_ways[CACHE_LL], cache_lines[CACHE_LEVELS];
    uint32_t area_size;

    /* With --heap, --locks or --sharing: see ledger.h. The last line is in an area. */
    uint32_t max_ledger_rows, ledger_bucket_count, max_live_blocks, max_shard_buckets,
        known_line_count;
    uint64_t ledger, ledger_rows, ledger_buckets, live_blocks, block_buckets, known_lines;
    uint32_t node_trails, held_lines;

    /* With --each-call: see measure.h. */
    uint64_t call_board, call_pool;
    uint32_t call_pool_bytes, call_log, call_scratch, call_sums;
};

struct hierarchy_options arena_hierarchy(const struct arena_config *config);
void arena_lay_out(const struct arena_config *config, struct arena_layout *layout);

static inline uint32_t node_number(const struct arena_layout *l, uint32_t offset)
{
    return (offset - l->nodes) * l->node_reciprocal >> RECIPROCAL_BITS;
}

static inline uint32_t node_offset(const struct arena_layout *l, uint32_t number)
{
    return l->nodes + number * l->node_size;
}

#endif
