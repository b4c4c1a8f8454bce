#include "agent/runtime/watch/watch.h"

#include "agent/runtime/sys/ask.h"
#include "agent/runtime/watch/each_call.h"

static void ask_for(struct thread_area *area, const struct function *function, unsigned actions)
{
    for (actions &= function->actions; actions; actions &= actions - 1)
        agent_ask(area, ASK_ACTION, actions & -actions, function->place);
}

static void enter(struct thread_area *area, const struct function *function)
{
    ask_for(area, function, ACTION_DUMP_BEFORE | ACTION_ZERO_BEFORE);
    if (function->actions & (ACTION_MEASURE | ACTION_KEY))
        each_call_enter(area, function);
}

static void leave(struct thread_area *area, const struct function *function)
{
    ask_for(area, function, ACTION_DUMP_AFTER);
}

const struct call_hooks watch_hooks = { enter, leave };
