/* Every routine is entered with no register swapped. One that is entered with the flags parked
 * brings them back before it ends. */
#include "agent/runtime/x86/routines.h"

#include "agent/model/paths.h"
#include "agent/runtime/x86/allocator_gates.h"
#include "agent/runtime/x86/call_log.h"
#include "agent/runtime/x86/errands.h"
#include "agent/runtime/x86/gates.h"
#include "agent/runtime/x86/probes.h"
#include "agent/runtime/x86/search.h"
#include "agent/runtime/x86/transfers.h"

static struct routines *const routines = &code.routines;

static uint64_t begin(struct stream *a)
{
    x86_nop(a, -a->cache_pc % 16);
    return a->cache_pc;
}

static uint64_t emit_miss(struct stream *a, enum exit_kind kind)
{
    uint64_t start = a->cache_pc;
    emit_exit(a, kind);
    return start;
}

/* For when neither scratch register is free. */
static void emit_unpark_keeping(struct stream *a)
{
    x86_store(a, spill_slot(RAX), RAX);
    x86_load_narrow(a, DWORD, RAX, gs(AREA(flags)));
    x86_flags_from_ax(a);
    x86_load(a, RAX, spill_slot(RAX));
}

static uint64_t emit_parked_miss(struct stream *a, enum exit_kind kind)
{
    uint64_t start = a->cache_pc;
    emit_unpark_keeping(a);
    emit_exit(a, kind);
    return start;
}

static void emit_through_door(struct stream *a)
{
    x86_load_narrow(a, DWORD, R8, gs_at(R8, NODE(door)));
    x86_jump_memory(a, gs_at(R8, 0));
}

static void emit_enter(struct stream *a)
{
    uint64_t full = emit_parked_miss(a, EXIT_ENTRY);
    routines->enter_carefully = begin(a);
    emit_park_flags(a, R9);
    emit_call_checks(a, full);
    emit_unpark_flags(a, R9);
    routines->enter = a->cache_pc;
    emit_open_frame(a);
    routines->go_through_door = a->cache_pc;
    emit_through_door(a);
    if (!(process.config.events & EVENTS_HEAP))
        return;

    routines->enter_allocator = begin(a);
    emit_park_flags(a, R9);
    emit_call_checks(a, full);
    emit_open_frame(a);
    emit_allocator_entry(a);
    emit_unpark_flags(a, R9);
    emit_through_door(a);
}

/* Closes the top frame, and leaves its node in r8. */
static void emit_close_top(struct stream *a)
{
    x86_load_narrow(a, DWORD, R8, at(TOP, FRAME(node)));
    x86_store32_value(a, at(TOP, FRAME(node)), 0);
    emit_log_in_chain(a);
    emit_pop_frame(a);
}

static void emit_hop(struct stream *a)
{
    struct mem hop = gs(AREA(site)), pops = gs(AREA(point));
    uint64_t wanted = emit_parked_miss(a, EXIT_ENTRY);
    routines->hop = begin(a);
    emit_park_flags(a, R9);
    x86_alu_memory(a, ALU_CMP, BYTE, gs(AREA(attention)), 0);
    x86_jump(a, CC_NE, wanted);
    emit_log_check(a, wanted);
    x86_inc(a, QWORD, gs_at(R8, NODE(calls)));
    x86_store32(a, hop, R8);
    x86_load_narrow(a, DWORD, R9, gs_at(R8, NODE(pops)));
    x86_store32(a, pops, R9);
    x86_test(a, R9);
    uint64_t none = x86_jump_ahead(a, CC_E), again = a->cache_pc;
    emit_close_top(a);
    x86_dec(a, DWORD, pops);
    x86_jump(a, CC_NE, again);
    x86_resolve(a, none, a->cache_pc);
    emit_unpark_flags(a, R9);
    x86_load_narrow(a, DWORD, R9, hop);
    x86_load_narrow(a, DWORD, R8, gs_at(R9, NODE(onward)));
    x86_jump_memory(a, gs_at(R9, NODE(resume)));

    routines->enter_onward = begin(a);
    x86_jump_memory(a, gs_at(R8, NODE(entry)));
}

/* An indirect jump comes here with the flags parked. An errand comes with them live, and with the
 * node in area->site. */
static void emit_shortcut(struct stream *a)
{
    uint64_t elsewhere = a->cache_pc;
    x86_load(a, R9, gs_at(R8, NODE(target)));
    emit_parked_miss(a, EXIT_OTHER_TARGET);
    routines->shortcut_found = begin(a);
    emit_park_flags(a, R8);
    x86_load_narrow(a, DWORD, R8, gs(AREA(site)));
    routines->shortcut = a->cache_pc;
    x86_load_signed(a, R9, gs_at(R8, NODE(call_frame)));
    x86_load(a, R9, indexed(TOP, R9, 1, FRAME(sp)));
    x86_alu(a, ALU_SUB, QWORD, R9, RSP);
    x86_alu_load(a, ALU_CMP, QWORD, R9, gs_at(R8, NODE(sp_below)));
    x86_jump(a, CC_NE, elsewhere);
    emit_unpark_flags(a, R9);
    x86_store32(a, gs(AREA(site)), R8);
    x86_load_narrow(a, DWORD, R8, gs_at(R8, NODE(onward)));
    x86_jump_memory(a, gs_at(R8, NODE(entry)));
}

/* The node in r8, from a slot, is not for the target in r9. The one that is takes its place. */
static uint64_t emit_other_target(struct stream *a)
{
    routines->other_target = begin(a);
    emit_begin_search(a);
    uint64_t saved = a->cache_pc;
    x86_load_narrow(a, DWORD, RCX, gs_at(R8, NODE(slot)));
    uint64_t absent = emit_search(a);
    x86_store32(a, gs_at(RCX, 0), R8);
    emit_end_search(a);
    x86_jump_memory(a, gs_at(R8, NODE(entry)));

    x86_resolve(a, absent, a->cache_pc);
    emit_end_search(a);
    emit_exit(a, EXIT_OTHER_TARGET);
    return saved;
}

/* An indirect jump to r9, from the slot in area->site: to one of its function's labels, or else a
 * tail call. The second entry has rax in r8, and the flags in ax. */
static void emit_jump(struct stream *a, uint64_t other_target)
{
    routines->jump = begin(a);
    x86_move(a, R8, RAX);
    x86_flags_to_ax(a);
    routines->jump_parked = a->cache_pc;
    x86_store32(a, gs(AREA(flags)), RAX);
    x86_move(a, RAX, R8);
    emit_begin_search(a);
    x86_alu_memory(a, ALU_CMP, BYTE, gs(AREA(attention)), 0);
    uint64_t wanted = x86_jump_ahead(a, CC_NE);
    emit_load_slots(a);
    x86_load_narrow(a, DWORD, RCX, gs_at(R8, -sizeof(uint32_t)));
    uint64_t absent = emit_search(a);
    emit_end_search(a);
    x86_jump_memory(a, gs_at(R8, 0));

    x86_resolve(a, absent, a->cache_pc);
    x86_alu_load(a, ALU_ADD, DWORD, R8, gs(AREA(site)));
    x86_load_narrow(a, DWORD, R8, gs_at(R8, 0));
    x86_alu_load(a, ALU_CMP, QWORD, R9, gs_at(R8, NODE(target)));
    x86_jump(a, CC_NE, other_target);
    emit_end_search(a);
    x86_jump_memory(a, gs_at(R8, NODE(entry)));

    x86_resolve(a, wanted, a->cache_pc);
    emit_end_search(a);
    emit_exit(a, EXIT_JUMP);
}

/* A return to r9 from a tail call, or one that pops arguments, or that must keep the flags. It is
 * the first real call from the top that returns. */
static void emit_other_return(struct stream *a, bool keeps_flags, uint64_t log_full)
{
    struct mem target = gs(AREA(target));
    int32_t frame_size = (int32_t)process.layout.frame_size;
    x86_store(a, target, R9);
    x86_lea(a, R9, at(TOP, frame_size));
    uint64_t deeper = a->cache_pc;
    x86_alu_value(a, ALU_SUB, QWORD, R9, frame_size);
    x86_load_narrow(a, DWORD, R8, at(R9, FRAME(node)));
    x86_test32(a, gs_at(R8, NODE(flags)), NODE_PASSED);
    x86_jump(a, CC_NE, deeper);
    x86_load(a, R8, gs_at(R8, NODE(return_pc)));
    x86_alu_load(a, ALU_CMP, QWORD, R8, target);
    uint64_t elsewhere = x86_jump_ahead(a, CC_NE);
    x86_move(a, R8, RSP);
    x86_alu_load(a, ALU_SUB, QWORD, R8, at(R9, FRAME(sp)));
    x86_alu_value(a, ALU_CMP, QWORD, R8, PATHS_POPPED_BYTES);
    uint64_t other_stack = x86_jump_ahead(a, CC_AE), again = a->cache_pc;
    emit_close_top(a);
    x86_test32(a, gs_at(R8, NODE(flags)), NODE_PASSED);
    x86_jump(a, CC_NE, again);
    uint64_t closed = a->cache_pc;
    emit_log_check(a, log_full);
    if (keeps_flags)
        emit_unpark_flags(a, R9);
    x86_jump_memory(a, gs_at(R8, NODE(landing)));

    x86_resolve(a, elsewhere, a->cache_pc);
    x86_resolve(a, other_stack, a->cache_pc);
    if (process.config.events & EVENTS_HEAP && !process.config.measure.on) {
        uint64_t other = emit_allocator_return(a), next = a->cache_pc;
        emit_close_top(a);
        x86_test32(a, gs_at(R8, NODE(flags)), NODE_TAIL);
        x86_jump(a, CC_NE, next);
        x86_jump(a, CC_ALWAYS, closed);
        x86_resolve(a, other, a->cache_pc);
    }
    if (keeps_flags)
        emit_unpark_flags(a, R9);
    x86_load(a, R9, target);
    emit_errand(a, EXIT_RETURN);
}

static void emit_returns(struct stream *a)
{
    routines->log_full = a->cache_pc;
    emit_pop_frame(a);
    emit_exit(a, EXIT_LANDING);
    uint64_t parked_landing = emit_parked_miss(a, EXIT_LANDING);
    routines->careful_return = begin(a);
    emit_park_flags(a, R8);
    emit_other_return(a, true, parked_landing);

    routines->other_return_address = begin(a);
    x86_alu_load(a, ALU_ADD, QWORD, R9, gs_at(R8, NODE(return_pc)));
    routines->other_return = a->cache_pc;
    emit_other_return(a, false, routines->landing_miss);

    routines->plain_return = begin(a);
    emit_plain_return(a);
}

void routines_emit(void)
{
    struct stream *a = &code.streams[STREAM_HOT];
    routines->exit = a->cache_pc;
    x86_jump_far(a, (uint64_t)gate_exit);
    routines->door_miss = emit_miss(a, EXIT_DOOR);
    routines->entry_miss = emit_miss(a, EXIT_ENTRY);
    routines->landing_miss = emit_miss(a, EXIT_LANDING);
    routines->site_miss = emit_miss(a, EXIT_SITE);
    errands_emit_routines(a);
    emit_enter(a);
    emit_hop(a);
    emit_shortcut(a);
    emit_jump(a, emit_other_target(a));
    emit_returns(a);
    probes_emit_routines(a);
    code_keep_routines();
}
