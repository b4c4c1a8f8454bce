/* This code is in every return, where its length counts for more than its work. */
#include "agent/runtime/x86/call_log.h"

#define ENTRY(field, half) at(R9, offsetof(struct log_entry, field) + (half) * sizeof(uint32_t))

static struct mem opening_time(unsigned half)
{
    return at(TOP,
              (int32_t)(process.layout.frame_size - sizeof(uint64_t) + half * sizeof(uint32_t)));
}

static void emit_read_clock(struct stream *a, struct mem low, struct mem high)
{
    static const uint8_t rdtsc[] = { 0x0f, 0x31 };
    x86_store(a, gs(AREA(measure.rax)), RAX);
    x86_store(a, gs(AREA(measure.rdx)), RDX);
    x86_bytes(a, rdtsc, sizeof rdtsc);
    x86_store32(a, low, RAX);
    x86_store32(a, high, RDX);
    x86_load(a, RAX, gs(AREA(measure.rax)));
    x86_load(a, RDX, gs(AREA(measure.rdx)));
}

void emit_log_opening(struct stream *a)
{
    if (!process.config.measure.timeline)
        return;
    x86_move(a, R9, RCX);
    x86_load(a, RCX, gs(AREA(measure.log_end)));
    uint64_t idle = x86_skip(a, SHORT_JRCXZ);
    emit_read_clock(a, opening_time(0), opening_time(1));
    x86_land(a, idle);
    x86_move(a, RCX, R9);
}

/* r8 is free once the entry has the node. */
static void emit_copy(struct stream *a, struct mem to, struct mem from)
{
    x86_load(a, R8, from);
    x86_store(a, to, R8);
}

static void emit_entry(struct stream *a)
{
    bool timeline = process.config.measure.timeline;
    x86_store32(a, ENTRY(node, 0), R8);
    x86_store32(a, ENTRY(frame, 0), TOP);
    if (process_is_wide())
        emit_copy(a, ENTRY(ir, 0), frame_cost(TOP, 0));
    else
        x86_store(a, ENTRY(ir, 0), CLOCK);
    if (timeline) {
        emit_read_clock(a, ENTRY(times[0].closed, 0), ENTRY(times[0].closed, 1));
        emit_copy(a, ENTRY(times[0].opened, 0), opening_time(0));
    }
    if (process_is_wide() || timeline)
        x86_load_narrow(a, DWORD, R8, ENTRY(node, 0));
    x86_alu_value(a, ALU_ADD, QWORD, R9, (int32_t)log_entry_bytes(&process.config.measure));
    x86_store(a, gs(AREA(measure.log_end)), R9);
}

static uint64_t emit_skip_if_idle(struct stream *a)
{
    x86_load(a, R9, gs(AREA(measure.log_end)));
    x86_test(a, R9);
    return x86_skip(a, SHORT_JE);
}

void emit_log_return(struct stream *a, uint64_t full)
{
    static const uint8_t test_r9w[] = { 0x66, 0x45, 0x85, 0xc9 };
    if (!process.config.measure.on)
        return;
    uint64_t idle = emit_skip_if_idle(a);
    emit_entry(a);
    x86_bytes(a, test_r9w, sizeof test_r9w);
    x86_jump(a, CC_E, full);
    x86_land(a, idle);
}

void emit_log_in_chain(struct stream *a)
{
    if (!process.config.measure.on)
        return;
    uint64_t idle = emit_skip_if_idle(a);
    x86_alu_load(a, ALU_CMP, QWORD, R9, gs(AREA(measure.log_chain_limit)));
    uint64_t no_room = x86_jump_ahead(a, CC_AE);
    emit_entry(a);
    x86_resolve(a, no_room, a->cache_pc);
    x86_land(a, idle);
}

void emit_log_check(struct stream *a, uint64_t full)
{
    if (!process.config.measure.on)
        return;
    x86_load(a, R9, gs(AREA(measure.log_end)));
    x86_alu_load(a, ALU_CMP, QWORD, R9, gs(AREA(measure.log_full)));
    x86_jump(a, CC_AE, full);
}
