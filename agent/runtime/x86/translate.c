/* Emitting a unit's blocks and edges. */
#include "agent/runtime/x86/translate.h"

#include "agent/runtime/count/scripts.h"
#include "agent/runtime/x86/copy.h"
#include "agent/runtime/x86/probes.h"
#include "agent/runtime/x86/transfers.h"

enum {
    LEAST_HEAT = 128,
    HEAT_PER_INSN =
        12, /* passes through a first translation that cost as much as recompiling one */
    ALIGNMENT = 16,
};

static struct {
    struct unit *unit;
    struct stream *main, *side, *unused;
    /* Jumps to blocks that are yet to be emitted. */
    struct forward {
        uint64_t jump;
        uint16_t block;
    } forwards[UNIT_MAX_EDGES];
    unsigned forward_count;
} making;

void translate_open(void)
{
    units_open();
    shapes_open();
    probes_open();
    scripts_open();
}

static void emit_counter(uint32_t counter, unsigned live_flags)
{
    struct mem word = gs(process.layout.counters + counter * sizeof(int64_t));
    if (!(live_flags & ~FLAG_CARRY)) {
        x86_inc(emitter.out, QWORD, word);
        return;
    }
    enum reg scratch = emit_borrow_scratch();
    x86_load(emitter.out, scratch, word);
    x86_lea(emitter.out, scratch, at(scratch, 1));
    x86_store(emitter.out, word, scratch);
}

static void emit_add_to_frame(unsigned column, int32_t amount, unsigned live_flags)
{
    emit_borrow(1 << TOP);
    if (!live_flags) {
        x86_alu_memory(emitter.out, ALU_ADD, QWORD, frame_cost(TOP, column), amount);
        return;
    }
    enum reg scratch = emit_borrow_scratch();
    x86_load(emitter.out, scratch, frame_cost(TOP, column));
    x86_lea(emitter.out, scratch, at(scratch, amount));
    x86_store(emitter.out, frame_cost(TOP, column), scratch);
}

static void emit_chord(const struct graph_edge *edge, unsigned live_flags)
{
    const int32_t *amount = edge->cost.of;
    if (!edge->is_chord)
        return;
    emit_counter(edge->counter, live_flags);
    if (graph.function->variant != VARIANT_COUNT)
        return;
    if (process_is_wide()) {
        for (uint32_t events = process.config.events & EVENTS_STATIC; events;
             events &= events - 1, amount++)
            if (*amount)
                emit_add_to_frame(process.layout.column_of[__builtin_ctz(events)], *amount,
                                  live_flags);
    } else if (*amount && is_swapped(CLOCK) && !live_flags) {
        x86_alu_memory(emitter.out, ALU_ADD, QWORD, gs(AREA(clock)), *amount);
    } else if (*amount) {
        emit_borrow(1 << CLOCK);
        x86_lea(emitter.out, CLOCK, at(CLOCK, *amount));
    }
}

static void emit_poll(unsigned live_flags)
{
    struct stream *a = emitter.out;
    if (!live_flags) {
        uint64_t stub = emit_point_exit(EXIT_POLL, emit_point(REG_NONE));
        x86_alu_memory(a, ALU_CMP, BYTE, gs(AREA(attention)), 0);
        x86_jump(a, CC_NE, stub);
        return;
    }
    emit_park(RCX);
    uint64_t stub = emit_point_exit(EXIT_POLL, emit_point(RCX));
    x86_load_narrow(a, BYTE, RCX, gs(AREA(attention)));
    uint64_t quiet = x86_skip(a, SHORT_JRCXZ);
    x86_jump(a, CC_ALWAYS, stub);
    x86_land(a, quiet);
    emit_unpark(RCX);
}

static void emit_bookkeeping(const struct graph_block *block, unsigned live_flags)
{
    if (block->polls)
        emit_poll(live_flags);
    emit_chord(&graph.edges[block->own], live_flags);
    emitter.now.counted = true;
}

/* The first instruction before which the flags are dead, or else the first of all. */
static unsigned place_for_bookkeeping(const struct graph_block *block)
{
    for (unsigned i = 0; i <= draft_of(block)->transfer; i++)
        if (!block_insns(block)[i].live)
            return i;
    return 0;
}

static void emit_jump_to(const struct graph_block *block, enum condition cc)
{
    if (draft_of(block)->cache_pc)
        x86_jump(emitter.out, cc, draft_of(block)->cache_pc);
    else
        making.forwards[making.forward_count++] =
            (struct forward){ x86_jump_ahead(emitter.out, cc), block - graph.blocks };
}

static const struct graph_block *target_of(const struct graph_edge *edge)
{
    return edge->to == OUTSIDE ? NULL : &graph.blocks[vertex_block(edge->to)];
}

/* A block with one way in takes the registers as they come. */
static unsigned swapped_for(const struct graph_block *target)
{
    if (target->in_count == 1 && !draft_of(target)->cache_pc)
        draft_of(target)->swapped = emitter.swapped;
    return draft_of(target)->swapped;
}

static bool edge_is_empty(const struct graph_edge *edge)
{
    return target_of(edge) && !edge->is_chord && !probes_are_on() &&
           swapped_for(target_of(edge)) == emitter.swapped;
}

/* All of an edge, to where it falls into `next` or jumps. */
static void emit_edge(const struct graph_block *block, const struct graph_edge *edge,
                      const struct graph_block *next)
{
    const struct graph_block *target = target_of(edge);
    unsigned live_flags = draft_live_along(edge);
    if (block && probes_are_on())
        probes_emit_rest(edge == &graph.edges[block->jump], live_flags);
    emit_chord(edge, live_flags);
    if (!target) {
        emit_leave(block, edge);
        return;
    }
    emit_swap(swapped_for(target));
    if (target != next)
        emit_jump_to(target, CC_ALWAYS);
}

/* Out of line. Returns where it is. */
static uint64_t emit_side_edge(const struct graph_block *block, const struct graph_edge *edge)
{
    struct emitter before = emitter;
    emitter.out = edge->weight ? making.side : making.unused;
    uint64_t start = emitter.out->cache_pc;
    emit_edge(block, edge, NULL);
    emitter = before;
    return start;
}

static void emit_branch(const struct graph_block *block, const struct graph_block *next)
{
    struct stream *a = emitter.out;
    const struct graph_edge *away = &graph.edges[block->jump], *on = &graph.edges[block->onward];
    enum condition cc = block_last(block)->shape->condition;
    bool falls = next && target_of(on) == next, could_fall = next && target_of(away) == next;
    /* Where both ways jump, the likelier one should do so at once. */
    bool likelier_onward = on->weight > away->weight;
    if (!falls && (could_fall || (likelier_onward ? edge_is_empty(on) : !edge_is_empty(away)))) {
        away = on, on = &graph.edges[block->jump];
        cc ^= 1;
    }
    if (edge_is_empty(away)) {
        emit_jump_to(target_of(away), cc);
    } else if (away->weight > on->weight) {
        struct emitter before = emitter;
        uint64_t past = x86_jump_ahead(a, cc ^ 1);
        emit_edge(block, away, NULL);
        x86_resolve(a, past, a->cache_pc);
        emitter = before;
    } else {
        x86_jump(a, cc, emit_side_edge(block, away));
    }
    emit_edge(block, on, next);
}

/* These branches exist only in a short form. */
static void emit_short_branch(const struct graph_block *block, const struct graph_block *next)
{
    struct stream *a = emitter.out;
    const struct insn *last = block_last(block);
    if (last->shape->address32)
        x86_byte(a, 0x67);
    uint64_t taken =
        x86_skip(a, last->kind == INSN_LOOP ? 0xe0 | last->shape->condition : SHORT_JRCXZ);
    uint64_t not_taken = x86_skip(a, SHORT_JMP);
    x86_land(a, taken);
    x86_jump(a, CC_ALWAYS, emit_side_edge(block, &graph.edges[block->jump]));
    x86_land(a, not_taken);
    emit_edge(block, &graph.edges[block->onward], next);
}

static void emit_ending(const struct graph_block *block, const struct graph_block *next)
{
    enum insn_kind kind = block_last(block)->kind;
    emitter.now.completed = block->insn_count;
    if (kind == INSN_ABORT)
        x86_move_value(emitter.out, RAX, 0);
    if (block_transfers(block))
        emit_transfer(block);
    else if (kind == INSN_BRANCH)
        emit_branch(block, next);
    else if (kind == INSN_LOOP || kind == INSN_STRING_TEST)
        emit_short_branch(block, next);
    else
        emit_edge(block, &graph.edges[kind >= INSN_JUMP ? block->jump : block->onward], next);
}

static void emit_body(const struct graph_block *block)
{
    const struct insn *insns = block_insns(block);
    unsigned bookkeeping = place_for_bookkeeping(block);
    if (graph.checked && &graph.blocks[draft_of(block)->checked_by] == block) {
        copy_check(block);
        if (insns->live)
            emit_unpark_flags(emitter.out, R8);
    }
    for (unsigned i = 0; i < block->insn_count; i++) {
        emitter.now.completed = i;
        if (i == bookkeeping)
            emit_bookkeeping(block, insns[i].live);
        if (probes_are_on())
            probes_emit_due(block, i);
        emit_swap_for(insns[i].shape);
        if (probes_are_on())
            probes_emit_saves(i);
        if (insns[i].kind < INSN_STRING_TEST)
            copy_insn(&insns[i]);
        emit_note_run(insns[i].shape);
    }
}

/* Whether its entries come just before it, so that nothing can fall into it. */
static bool has_entries_in_line(const struct graph_block *block, const struct graph_block *before)
{
    if (block->entry == NO_EDGE)
        return false;
    int64_t falling = -1;
    for (unsigned i = 0; before && i < 2; i++) {
        unsigned edge = i ? before->jump : before->onward;
        if (edge != NO_EDGE && target_of(&graph.edges[edge]) == block)
            falling = graph.edges[edge].weight;
    }
    return graph.edges[block->entry].weight > falling;
}

static void emit_way_in(const struct graph_block *block, bool in_line)
{
    struct emitter before = emitter;
    emitter.out = in_line ? making.main : making.side;
    if (graph.hot && in_line && block->label->uses & LABEL_CALLED)
        emitter.out->cache_pc = (emitter.out->cache_pc + ALIGNMENT - 1) & -(uint64_t)ALIGNMENT;
    emit_entries(block);
    emit_edge(NULL, &graph.edges[block->entry], in_line ? block : NULL);
    block->label->unit = making.unit;
    if (!in_line)
        emitter = before;
}

static void emit_blocks(void)
{
    const struct graph_block *before = NULL;
    for (unsigned i = 0; i < graph.block_count; i++) {
        const struct graph_block *block = &graph.blocks[graph.order[i]];
        const struct graph_block *next =
            i + 1 < graph.block_count ? &graph.blocks[graph.order[i + 1]] : NULL;
        bool falls_in = before && block->in_count == 1 && block->entry == NO_EDGE &&
                        graph.edges[block->heaviest_in].from == vertex_out(before - graph.blocks) &&
                        !block_transfers(before) && emitter.swapped == draft_of(block)->swapped;
        if (block->entry != NO_EDGE)
            emit_way_in(block, has_entries_in_line(block, before));
        draft_of(block)->cache_pc = making.main->cache_pc;
        emitter.swapped = draft_of(block)->swapped;
        emitter.unchanged = falls_in && !graph.hot ? emitter.unchanged : 0;
        emitter.now =
            (struct point){ .block = unit_record(making.unit)->first_block + graph.order[i] };
        if (probes_are_on())
            probes_plan(block);
        emit_body(block);
        emit_ending(block, next && !has_entries_in_line(next, block) ? next : NULL);
        before = block;
    }
    for (const struct forward *f = making.forwards; f < making.forwards + making.forward_count; f++)
        x86_resolve(making.main, f->jump, draft.blocks[f->block].cache_pc);
}

static uint64_t hash_blocks(void)
{
    static uint8_t bytes[(MAX_BLOCK_INSNS + SLACK_INSNS) * sizeof draft.insns->bytes];
    uint64_t hash = 0;
    for (const struct graph_block *block = graph.blocks; block < graph.blocks + graph.block_count;
         block++)
        hash = hash_code(hash, bytes, draft_bytes(block, bytes));
    return hash;
}

static struct unit *emit_unit(void)
{
    if (!transfers_find_sites()) {
        process_leave(LEAVE_MEMORY_CAP, graph.function->app_pc);
        return NULL;
    }
    draft_analyse();
    graph_arrange();
    graph_choose_chords();
    making.unit = unit_begin();
    making.main = &code.streams[graph.hot ? STREAM_HOT : STREAM_QUICK];
    making.unused = &code.streams[STREAM_QUICK_SIDE];
    making.side = graph.hot ? &code.streams[STREAM_HOT_SIDE] : making.unused;
    making.forward_count = 0;
    emitter = (struct emitter){ .out = making.main,
                                .cold = &code.streams[STREAM_COLD],
                                .hot = graph.hot };
    transfers_begin();
    emit_blocks();
    unsigned exit_count;
    const uint32_t *exits = transfers_exits(&exit_count);
    unit_end(making.unit, exits, exit_count, hash_blocks());
    return making.unit;
}

static bool translate(struct label *label, bool (*draft_from)(struct label *),
                      struct insn *obstacle)
{
    obstacle->kind = INSN_PLAIN;
    if (units_are_exhausted())
        return false;
    bool drafted = draft_from(label);
    if (!drafted)
        decode(label->app_pc, obstacle);
    return drafted && emit_unit();
}

bool translate_label(struct label *label, struct insn *obstacle)
{
    bool made = translate(label, draft_path, obstacle);
    label->function->insn_count += made ? graph.insn_count : 0;
    return made;
}

bool translate_step(struct label *label, struct label *copy, struct insn *obstacle)
{
    *copy = *label;
    copy->entry = code_offset(code.streams[STREAM_QUICK].cache_pc);
    bool made = translate(copy, draft_step, obstacle);
    if (made)
        copy->unit->apart = true;
    return made;
}

bool translate_is_due(const struct function *function)
{
    return function->heat >= LEAST_HEAT + HEAT_PER_INSN * function->insn_count;
}

void translate_function(const struct thread_area *area, struct function *function)
{
    function->heat = 0;
    if (units_are_exhausted() || units_want_flush())
        return;
    bool drafted = draft_function(area, function);
    struct unit *made = drafted ? emit_unit() : NULL;
    if (!made)
        return;
    for (struct unit *unit = made->older; unit; unit = unit->older)
        if (unit->hot)
            unit_retire(unit);
    function->version++;
}

bool translate_judge(const struct thread_area *area, struct label *label)
{
    label->uses |= LABEL_JUDGED;
    if (functions.flags_cross_calls)
        return false;
    functions.flags_cross_calls = decode_reads_flags(label->function, label->app_pc);
    return functions.flags_cross_calls && functions_discard(area, (struct span){ 0, UINT64_MAX });
}
