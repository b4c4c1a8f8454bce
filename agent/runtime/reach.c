#include "agent/runtime/reach.h"

#include "agent/runtime/cache/units.h"
#include "agent/runtime/count/links.h"
#include "agent/runtime/count/stale.h"
#include "agent/runtime/os/debug.h"
#include "agent/runtime/os/signals.h"
#include "agent/runtime/x86/draft.h"
#include "agent/runtime/x86/shape.h"
#include "agent/runtime/x86/translate.h"

void reach_nothing(struct thread *t, uint64_t app_pc)
{
    if (process_is_leaving())
        return;
    if (breakpoint_at(app_pc, true)) { /* where gdb has a call of its own return: the stack */
        debug_report(t, DEBUG_BREAKPOINT, 0);
        return;
    }
    signals_raise_fetch_fault(t, app_pc, t->area->region.mapped);
    debug_report(t, DEBUG_FAULT, SIGSEGV);
}

/* With the lock, which it drops. */
static void meet_obstacle(struct thread *t, const struct insn *insn)
{
    const struct region *region = insn->kind == INSN_TRUNCATED ? regions_find(insn->app_pc) : NULL;
    uint64_t beyond = region ? region->end : 0;
    process_unlock();
    if (beyond && regions_lock_at(t->area, beyond))
        process_unlock();
    else if (beyond)
        reach_nothing(t, beyond);
    else if (!t->passing && breakpoint_at(insn->app_pc, true))
        debug_report(t, DEBUG_BREAKPOINT, 0);
    else if (insn->kind == INSN_UNSUPPORTED && insn->shape->tells)
        process.header->pins.seen |= insn->shape->tells;
    else if (insn->kind == INSN_UNSUPPORTED)
        process_leave(insn_obstacle(insn), insn->app_pc);
    else
        t->passing = breakpoint_at(insn->app_pc, false);
}

/* Takes the lock, unless the label's function must be looked at again. */
static bool lock_label(struct thread *t, const struct label *label)
{
    if (!regions_lock_at(t->area, label->app_pc))
        return false;
    if (label->function->state == FUNCTION_LIVE)
        return true;
    process_unlock();
    return false;
}

static void unlock_label(struct thread *t)
{
    if (units_want_flush())
        t->area->attention = ATTENTION;
    process_unlock();
}

uint64_t reach_label(struct thread *t, struct label *label)
{
    struct thread_area *area = t->area;
    struct function *function = label->function;
    struct door *door = door_of(area, label);
    struct insn obstacle = { 0 };
    if (door->linked && !door->patience) {
        door->patience = DOOR_PATIENCE;
        function->heat += DOOR_PATIENCE;
    }
    if (links_are_current(area, label) && !translate_is_due(function))
        return door->cache_pc;

    if (!lock_label(t, label))
        return 0;
    if (translate_is_due(function))
        translate_function(area, function);
    if (!label_is_translated(label) && !translate_label(label, &obstacle)) {
        meet_obstacle(t, &obstacle);
        return 0;
    }
    if (!links_open(area, label))
        area->attention = ATTENTION;
    unlock_label(t);
    return door->linked ? door->cache_pc : 0;
}

/* With no links, every way out of the step leads to the runtime. */
uint64_t reach_step(struct thread *t, struct label *label)
{
    struct label step;
    struct insn obstacle = { 0 };
    links_drop(t->area);
    if (!lock_label(t, label))
        return 0;
    if (!translate_step(label, &step, &obstacle)) {
        t->passing = true;
        meet_obstacle(t, &obstacle);
        return 0;
    }
    bool admitted = links_admit(t->area, step.unit);
    unlock_label(t);
    return admitted ? process.code + step.entry : 0;
}

void reach_judge(struct thread_area *area, struct label *label)
{
    if (label->uses & LABEL_JUDGED)
        return;
    process_lock(area);
    bool others = translate_judge(area, label);
    process_unlock();
    if (others)
        stale_await_others(area);
}
