#include "agent/runtime/x86/allocator_gates.h"

#include "agent/runtime/ledger/allocators.h"

/* Leaves the function's result in r9. */
static void emit_gate(struct stream *a, uint64_t function)
{
    static const uint8_t kept[] = { R8, CLOCK, TOP, RAX, RCX, RDX, RSI, RDI };
    x86_store(a, gs(AREA(app_sp)), RSP);
    x86_load(a, RSP, gs(AREA(host_sp)));
    x86_push_all(a, kept, sizeof kept);
    x86_load(a, RDI, gs(AREA(self)));
    x86_move(a, RSI, RSP);
    x86_call_far(a, function);
    x86_move_byte(a, R9, RAX);
    x86_pop_all(a, kept, sizeof kept);
    x86_load(a, RSP, gs(AREA(app_sp)));
}

/* The return of one that only frees is of no interest. */
void emit_allocator_entry(struct stream *a)
{
    enum { TOP_BYTE = 7 };
    x86_test32(a, gs_at(R8, NODE(flags)), ROLE_SIZE << ROLE_SHIFT);
    uint64_t frees = x86_skip(a, SHORT_JE);
    x86_alu_memory(a, ALU_OR, BYTE, at(TOP, FRAME(sp) + TOP_BYTE),
                   (int8_t)(FRAME_WATCHED >> 8 * TOP_BYTE));
    x86_land(a, frees);
    emit_gate(a, (uint64_t)allocator_enter);
}

uint64_t emit_allocator_return(struct stream *a)
{
    emit_gate(a, (uint64_t)allocator_return);
    x86_test(a, R9);
    return x86_jump_ahead(a, CC_E);
}
