/* A debugger's stops. A breakpoint is an exit from translated code, and a step is a block of one
 * instruction, so the program's own code is never written to. */
#include "agent/runtime/regions.h"
#include "agent/runtime/thread.h"

bool debug_has_breakpoint(uint64_t app_pc, bool armed_only)
{
    const struct arena_header *header = process.header;
    for (uint32_t i = 0; i < header->breakpoint_count; i++)
        if (header->breakpoints[i].app_pc == app_pc)
            return !armed_only || header->breakpoints[i].armed;
    return false;
}

void debug_report(struct thread *t, enum debug_event event, int signal)
{
    struct arena_header *header = process.header;
    if (!header->debugging || t->area->vfork_child)
        return;
    t->area->debug_signal = signal;
    t->area->debug_event = event;
    header->step_tid = 0;
    header->halt++;
    process_call_attention();
}

static bool is_held(const struct thread *t)
{
    const struct arena_header *header = process.header;
    return header->halt && header->step_tid != t->area->tid && !t->area->vfork_child;
}

bool debug_halt(struct thread *t)
{
    struct arena_header *header = process.header;
    struct thread_area *area = t->area;
    if (!header->debugging)
        return false;
    if (is_held(t)) {
        area->registers = t->registers;
        __asm__ volatile("fxsave64 %0" : "=m"(area->fxsave));
        thread_set_state(t, THREAD_HALTED);
        agent_ring();
        for (uint32_t halt; (halt = header->halt, is_held(t));)
            if (!agent_await(t, &header->halt, halt, 0))
                break;
        thread_set_state(t, THREAD_RUNNING);
        __asm__ volatile("fxrstor64 %0" : : "m"(area->fxsave));
        if (area->registers.app_pc != t->registers.app_pc)
            t->wait.kind = WAIT_NONE;
        t->registers = area->registers;
        area->attention = 0x80; /* much may have changed meanwhile */
    }
    regions_notice_breakpoints();
    return header->halt && header->step_tid == area->tid;
}
