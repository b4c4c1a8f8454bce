/* From the counts of a unit's chords to those of all its edges. Compiled into both the runtime,
 * which recompiles by them, and the agent. */
#include "agent/abi/records.h"

bool flow_solve(struct arena_unit unit, const struct arena_edge *edges, const int64_t *chords,
                int64_t *excess, int64_t *flows)
{
    uint64_t *balance = (uint64_t *)excess; /* damaged counts may wrap around */
    for (unsigned i = 0; i < unit.edge_count; i++) {
        struct arena_edge edge = edges[i];
        if (edge.from >= vertex_in(unit.block_count) || edge.to >= vertex_in(unit.block_count))
            return false;
        uint64_t flow = i < unit.chord_count ? (uint64_t)chords[i]
                        : edge.from_is_leaf  ? balance[edge.from]
                                             : -balance[edge.to];
        balance[edge.from] -= flow;
        balance[edge.to] += flow;
        flows[i] = (int64_t)flow;
    }
    return true;
}
