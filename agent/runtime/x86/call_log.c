/* Outside a measured call the step is 0: each entry overwrites the last, and no clock is read. */
#include "agent/runtime/x86/call_log.h"

#define ENTRY(field, half) \
    gs_at(R9,              \
          process.layout.call_log + offsetof(struct log_entry, field) + (half) * sizeof(uint32_t))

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
    x86_load_narrow(a, DWORD, RCX, gs(AREA(measure.log_step)));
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

static void emit_times(struct stream *a)
{
    x86_alu_memory(a, ALU_CMP, DWORD, gs(AREA(measure.log_step)), 0);
    uint64_t idle = x86_skip(a, SHORT_JE);
    emit_read_clock(a, ENTRY(closed, 0), ENTRY(closed, 1));
    emit_copy(a, ENTRY(opened, 0), opening_time(0));
    x86_land(a, idle);
}

void emit_log_closing(struct stream *a)
{
    if (!process.config.measure.on)
        return;
    x86_load_narrow(a, DWORD, R9, gs(AREA(measure.log_end)));
    x86_store32(a, ENTRY(node, 0), R8);
    x86_store32(a, ENTRY(frame, 0), TOP);
    if (process_is_wide())
        emit_copy(a, ENTRY(ir, 0), frame_cost(TOP, 0));
    else
        x86_store(a, ENTRY(ir, 0), CLOCK);
    if (process.config.measure.timeline)
        emit_times(a);
    if (process_is_wide() || process.config.measure.timeline)
        x86_load_narrow(a, DWORD, R8, ENTRY(node, 0));
    x86_alu_load(a, ALU_ADD, DWORD, R9, gs(AREA(measure.log_step)));
    x86_alu_value(a, ALU_AND, DWORD, R9, LOG_BYTES - 1);
    x86_store32(a, gs(AREA(measure.log_end)), R9);
}

void emit_log_check(struct stream *a, uint64_t full)
{
    if (!process.config.measure.on)
        return;
    x86_alu_memory(a, ALU_CMP, DWORD, gs(AREA(measure.log_end)), LOG_FULL_BYTES);
    x86_jump(a, CC_AE, full);
}
