/* Where the counters go: on the edges that a maximum spanning tree leaves out (Knuth and Stevenson,
 * 1973).
 *
 * The chords also keep the thread's running counts. Each vertex has a potential: the cost of the
 * way to it from the outside through the tree, which is how far the running counts lag there. A
 * chord adds the difference, so they are exact wherever the unit is entered or left. */
#include "agent/runtime/cache/graph.h"

enum { VERTICES = 2 * UNIT_MAX_BLOCKS + 1, EDGE_BITS = 16, DETOUR_COST = 3 };
#define HEAVIEST (UINT64_MAX >> EDGE_BITS)

static struct vertex {
    uint16_t group;  /* on the way to the one that stands for its part of the tree */
    uint16_t degree; /* in the tree */
    uint16_t edges;  /* the exclusive or of the numbers of those edges */
    struct amounts potential;
} vertices[VERTICES];

static unsigned group_of(unsigned vertex)
{
    while (vertices[vertex].group != vertex)
        vertex = vertices[vertex].group = vertices[vertices[vertex].group].group;
    return vertex;
}

/* An edge that is a block's only way in or out is counted as well in the block. */
static uint64_t cost_of_counting(const struct graph_edge *edge)
{
    uint64_t weight =
        (uint64_t)edge->weight < HEAVIEST / 16 ? (uint64_t)edge->weight : HEAVIEST / 16;
    if (edge->kind == EDGE_BLOCK)
        return 2 * weight + 1;
    const struct graph_block *from = edge->from ? &graph.blocks[vertex_block(edge->from)] : NULL;
    if ((from && (from->onward == NO_EDGE || from->jump == NO_EDGE)) ||
        (edge->to != OUTSIDE && graph.blocks[vertex_block(edge->to)].in_count == 1))
        return HEAVIEST;
    return 2 * weight * (from && edge->to != OUTSIDE ? DETOUR_COST : 1);
}

static void grow_tree(void)
{
    static uint64_t keys[UNIT_MAX_EDGES];
    for (unsigned v = 0; v < vertex_in(graph.block_count); v++)
        vertices[v] = (struct vertex){ .group = v };
    unsigned sorted = 0, count = graph.edge_count;
    for (unsigned i = 0; i < graph.edge_count; i++) {
        uint64_t cost = cost_of_counting(&graph.edges[i]);
        keys[cost == HEAVIEST ? --count : sorted++] = cost << EDGE_BITS | i;
    }
    sort_words(keys, sorted);

    for (unsigned i = graph.edge_count; i-- > 0;) {
        uint16_t number = keys[i];
        struct graph_edge *edge = &graph.edges[number];
        unsigned first = group_of(edge->from), second = group_of(edge->to);
        edge->is_chord = first == second;
        if (edge->is_chord) {
            graph.edge_order[graph.chord_count++] = number;
            continue;
        }
        vertices[first].group = second;
        vertices[edge->from].degree++, vertices[edge->from].edges ^= number;
        vertices[edge->to].degree++, vertices[edge->to].edges ^= number;
    }
}

/* Plucks leaves until only the outside is left. */
static void order_tree(void)
{
    unsigned count = graph.chord_count;
    for (unsigned first = 1; first < vertex_in(graph.block_count); first++) {
        for (unsigned leaf = first; leaf != OUTSIDE && vertices[leaf].degree == 1;) {
            unsigned number = vertices[leaf].edges;
            const struct graph_edge *edge = &graph.edges[number];
            graph.from_is_leaf[number] = edge->from == leaf;
            graph.edge_order[count++] = number;
            vertices[leaf].degree = 0;
            leaf ^= edge->from ^ edge->to;
            vertices[leaf].degree--, vertices[leaf].edges ^= number;
        }
    }
}

static void set_increments(void)
{
    for (unsigned i = graph.edge_count; i-- > 0;) {
        unsigned number = graph.edge_order[i];
        struct graph_edge *edge = &graph.edges[number];
        int32_t *from = vertices[edge->from].potential.of, *to = vertices[edge->to].potential.of;
        for (unsigned event = 0; event < graph.static_count; event++) {
            if (edge->is_chord)
                edge->cost.of[event] += from[event] - to[event];
            else if (graph.from_is_leaf[number])
                from[event] = to[event] - edge->cost.of[event];
            else
                to[event] = from[event] + edge->cost.of[event];
        }
    }
}

void graph_choose_chords(void)
{
    grow_tree();
    order_tree();
    set_increments();
}
