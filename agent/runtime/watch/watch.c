#include "agent/runtime/watch/watch.h"

#include "agent/runtime/count/refined.h"
#include "agent/runtime/sys/ask.h"
#include "agent/runtime/watch/each_call.h"
#include "agent/runtime/watch/heap.h"

static void ask_for(struct thread_area *area, const struct function *function, unsigned actions)
{
    for (actions &= function->actions; actions; actions &= actions - 1) {
        refined_settle(area);
        agent_ask(area, ASK_ACTION, actions & -actions, function->place);
    }
}

static bool is_allocator(const struct thread_area *area, const struct function *function)
{
    return function->actions & ACTIONS_ROLE &&
           (!(function->actions & ACTIONS_WATCHING) ||
            context_of(area, frame_top(area)->node)->flags & CONTEXT_ALLOCATOR);
}

static void enter(struct thread_area *area, const struct function *function)
{
    if (is_allocator(area, function))
        allocator_enter(area, function);
    if (function->variant == VARIANT_STANDBY)
        return;
    ask_for(area, function, ACTION_DUMP_BEFORE | ACTION_ZERO_BEFORE);
    if (function->actions & (ACTION_MEASURE | ACTION_KEY))
        each_call_enter(area, function);
}

static void leave(struct thread_area *area, const struct function *function)
{
    if (is_allocator(area, function))
        allocator_leave(area, function);
    if (function->variant != VARIANT_STANDBY)
        ask_for(area, function, ACTION_DUMP_AFTER);
}

const struct call_hooks watch_hooks = { enter, leave };
