/* Making a graph from what earlier units have counted, and ordering its blocks. */
#include "agent/runtime/cache/graph.h"

#include "agent/runtime/cache/units.h"
#include "agent/runtime/sys/string.h"

enum { MAX_PIECES = 4 * UNIT_MAX_BLOCKS, PIECE_BITS = 16, COLD_SHARE = 32 };

struct graph graph;

void graph_begin(struct function *function, bool hot)
{
    graph.function = function;
    graph.hot = hot;
    graph.checked = false;
    graph.block_count = graph.edge_count = graph.chord_count = graph.insn_count = 0;
    graph.static_count = __builtin_popcount(process.config.events & EVENTS_STATIC);
}

static void sift(uint64_t *words, unsigned at, unsigned count)
{
    uint64_t word = words[at];
    for (unsigned child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && words[child + 1] > words[child];
        if (words[child] <= word)
            break;
        words[at] = words[child];
    }
    words[at] = word;
}

void sort_words(uint64_t *words, unsigned count)
{
    for (unsigned at = count / 2; at-- > 0;)
        sift(words, at, count);
    while (count-- > 1) {
        uint64_t largest = words[0];
        words[0] = words[count];
        words[count] = largest;
        sift(words, 0, count);
    }
}

/* A block of an earlier unit. Those of different units may overlap. */
static struct piece {
    uint64_t app_pc, end_pc;
    int64_t runs, taken;
} pieces[MAX_PIECES];

/* What was hot once stays in, whichever thread ran it. */
static unsigned add_pieces(const struct thread_area *area, const struct unit *unit, unsigned count)
{
    static int64_t excess[2 * UNIT_MAX_BLOCKS + 1], flows[UNIT_MAX_EDGES];
    const struct arena_unit *record = unit_record(unit);
    const struct arena_edge *edges = unit_edges(unit);
    const int64_t *counters = in_area(area, process.layout.counters);
    if (count + record->block_count > MAX_PIECES)
        return count;
    memset(excess, 0, vertex_in(record->block_count) * sizeof *excess);
    flow_solve(*record, edges, counters + record->first_counter, excess, flows);

    struct piece *first = &pieces[count];
    memset(first, 0, record->block_count * sizeof *first);
    for (unsigned i = 0; i < record->edge_count; i++) {
        if (edges[i].kind == EDGE_BLOCK)
            first[vertex_block(edges[i].from)].runs = flows[i] > 0 ? flows[i] : unit->hot;
        else if (edges[i].kind == EDGE_BRANCH && flows[i] > 0)
            first[vertex_block(edges[i].from)].taken = flows[i];
    }
    for (unsigned i = 0; i < record->block_count; i++) {
        const struct arena_block *block = block_record(record->first_block + i);
        uint64_t app_pc = unit_block_pc(unit, block);
        if (first[i].runs && !insn_record(block->first_insn)->phantom)
            pieces[count++] =
                (struct piece){ app_pc, app_pc + block->size, first[i].runs, first[i].taken };
    }
    return count;
}

/* Half the blocks that a unit may have are left for those that string instructions split into. */
static unsigned keep_hottest(unsigned count)
{
    for (int64_t least = 2; count > UNIT_MAX_BLOCKS / 2; least *= 2) {
        unsigned kept = 0;
        for (unsigned i = 0; i < count; i++)
            if (pieces[i].runs >= least || kept + count - i <= UNIT_MAX_BLOCKS / 2)
                pieces[kept++] = pieces[i];
        count = kept;
    }
    return count;
}

static unsigned sort_pieces(uint64_t *keys, unsigned count)
{
    uint64_t base = graph.function->app_pc - INT32_MAX;
    for (unsigned i = 0; i < count; i++)
        keys[i] = (pieces[i].app_pc - base) << PIECE_BITS | i;
    sort_words(keys, count);
    unsigned starts = 0;
    for (unsigned i = 0; i < count; i++)
        starts += !i || keys[i] >> PIECE_BITS != keys[i - 1] >> PIECE_BITS;
    return starts;
}

void graph_gather(const struct thread_area *area)
{
    static uint64_t keys[MAX_PIECES];
    unsigned count = 0;
    for (const struct unit *unit = graph.function->units; unit; unit = unit->older)
        if (!unit->retired && !unit->apart)
            count = add_pieces(area, unit, count);
    if (sort_pieces(keys, count) > UNIT_MAX_BLOCKS / 2)
        sort_pieces(keys, count = keep_hottest(count));

    for (unsigned i = 0; i < count; i++) {
        uint64_t app_pc = pieces[(uint16_t)keys[i]].app_pc;
        if (!i || app_pc != graph.blocks[graph.block_count - 1].app_pc)
            graph.blocks[graph.block_count++] = (struct graph_block){ .app_pc = app_pc };
    }
    struct graph_block *first = graph.blocks, *end = first + graph.block_count;
    for (unsigned i = 0; i < count; i++) {
        const struct piece *piece = &pieces[(uint16_t)keys[i]];
        first += first->app_pc != piece->app_pc;
        struct graph_block *block = first;
        do
            block->weight += piece->runs;
        while (++block < end && block->app_pc < piece->end_pc);
        block[-1].taken += piece->taken;
    }
}

unsigned graph_find_block(uint64_t app_pc)
{
    unsigned low = 0, high = graph.block_count;
    while (low < high) {
        unsigned middle = (low + high) / 2;
        if (graph.blocks[middle].app_pc < app_pc)
            low = middle + 1;
        else
            high = middle;
    }
    return low < graph.block_count && graph.blocks[low].app_pc == app_pc ? low : NO_BLOCK;
}

unsigned graph_add_edge(unsigned from, unsigned to, enum edge_kind kind, int64_t weight,
                        uint64_t target)
{
    unsigned number = graph.edge_count++;
    graph.edges[number] = (struct graph_edge){
        .from = from, .to = to, .kind = kind, .weight = weight, .target = target
    };
    if (kind == EDGE_BLOCK || to == OUTSIDE)
        return number;
    struct graph_block *block = &graph.blocks[vertex_block(to)];
    if (!block->in_count || weight > graph.edges[block->heaviest_in].weight)
        block->heaviest_in = number;
    block->in_count += block->in_count < 2;
    return number;
}

/* The block that an edge leads to, or NO_BLOCK. A call comes back, and its callee may never poll.
 */
static unsigned block_after(const struct graph_block *block, unsigned edge)
{
    if (edge == NO_EDGE)
        return NO_BLOCK;
    if (graph.edges[edge].to != OUTSIDE)
        return vertex_block(graph.edges[edge].to);
    unsigned next = edge == block->onward ? graph_find_block(block->end_pc) : NO_BLOCK;
    const struct label *label = next == NO_BLOCK ? NULL : graph.blocks[next].label;
    return label && label->uses & LABEL_LANDING ? next : NO_BLOCK;
}

/* Every cycle has an edge back to a block that a search in depth is still in. */
void graph_break_cycles(void)
{
    enum { UNSEEN, FOLLOWING_ONWARD, FOLLOWING_JUMP, DONE };
    static uint8_t stages[UNIT_MAX_BLOCKS];
    static uint16_t path[UNIT_MAX_BLOCKS];
    memset(stages, UNSEEN, graph.block_count);
    for (unsigned first = 0; first < graph.block_count; first++) {
        path[0] = first;
        for (unsigned depth = stages[first] == UNSEEN; depth > 0;) {
            const struct graph_block *block = &graph.blocks[path[depth - 1]];
            uint8_t stage = ++stages[path[depth - 1]];
            unsigned next =
                block_after(block, stage == FOLLOWING_ONWARD ? block->onward : block->jump);
            depth -= stage == DONE;
            if (stage == DONE || next == NO_BLOCK)
                continue;
            if (stages[next] == UNSEEN)
                path[depth++] = next;
            else if (stages[next] != DONE)
                graph.blocks[next].polls = true;
        }
    }
}

/* The block that it is best to fall into from this one, or NO_BLOCK. A block is left for its own
 * likeliest predecessor, unless that has been placed already. */
static unsigned follower_of(const struct graph_block *block, const bool *placed, int64_t least)
{
    const uint16_t ways[] = { block->onward, block->jump };
    const struct graph_edge *best = NULL;
    for (unsigned i = 0; i < 2; i++) {
        const struct graph_edge *edge = ways[i] == NO_EDGE ? NULL : &graph.edges[ways[i]];
        if (!edge || edge->to == OUTSIDE || placed[vertex_block(edge->to)])
            continue;
        const struct graph_block *next = &graph.blocks[vertex_block(edge->to)];
        const struct graph_edge *rival = &graph.edges[next->heaviest_in];
        bool free = rival->weight <= edge->weight ||
                    (rival->from != OUTSIDE &&
                     (placed[vertex_block(rival->from)] || rival->from > edge->to));
        if (free && next->weight >= least && (!best || edge->weight > best->weight))
            best = edge;
    }
    return best ? vertex_block(best->to) : NO_BLOCK;
}

void graph_arrange(void)
{
    static bool placed[UNIT_MAX_BLOCKS];
    int64_t warm = 0;
    for (unsigned i = 0; i < graph.block_count; i++) {
        const struct graph_block *block = &graph.blocks[i];
        placed[i] = false;
        graph.order[i] = i;
        if (block->entry != NO_EDGE && graph.edges[block->entry].weight / COLD_SHARE > warm)
            warm = graph.edges[block->entry].weight / COLD_SHARE;
    }
    for (unsigned pass = 0, count = 0; graph.hot && pass < 2; pass++, warm = 0) {
        for (unsigned first = 0; first < graph.block_count; first++) {
            if (placed[first] || graph.blocks[first].weight < warm)
                continue;
            for (unsigned i = first; i != NO_BLOCK;
                 i = follower_of(&graph.blocks[i], placed, warm)) {
                placed[i] = true;
                graph.order[count++] = i;
            }
        }
    }
}
