#include "agent/runtime/os/debug.h"

#include "agent/runtime/cache/functions.h"

static KEPT uint32_t breakpoints_noticed;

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

static void notice_breakpoints(struct thread_area *area)
{
    const struct arena_header *header = process.header;
    process_lock(area);
    while (breakpoints_noticed < header->breakpoint_count) {
        uint64_t app_pc = header->breakpoints[breakpoints_noticed++].app_pc;
        functions_discard(area, (struct span){ app_pc, app_pc + 1 });
    }
    process_unlock();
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
        area_set_state(t->area, THREAD_HALTED);
        process_ring_agent();
        for (uint32_t halt; (halt = header->halt, is_held(t));)
            if (!agent_await(area, &header->halt, halt, 0))
                break;
        area_set_state(t->area, THREAD_RUNNING);
        __asm__ volatile("fxrstor64 %0" : : "m"(area->fxsave));
        if (area->registers.app_pc != t->registers.app_pc)
            t->wait.kind = WAIT_NONE;
        t->registers = area->registers;
        area->attention = ATTENTION; /* much may have changed meanwhile */
    }
    notice_breakpoints(area);
    return header->halt && header->step_tid == area->tid;
}
