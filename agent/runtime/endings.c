/* The last instruction of a block: a jump, call, return or anything else that ends it. */
#include "agent/runtime/draft.h"
#include "agent/runtime/frames.h"
#include "agent/runtime/lookup.h"
#include "agent/runtime/simulate.h"

void draft_leave(const struct exit *exit)
{
    x86_jump(&code.hot, CC_ALWAYS, emit_exit(exit, NULL));
}

/* The target of an indirect branch or a return is in r9, and with simulation in the area too. */
static void keep_target(void)
{
    if (simulate_is_on())
        x86_store(&code.hot, gs(AREA(target)), R9);
}

static void load_target(const struct insn *insn)
{
    struct x86 *a = &code.hot;
    struct mem operand = insn->operand;
    emit_borrow(1 << R8 | 1 << R9);
    if (insn->rip_relative) {
        x86_move_value(a, R9, insn->target);
        operand.base = R9;
        operand.displacement = 0;
    }
    translate_mark(REG_NONE);
    if (insn->in_memory)
        x86_load(a, R9, operand);
    else if (operand.base != R9)
        x86_move(a, R9, operand.base);
    emit_swap(0);
    keep_target();
}

static void leave_for_target(struct exit *exit, enum exit_kind kind)
{
    exit->kind = kind;
    if (!simulate_is_on())
        x86_store(&code.hot, gs(AREA(target)), R9);
    draft_leave(exit);
}

static void emit_indirect_jump(struct exit *exit)
{
    struct x86 *a = &code.hot;
    const struct block *block = exit->block;
    const struct arena_extent *own =
        region_extent(block->region, draft.charged[exit->at.completed - 1]);
    bool from_stub = extent_is_skipped(own) || (own && own->kind == CODE_RESOLVER);
    bool listed = process.config.collect_jumps && block->variant == VARIANT_COUNT && !from_stub &&
                  !draft.loads_sp;
    uint32_t edge = exit_edge(exit, 0);
    exit->kind = EXIT_JUMP_MISS;
    emit_count(exit, listed ? 0 : edge, ARITHMETIC_FLAGS);
    x86_store_value(a, gs(AREA(site)), (int32_t)edge);
    if (listed || from_stub || draft.loads_sp) {
        leave_for_target(exit, listed ? EXIT_LISTED_JUMP : from_stub ? EXIT_SIBLING : EXIT_SWITCH);
        return;
    }
    emit_park(RCX);
    if (simulate_is_on())
        x86_load(a, RCX, gs(AREA(target)));
    else
        x86_move(a, RCX, R9);
    lookup_emit_site((struct lookup){ LOOKUP_JUMP, block->variant, SITE_NONE, 0 });
}

static void emit_return(const struct insn *insn, struct exit *exit)
{
    uint32_t edge = exit_edge(exit, 0);
    exit->kind = EXIT_RETURN;
    emit_swap(0);
    translate_mark(REG_NONE);
    x86_pop(&code.hot, R9);
    keep_target();
    if (insn->popped >= MAX_POPPED_BYTES || exit->block->step) {
        emit_count(exit, edge, ARITHMETIC_FLAGS);
        exit->detail = insn->popped;
        leave_for_target(exit, EXIT_SLOW_RETURN);
        return;
    }
    if (insn->popped)
        x86_lea(&code.hot, RSP, at(RSP, insn->popped));
    exit->at.sp_moved = (int16_t)(exit->at.sp_moved + insn->popped);
    if (simulate_is_on()) {
        simulate_emit_return(exit, edge);
    } else {
        emit_park_flags();
        emit_count(exit, edge, 0);
        emit_popped_return();
    }
}

static void emit_runtime_call(struct exit *exit, enum exit_kind kind)
{
    exit->kind = kind;
    emit_count(exit, exit_edge(exit, 0), ARITHMETIC_FLAGS);
    if (kind == EXIT_SYSCALL && process.layout.column_of[EVENT_SYS_COUNT] >= 0) {
        uint32_t insn = exit->block->first_insn + exit->at.completed - 1;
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
        load_target(insn);

    if (draft.return_pc) {
        exit->kind = indirect ? EXIT_CALL_MISS : EXIT_CALL;
        exit->target = indirect ? exit->target : insn->target;
        emit_call(exit, draft.return_pc, budget);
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
        translate_mark(REG_NONE);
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
