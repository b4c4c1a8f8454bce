/* The code that all blocks share. It is emitted, not assembled, because the size of a frame and the
 * layout of an area depend on the options. */
#include "agent/runtime/emit.h"
#include "agent/runtime/frames.h"
#include "agent/runtime/simulate.h"

enum { PATH_ACCOUNT = sizeof(struct path), WORDS = offsetof(struct account, words) };

static void emit_leave_as(struct x86 *a, enum exit_kind kind, enum reg target)
{
    x86_store(a, gs(AREA(target)), target);
    if (target == RCX)
        x86_move(a, RCX, R8);
    x86_store32_value(a, gs(AREA(exit)), kind);
    x86_jump(a, CC_ALWAYS, code.exit);
}

static void emit_shared_exits(struct x86 *a)
{
    code.exit = a->cache_pc;
    x86_jump_far(a, (uint64_t)gate_exit);

    code.shared_exits[EXIT_JUMP_MISS] = a->cache_pc;
    emit_leave_as(a, EXIT_JUMP_MISS, RCX);

    code.shared_exits[EXIT_CALL_MISS] = a->cache_pc;
    emit_leave_as(a, EXIT_CALL_MISS, RCX);

    code.entry_with_flags = a->cache_pc;
    x86_flags_from_ax(a);
    emit_unspill(a, RAX);
    code.shared_exits[EXIT_ENTRY] = a->cache_pc;
    emit_leave_as(a, EXIT_ENTRY, R9);

    code.no_match = a->cache_pc;
    emit_unpark_flags(a, ARITHMETIC_FLAGS);
    emit_leave_as(a, EXIT_RETURN, R9);

    /* For a frame that has no translated caller. It has just been popped. */
    code.foreign_landing = a->cache_pc;
    x86_load(a, R9, at(R10, FRAME(return_pc) - (int32_t)process.layout.frame_size));
    emit_unpark_flags(a, ARITHMETIC_FLAGS);
    emit_leave_as(a, EXIT_LANDED, R9);
}

static struct mem in_frame(int32_t offset)
{
    return at(R10, offset);
}

/* Charges the top frame, by way of r9. */
static void emit_charge_count(struct x86 *a)
{
    x86_alu_load(a, ALU_SUB, QWORD, R11, in_frame(FRAME(words)));
    x86_load_narrow(a, DWORD, R9, in_frame(FRAME(function)));
    x86_dec(a, QWORD, gs_at(R9, offsetof(struct account, count)));
    x86_jump(a, CC_NE, code.cold.cache_pc);
    x86_alu_store(&code.cold, ALU_ADD, gs_at(R9, WORDS), R11);
    x86_jump(&code.cold, CC_ALWAYS, a->cache_pc);

    x86_load(a, R9, in_frame(FRAME(arc)));
    x86_alu_store(a, ALU_ADD, gs_at(R9, WORDS), R11);
    if (process.config.call_paths) {
        x86_load_narrow(a, DWORD, R9, in_frame(FRAME(path)));
        x86_alu_store(a, ALU_ADD, gs_at(R9, PATH_ACCOUNT + WORDS), R11);
    }
    x86_alu_load(a, ALU_ADD, QWORD, R11, in_frame(FRAME(words)));
}

/* Adds what the top frame has cost to an account, and to a path's if r8 is to have one. */
static void emit_add_words(struct x86 *a, enum reg account, bool path_too)
{
    for (unsigned i = 0; i < process.layout.words; i++) {
        int32_t word = (int32_t)(i * sizeof(uint64_t));
        x86_load(a, R9, ledger_word(i));
        x86_alu_load(a, ALU_SUB, QWORD, R9, in_frame(FRAME(words) + word));
        x86_alu_store(a, ALU_ADD, gs_at(account, WORDS + word), R9);
        if (path_too)
            x86_alu_store(a, ALU_ADD, gs_at(RDX, PATH_ACCOUNT + WORDS + word), R9);
    }
}

static void emit_unless_full(struct x86 *a, struct mem first_word, uint64_t full)
{
    x86_test32(a, first_word, ACCOUNT_FULL);
    x86_jump(a, CC_NE, full);
}

static void emit_restore_rcx_and_rdx(struct x86 *a)
{
    x86_load(a, RCX, in_frame(-8));
    x86_load(a, RDX, in_frame(-16));
}

/* The same with lanes, unless one of them could overflow. The return address is in area->target. */
static void emit_charge_lanes(struct x86 *a)
{
    struct x86 *cold = &code.cold;
    uint64_t full = cold->cache_pc;
    emit_restore_rcx_and_rdx(cold);
    x86_load(cold, R9, gs(AREA(target)));
    x86_jump(cold, CC_ALWAYS, code.no_match);

    x86_store(a, in_frame(-8), RCX);
    x86_store(a, in_frame(-16), RDX);
    x86_alu_load(a, ALU_CMP, QWORD, R11, gs(AREA(deadline)));
    x86_jump(a, CC_A, full);
    x86_load(a, RCX, in_frame(FRAME(arc)));
    emit_unless_full(a, gs_at(RCX, WORDS), full);
    if (process.config.call_paths) {
        x86_load_narrow(a, DWORD, RDX, in_frame(FRAME(path)));
        emit_unless_full(a, gs_at(RDX, PATH_ACCOUNT + WORDS), full);
    }
    x86_load_narrow(a, DWORD, R9, in_frame(FRAME(function)));
    emit_unless_full(a, gs_at(R9, WORDS), full);

    x86_dec(a, QWORD, gs_at(R9, offsetof(struct account, count)));
    x86_jump(a, CC_NE, cold->cache_pc);
    x86_move(cold, RCX, R9);
    emit_add_words(cold, RCX, false);
    x86_load(cold, RCX, in_frame(FRAME(arc)));
    x86_jump(cold, CC_ALWAYS, a->cache_pc);

    emit_add_words(a, RCX, process.config.call_paths);
    emit_restore_rcx_and_rdx(a);
}

static void emit_pop_frame(struct x86 *a)
{
    (simulate_is_on() ? emit_charge_lanes : emit_charge_count)(a);
    x86_alu_value(a, ALU_ADD, QWORD, R10, (int32_t)process.layout.frame_size);
}

/* The flags are still parked at the landing. */
static void emit_land(struct x86 *a)
{
    emit_pop_frame(a);
    x86_jump_memory(a, in_frame(FRAME(landing) - (int32_t)process.layout.frame_size));
}

void emit_popped_return(void)
{
    struct x86 *a = &code.hot;
    x86_alu_load(a, ALU_CMP, QWORD, RSP, in_frame(FRAME(sp)));
    x86_jump(a, CC_NE, code.risen_return);
    x86_alu_load(a, ALU_CMP, QWORD, R9, in_frame(FRAME(return_pc)));
    x86_jump(a, CC_NE, code.tail_return);
    emit_land(a);
}

/* For a function that pops its arguments, as JavaScript's and some others do. Returns the
 * displacement that is to lead to tail_return. */
static uint64_t emit_risen_return(struct x86 *a)
{
    code.risen_return = a->cache_pc;
    x86_store(a, gs(AREA(target)), R9);
    x86_move(a, R9, RSP);
    x86_alu_load(a, ALU_SUB, QWORD, R9, in_frame(FRAME(sp)));
    x86_alu_value(a, ALU_CMP, QWORD, R9, MAX_POPPED_BYTES);
    x86_load(a, R9, gs(AREA(target)));
    x86_jump(a, CC_AE, code.no_match);
    x86_alu_load(a, ALU_CMP, QWORD, R9, in_frame(FRAME(return_pc)));
    uint64_t link = x86_jump(a, CC_NE, a->cache_pc);
    x86_alu_load(a, ALU_CMP, QWORD, RSP, in_frame(FRAME(sp) + (int32_t)process.layout.frame_size));
    x86_jump(a, CC_AE, code.no_match);
    emit_land(a);
    return link;
}

/* Closes the frame of a tail call, and goes on to its caller's. */
static void emit_tail_return(struct x86 *a)
{
    code.tail_return = a->cache_pc;
    x86_alu_memory(a, ALU_CMP, QWORD, in_frame(FRAME(return_pc)), 0);
    x86_jump(a, CC_NE, code.no_match);
    x86_store(a, gs(AREA(target)), R9);
    emit_pop_frame(a);
    x86_load(a, R9, gs(AREA(target)));
    emit_popped_return();

    code.simulated_return = a->cache_pc;
    x86_load(a, R8, spill_slot(RAX));
    x86_load(a, R9, gs(AREA(target)));
    emit_popped_return();
}

void emit_routines(void)
{
    emit_shared_exits(&code.cold);
    uint64_t link = emit_risen_return(&code.hot);
    x86_patch(&code.hot, link, code.hot.cache_pc);
    emit_tail_return(&code.hot);
    simulate_emit_routines(&code.hot);
}
