#include "agent/runtime/watch/watch.h"

#include "agent/runtime/count/refined.h"
#include "agent/runtime/ledger/allocators.h"
#include "agent/runtime/sys/ask.h"
#include "agent/runtime/watch/each_call.h"

static void ask_for(struct thread_area *area, const struct function *function, unsigned actions)
{
    for (actions &= function->actions; actions; actions &= actions - 1) {
        refined_settle(area);
        agent_ask(area, ASK_ACTION, actions & -actions, function->place);
    }
}

static bool is_allocator(const struct thread_area *area, struct allocator_registers *out)
{
    const uint64_t *r = area->live->general;
    *out =
        (struct allocator_registers){ { r[RDI], r[RSI], r[RDX], r[RCX] }, r[RAX], frame_top(area) };
    return node_role(node_at(area, out->top->node));
}

static void enter(struct thread_area *area, const struct function *function)
{
    struct allocator_registers registers;
    if (function->actions & ACTIONS_ROLE && is_allocator(area, &registers))
        allocator_enter(area, &registers);
    if (function->variant == VARIANT_STANDBY)
        return;
    ask_for(area, function, ACTION_DUMP_BEFORE | ACTION_ZERO_BEFORE);
    if (function->actions & (ACTION_MEASURE | ACTION_KEY))
        each_call_enter(area, function);
}

static void leave(struct thread_area *area, const struct function *function)
{
    struct allocator_registers registers;
    if (function->actions & ACTIONS_ROLE && is_allocator(area, &registers))
        allocator_leave(area, &registers, area->live->app_pc);
    if (function->variant != VARIANT_STANDBY)
        ask_for(area, function, ACTION_DUMP_AFTER);
}

const struct call_hooks watch_hooks = { enter, leave };
