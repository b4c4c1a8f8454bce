/* The last instruction of a block: a jump, call, return or anything else that ends it. */
#include "agent/runtime/draft.h"
#include "agent/runtime/lookup.h"
#include "agent/runtime/simulate.h"

void draft_leave(const struct exit *exit)
{
    x86_jump(&code.hot, CC_ALWAYS, emit_exit(exit, NULL));
}

/* Puts the target of an indirect branch in rcx, which is spilled; and simulates the block. */
static void load_target(const struct insn *insn, const struct exit *exit)
{
    struct x86 *a = &code.hot;
    struct mem operand = insn->operand;
    emit_spill(a, RCX);
    if (insn->rip_relative) {
        x86_move_value(a, RCX, insn->target);
        operand.base = RCX;
        operand.displacement = 0;
    }
    translate_mark(1 << RCX);
    if (insn->in_memory)
        x86_load(a, RCX, operand);
    else if (operand.base != RCX)
        x86_move(a, RCX, operand.base);
    draft_swap(false);
    if (simulate_is_on() && exit->block->variant != VARIANT_STANDBY) {
        x86_store(a, gs(AREA(target)), RCX);
        emit_unspill(a, RCX);
        simulate_emit(exit, 0, ARITHMETIC_FLAGS);
        x86_load(a, RCX, gs(AREA(target)));
    }
    draft.always_spilled = 1 << RCX;
}

static void count_insns(const struct exit *exit)
{
    if (exit->block->variant == VARIANT_COUNT)
        x86_lea(&code.hot, R11,
                at(R11, (int32_t)block_cost(exit->block, 0, exit->completed, EVENT_IR)));
}

static void leave_for_target(struct exit *exit, enum exit_kind kind)
{
    exit->kind = kind;
    x86_store(&code.hot, gs(AREA(target)), RCX);
    emit_unspill(&code.hot, RCX);
    draft_leave(exit);
}

/* Adds one to a counter by way of a spilled register. */
static void count_edge(const struct exit *exit, uint32_t edge, enum reg scratch)
{
    count_insns(exit);
    if (exit->block->variant != VARIANT_COUNT)
        return;
    x86_load(&code.hot, scratch, gs(edge_counter(edge)));
    x86_lea(&code.hot, scratch, at(scratch, 1));
    x86_store(&code.hot, gs(edge_counter(edge)), scratch);
}

static void emit_indirect_jump(struct exit *exit)
{
    struct x86 *a = &code.hot;
    const struct block *block = exit->block;
    const struct arena_extent *own =
        region_extent(block->region, draft.charged[exit->completed - 1]);
    bool from_stub = extent_is_skipped(own) || (own && own->kind == CODE_RESOLVER);
    uint32_t edge = exit_edge(exit, 0);
    if (process.config.collect_jumps && block->variant == VARIANT_COUNT && !from_stub &&
        !draft.loads_sp) {
        count_insns(exit);
        x86_store32_value(a, gs(AREA(site)), edge);
        leave_for_target(exit, EXIT_LISTED_JUMP);
        return;
    }
    emit_spill(a, RAX);
    count_edge(exit, edge, RAX);
    x86_store32_value(a, gs(AREA(site)), edge);
    if (from_stub || draft.loads_sp) {
        emit_unspill(a, RAX);
        leave_for_target(exit, from_stub ? EXIT_SIBLING : EXIT_SWITCH);
    } else {
        lookup_emit_site(LOOKUP_JUMP, block->variant, false);
    }
}

static void emit_return(const struct insn *insn, struct exit *exit)
{
    struct x86 *a = &code.hot;
    const struct block *block = exit->block;
    uint32_t edge = exit_edge(exit, 0);
    simulate_emit(exit, 0, ARITHMETIC_FLAGS);
    emit_spill(a, RCX);
    emit_spill(a, RDX);
    translate_mark(0);
    x86_pop(a, RCX);
    if (insn->popped || block->step) {
        count_edge(exit, edge, RDX);
        emit_unspill(a, RDX);
        exit->detail = insn->popped;
        leave_for_target(exit, EXIT_SLOW_RETURN);
        return;
    }
    count_insns(exit);
    emit_popped_return(block->variant == VARIANT_COUNT ? edge : 0);
}

static void emit_runtime_call(struct exit *exit, enum exit_kind kind)
{
    emit_count(exit, exit_edge(exit, 0), ARITHMETIC_FLAGS);
    exit->kind = kind;
    if (kind == EXIT_SYSCALL && process.layout.column_of[EVENT_SYS_COUNT] >= 0) {
        uint32_t insn = exit->block->first_insn + exit->completed - 1;
        exit->detail = record_meter(insn, EVENT_SYS_COUNT);
        record_meter(insn, EVENT_SYS_TIME);
        record_meter(insn, EVENT_SYS_CPU_TIME);
    }
    draft_leave(exit);
}

/* Emits the last instruction, or what follows it. Returns true with the edge still to be made. */
static bool emit_transfer(const struct insn *insn, struct exit *exit, int budget)
{
    struct x86 *a = &code.hot;
    unsigned index = draft.count - 1;
    bool indirect = insn->kind == INSN_CALL_INDIRECT || insn->kind == INSN_JUMP_INDIRECT;
    if (indirect && draft.return_pc)
        draft_stand_at(draft.call_index, draft.insns[draft.call_index].app_pc);
    if (indirect)
        load_target(insn, exit);
    if (insn->kind > INSN_ABORT)
        draft_swap(false);

    if (draft.return_pc && indirect) {
        emit_indirect_call(exit, draft.return_pc, budget);
    } else if (insn->kind == INSN_CALL) {
        exit->target = insn->target;
        simulate_emit(exit, 0, decode_live_flags(exit->block->region, insn->target));
        emit_direct_call(exit, draft.return_pc, budget);
    } else if (indirect) {
        emit_indirect_jump(exit);
    } else if (insn->kind == INSN_RETURN) {
        emit_return(insn, exit);
    } else if (insn->kind == INSN_SYSCALL) {
        emit_runtime_call(exit, EXIT_SYSCALL);
    } else if (insn->kind == INSN_CLIENT_REQUEST) {
        x86_bytes(a, insn->bytes, CLIENT_PREAMBLE_BYTES); /* for what it does to the flags */
        emit_runtime_call(exit, EXIT_CLIENT_REQUEST);
    } else if (insn->kind == INSN_TRAP) {
        copy_verbatim(insn);
        draft_stand_at(index + 1, draft.end_pc);
        translate_mark(0);
        x86_nop(a, 1);
    } else {
        return true;
    }
    return false;
}

/* A block that ends in a jump or a branch, or just stops. A backward branch is taken to be a
 * loop's, and turned round so that going on is the cheap way. */
static void choose_last_edge(const struct insn *insn, struct exit *exit)
{
    unsigned index = draft.count - 1;
    enum route taken = insn->phantom               ? ROUTE_REPEAT
                       : insn->kind == INSN_BRANCH ? ROUTE_BRANCH
                                                   : ROUTE_JUMP;
    if (insn->kind == INSN_BRANCH && insn->target <= insn->app_pc) {
        emit_linkable(exit, insn->condition ^ 1);
    } else if (insn->kind == INSN_ABORT) {
        x86_move_value(&code.hot, RAX, 0);
    } else if (insn->kind != INSN_JUMP) {
        copy_insn(index);
        exit->swapped = draft.now.swapped;
        return;
    }
    exit->route = taken;
    exit->target = insn->target;
}

void draft_emit_ending(int budget)
{
    const struct insn *last = &draft.insns[draft.count - 1];
    struct exit exit = draft_exit(draft.count - 1, EXIT_EDGE, ROUTE_FALL, draft.end_pc);
    if (!emit_transfer(last, &exit, budget))
        return;
    choose_last_edge(last, &exit);
    /* Where a forward branch or a jump may never be reached, its target need not be ready. */
    if (exit.route == ROUTE_FALL && (last->kind == INSN_BRANCH || last->kind == INSN_LOOP) &&
        budget < CHAIN_BUDGET - 1)
        emit_linkable(&exit, CC_ALWAYS);
    else
        emit_edge(&exit, budget);
}
