/* What the emitter must know of a whole unit before it begins. */
#include "agent/runtime/x86/draft.h"

enum { MAX_CHECKED_BYTES = 256, SWAP_ROUNDS = 3 };

static const struct graph_block *block_at(unsigned vertex)
{
    return &graph.blocks[vertex_block(vertex)];
}

/* One check serves for a block and those that are likely to follow it, up to an instruction that
 * may have changed them. */
static void share_checks(void)
{
    static uint16_t last[UNIT_MAX_BLOCKS], bytes[UNIT_MAX_BLOCKS];
    for (unsigned number = 0; number < graph.block_count; number++) {
        const struct graph_block *block = &graph.blocks[number];
        unsigned from = block->in_count == 1 ? graph.edges[block->heaviest_in].from : OUTSIDE;
        unsigned head = number, size = block->end_pc - block->app_pc;
        if (from != OUTSIDE && block_at(from) < block &&
            (block->is_step || !block_last(block_at(from))->shape->fences))
            head = draft_of(block_at(from))->checked_by;
        if (head != number && !block->is_step &&
            (2 * block->weight < graph.blocks[head].weight ||
             bytes[head] + size > MAX_CHECKED_BYTES))
            head = number;
        draft.blocks[number].checked_by = head;
        draft.blocks[number].next_checked = NO_BLOCK;
        bytes[number] = 0;
        bytes[head] += size;
        if (head != number)
            draft.blocks[last[head]].next_checked = number;
        last[head] = number;
    }
}

/* What is outside the unit, or has yet to be checked, may be any code. */
unsigned draft_live_along(const struct graph_edge *edge)
{
    if (edge->to == OUTSIDE)
        return edge->is_tail_call && edge->kind == EDGE_ONWARD ? draft.boundary_flags
                                                               : ARITHMETIC_FLAGS;
    const struct graph_block *next = block_at(edge->to);
    bool has_check = graph.checked && draft_of(next)->checked_by == vertex_block(edge->to);
    return has_check ? ARITHMETIC_FLAGS : block_insns(next)->live;
}

/* The target of an indirect call is not known until the flags have been used to find it. So they
 * are kept if it looks as if they were set for the target's sake. */
static bool sets_flags_for_callee(const struct graph_block *block)
{
    for (const struct insn *insn = block_last(block); insn-- > block_insns(block);)
        if (insn->shape->flags_read || insn->shape->flags_written)
            return insn->shape->only_compares;
    return false;
}

static unsigned live_after(const struct graph_block *block)
{
    enum insn_kind kind = block_last(block)->kind;
    if (kind == INSN_CALL || kind == INSN_RETURN || draft_of(block)->through_stub ||
        (kind == INSN_CALL_INDIRECT && !sets_flags_for_callee(block)))
        return draft.boundary_flags;
    if (block_transfers(block) || process.header->debugging)
        return ARITHMETIC_FLAGS;
    return (block->onward == NO_EDGE ? 0 : draft_live_along(&graph.edges[block->onward])) |
           (block->jump == NO_EDGE ? 0 : draft_live_along(&graph.edges[block->jump]));
}

/* Returns whether that has changed at its top. */
static bool update_live_flags(const struct graph_block *block, bool first_time)
{
    struct insn *insns = block_insns(block);
    unsigned live = live_after(block), before = insns->live;
    if (!first_time && live == draft_of(block)->live_out)
        return false;
    draft_of(block)->live_out = live;
    for (unsigned i = block->insn_count; i-- > 0;) {
        live = (live & ~insns[i].flags_written) | insns[i].shape->flags_read;
        if (process.header->debugging)
            live = ARITHMETIC_FLAGS;
        else if (insns[i].kind == INSN_BRANCH && insns[i].phantom)
            live |= ARITHMETIC_FLAGS;
        insns[i].live = live;
    }
    return live != before;
}

static void find_live_flags(void)
{
    for (unsigned number = 0; number < graph.block_count; number++)
        block_insns(&graph.blocks[number])->live = 0;
    for (bool changed = true, first_time = true; changed; first_time = false) {
        changed = false;
        for (unsigned number = graph.block_count; number-- > 0;)
            changed |= update_live_flags(&graph.blocks[number], first_time) && graph.hot;
    }
}

/* A block expects what its likeliest predecessor leaves, so a loop swaps nothing. */
static void plan_swaps(void)
{
    for (unsigned round = 0; round < SWAP_ROUNDS; round++) {
        for (unsigned number = 0; number < graph.block_count; number++) {
            const struct graph_block *block = &graph.blocks[number];
            unsigned from = block->in_count ? graph.edges[block->heaviest_in].from : OUTSIDE;
            if (from != OUTSIDE)
                draft_of(block)->swapped =
                    draft_of(block_at(from))->swapped | draft_of(block_at(from))->uses;
        }
    }
}

void draft_analyse(void)
{
    bool keeps_flags = !graph.hot || functions.flags_cross_calls ||
                       graph.function->restores_flags || process.header->debugging;
    draft.boundary_flags = keeps_flags ? ARITHMETIC_FLAGS : 0;
    if (graph.checked)
        share_checks();
    find_live_flags();
    if (graph.hot && !graph.checked && !process_models())
        plan_swaps();
}
