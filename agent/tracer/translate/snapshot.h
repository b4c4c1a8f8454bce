/* snapshot.h - a consistent copy of one thread's counters. A running thread waits at a safe point
 * while it is made; one that is in a system call does not notice. */
#ifndef AGENT_TRANSLATE_SNAPSHOT_H
#define AGENT_TRANSLATE_SNAPSHOT_H

#include "agent/tracer/translate/translator.h"

/* The arena's records, with counts that are known to lie within it. Their contents are not. */
struct records {
    const arena_place *places;
    const struct arena_traits *traits;
    const struct arena_edge *edges;
    const struct arena_meter *meters;
    const struct arena_function *functions;
    const struct arena_arc *arcs;
    uint32_t insn_count, edge_count, meter_count, function_count, arc_count;
};

struct snapshot {
    /* Of its fields only the ledger is filled in. Pages that were never used stay empty. */
    struct thread_area *area;
    struct records records;
    uint32_t path_count;
    uint32_t top, counted, bottom; /* offsets of frames */
    uint32_t tid, sequence;
    struct registers registers;
    bool gone;
    bool torn; /* the thread came to no safe point: it has died, or been stopped */
};

void snapshot_init(struct snapshot *s, const struct stay *stay);
void snapshot_free(struct snapshot *s);
void snapshot_take(struct snapshot *s, struct stay *stay, uint32_t area_number);
/* Charges the open frames with their cost so far. */
void snapshot_close_frames(struct snapshot *s, const struct arena_layout *l);

void records_read(struct records *records, const struct stay *stay);
/* A copy of an edge, with no instructions if it does not lie within the records. */
struct arena_edge records_edge(const struct records *records, uint32_t number);
/* A copy of an arc, to function 0 if it does not lie within the records. */
struct arena_arc records_arc(const struct records *records, uint32_t number);

/* The arc of the frame at an offset; to function 0 for a barrier, or a frame that makes no sense.
 */
struct arena_arc snapshot_frame_arc(const struct snapshot *s, const struct arena_layout *l,
                                    uint32_t offset);

#endif
