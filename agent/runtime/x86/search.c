#include "agent/runtime/x86/search.h"

#include "agent/runtime/count/index.h"

#define ENTRY(field) offsetof(struct index_entry, field)

uint64_t emit_search(struct stream *a)
{
    x86_move_narrow(a, DWORD, RAX, RCX);
    x86_crc32(a, RAX, R9);
    x86_alu_load(a, ALU_AND, DWORD, RAX, gs(AREA(index_mask)));
    x86_alu_load(a, ALU_ADD, DWORD, RAX, gs(AREA(index)));
    x86_alu_value(a, ALU_SUB, DWORD, RAX, sizeof(struct index_entry));
    uint64_t next = a->cache_pc;
    x86_alu_value(a, ALU_ADD, DWORD, RAX, sizeof(struct index_entry));
    x86_alu_memory(a, ALU_CMP, DWORD, gs_at(RAX, ENTRY(value)), 0);
    uint64_t absent = x86_jump_ahead(a, CC_E);
    x86_alu_load(a, ALU_CMP, QWORD, R9, gs_at(RAX, ENTRY(key)));
    x86_jump(a, CC_NE, next);
    x86_alu_load(a, ALU_CMP, DWORD, RCX, gs_at(RAX, ENTRY(owner)));
    x86_jump(a, CC_NE, next);
    x86_load_narrow(a, DWORD, R8, gs_at(RAX, ENTRY(value)));
    return absent;
}

void emit_begin_search(struct stream *a)
{
    x86_store(a, spill_slot(RAX), RAX);
    x86_store(a, spill_slot(RCX), RCX);
}

void emit_end_search(struct stream *a)
{
    x86_load_narrow(a, DWORD, RAX, gs(AREA(flags)));
    x86_flags_from_ax(a);
    x86_load(a, RAX, spill_slot(RAX));
    x86_load(a, RCX, spill_slot(RCX));
}
