/* The code that all blocks share. It is emitted, not assembled, because the size of a frame and the
 * layout of an area depend on the options. */
#include "agent/runtime/emit.h"
#include "agent/runtime/simulate.h"

#define FRAME(field) offsetof(struct frame, field)

static void emit_shared_exits(struct x86 *a)
{
    code.exit = a->cache_pc;
    x86_jump_far(a, (uint64_t)gate_exit);
    for (int kind = EXIT_JUMP_MISS; kind < EXIT_SHARED_KINDS; kind++) {
        code.shared_exits[kind] = a->cache_pc;
        x86_store(a, gs(AREA(target)), RCX);
        emit_unspill(a, RAX);
        emit_unspill(a, RCX);
        x86_store32_value(a, gs(AREA(exit)), kind);
        x86_jump(a, CC_ALWAYS, code.exit);
    }
}

/* Adds what the frame at rsp has cost to the array at gs:[rcx + offset]. r11 holds the first
 * column's share already, and comes back as it was. */
static void emit_add_costs(struct x86 *a, size_t offset)
{
    x86_alu_store(a, ALU_ADD, gs_at(RCX, offset), R11);
    if (process.layout.columns == 1)
        return;
    x86_push(a, R11);
    for (unsigned column = 1; column < process.layout.columns; column++) {
        x86_load(a, R11, running_count(column));
        x86_alu_load(a, ALU_SUB, QWORD, R11, at(RSP, 8 + FRAME(entry[column])));
        x86_alu_store(a, ALU_ADD, gs_at(RCX, offset + column * sizeof(int64_t)), R11);
    }
    x86_pop(a, R11);
}

/* Closes the frame at rsp, and leaves rsp at its landing. Clobbers rcx. */
static void emit_close_frame(struct x86 *a)
{
    x86_load_narrow(a, DWORD, RCX, at(RSP, FRAME(slot)));
    x86_alu_load(a, ALU_SUB, QWORD, R11, at(RSP, FRAME(entry)));
    emit_add_costs(a, offsetof(struct slot, cost));
    x86_load_narrow(a, DWORD, RCX, gs_at(RCX, offsetof(struct slot, cell)));
    x86_dec(a, QWORD, gs_at(RCX, offsetof(struct cell, depth)));
    x86_jump(a, CC_NE, code.cold.cache_pc);
    emit_add_costs(&code.cold, offsetof(struct cell, nested));
    x86_jump(&code.cold, CC_ALWAYS, a->cache_pc);

    x86_alu_load(a, ALU_ADD, QWORD, R11, at(RSP, FRAME(entry)));
    x86_lea(a, RCX, at(RSP, (int32_t)process.layout.frame_size));
    x86_store(a, gs(AREA(top)), RCX);
    x86_lea(a, RSP, at(RSP, FRAME(landing)));
}

/* With the flags in ax, the return address in rcx and the program's rsp in rdx, all three spilled.
 * At the landing, rdx still is. */
static void emit_match(struct x86 *a)
{
    x86_load(a, RSP, gs(AREA(top)));
    x86_alu_load(a, ALU_CMP, QWORD, RDX, at(RSP, FRAME(sp)));
    x86_jump(a, CC_NE, code.no_match);
    x86_alu_load(a, ALU_CMP, QWORD, RCX, at(RSP, FRAME(return_pc)));
    x86_jump(a, CC_NE, code.tail_return);
    emit_close_frame(a);
    x86_flags_from_ax(a);
    emit_unspill(a, RAX);
    emit_unspill(a, RCX);
    x86_ret(a);
}

void emit_popped_return(uint32_t edge)
{
    struct x86 *a = &code.hot;
    emit_spill(a, RAX);
    x86_flags_to_ax(a);
    if (edge)
        x86_inc(a, QWORD, gs(edge_counter(edge)));
    x86_move(a, RDX, RSP);
    if (process.layout.columns == 1)
        emit_match(a);
    else /* too long to repeat */
        x86_jump(a, CC_ALWAYS, code.tail_landing);
}

static void emit_returns(struct x86 *a)
{
    code.no_match = a->cache_pc;
    x86_flags_from_ax(a);
    x86_move(a, RSP, RDX);
    emit_unspill(a, RDX);
    x86_jump(a, CC_ALWAYS, code.shared_exits[EXIT_RETURN]);

    code.tail_return = a->cache_pc;
    x86_alu_memory(a, ALU_CMP, QWORD, at(RSP, FRAME(return_pc)), 0);
    x86_jump(a, CC_NE, code.no_match);
    x86_store(a, gs(AREA(target)), RCX);
    emit_close_frame(a);
    x86_load(a, RCX, gs(AREA(target)));
    x86_ret(a);

    code.tail_landing = a->cache_pc; /* a tail call's frame is closed, and its caller's is next */
    emit_match(a);

    /* For a frame that has no translated caller. rax and rcx are still in their slots. */
    code.foreign_landing = a->cache_pc;
    x86_load(a, RCX, at(RSP, FRAME(return_pc) - FRAME(site)));
    x86_move(a, RSP, RDX);
    emit_unspill(a, RDX);
    x86_jump(a, CC_ALWAYS, code.shared_exits[EXIT_LANDED]);
}

/* Called with a key in rcx that is not among the recent slots. Sets the zero flag if it
 * finds the slot, which is then in rax. Once the paths are full it tries the plain arc too. */
static void emit_find_slot(struct x86 *a)
{
    code.find_slot = a->cache_pc;
    x86_push(a, RDX);
    uint64_t again = a->cache_pc;
    x86_move_value(a, RDX, 0);
    x86_crc32(a, RDX, RCX);
    uint64_t next = a->cache_pc;
    x86_alu_load(a, ALU_AND, DWORD, RDX, gs(AREA(index_mask)));
    x86_load_narrow(a, DWORD, RAX,
                    in_gs(indexed(REG_NONE, RDX, 4, (int32_t)process.layout.slot_index)));
    x86_alu_load(a, ALU_CMP, QWORD, RCX, gs_at(RAX, offsetof(struct slot, key)));
    uint64_t found = x86_skip(a, SHORT_JE);
    x86_alu_value(a, ALU_ADD, DWORD, RDX, 1);
    x86_alu_value(a, ALU_CMP, DWORD, RAX, 0);
    x86_jump(a, CC_NE, next);

    x86_alu_load(a, ALU_CMP, QWORD, RAX, gs(AREA(paths_full)));
    uint64_t missing = x86_skip(a, SHORT_JE);
    x86_move(a, RAX, RCX);
    x86_move_value(a, RCX, slot_key(1, 0, 0) - 1);
    x86_alu(a, ALU_AND, RCX, RAX);
    x86_alu_load(a, ALU_OR, QWORD, RCX, gs(AREA(paths_full)));
    x86_alu(a, ALU_CMP, RCX, RAX);
    x86_jump(a, CC_NE, again);
    x86_land(a, missing);
    x86_alu_value(a, ALU_CMP, QWORD, RSP, 0);
    uint64_t done = x86_skip(a, SHORT_JMP);

    x86_land(a, found);
    emit_recent_slot_number(a, RDX, 16 - (int32_t)FRAME(landing));
    x86_store32(a, in_gs(indexed(REG_NONE, RDX, 4, AREA(recent_slots))), RAX);
    x86_alu(a, ALU_CMP, RAX, RAX);
    x86_land(a, done);
    x86_pop(a, RDX);
    x86_ret(a);
}

/* Called with the new frame just above the return address. Clobbers rcx. */
static void emit_save_counts(struct x86 *a)
{
    code.save_counts = a->cache_pc;
    for (unsigned column = 1; column < process.layout.columns; column++) {
        x86_load(a, RCX, running_count(column));
        x86_store(a, at(RSP, 8 + FRAME(entry[column])), RCX);
    }
    x86_ret(a);
}

void emit_routines(void)
{
    emit_shared_exits(&code.cold);
    emit_returns(&code.hot);
    emit_find_slot(&code.hot);
    emit_save_counts(&code.hot);
    simulate_emit_routine(&code.hot);
}
