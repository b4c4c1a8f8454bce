#include "agent/runtime/x86/errands.h"

#include "agent/runtime/count/landing.h"
#include "agent/runtime/count/links.h"
#include "agent/runtime/count/scripts.h"

/* These return where to go on. */

/* A jump that follows a load of rsp may stay on its stack after all. */
static uint64_t find_shortcut(struct thread_area *area, uint64_t target)
{
    uint32_t slot = node_at(area, frame_top(area)->node)->slots + area->site;
    uint32_t shortcut = tree_find_shortcut(area, slot, target);
    area->site = shortcut ?: area->site;
    return shortcut ? code.routines.shortcut_found : 0;
}

__attribute__((flatten)) static uint64_t switch_stacks(struct thread_area *area, uint64_t target)
{
    frames_take_over(area);
    uint64_t landing = area->attention ? 0 : landing_switch_quickly(area, area->app_sp, target);
    if (!landing && !area->attention && area->exit == EXIT_JUMP)
        landing = find_shortcut(area, target);
    frames_hand_back(area);
    return landing ?: code.routines.exit;
}

__attribute__((flatten)) static uint64_t follow_script(struct thread_area *area, uint32_t door,
                                                       uint64_t rdi)
{
    frames_take_over(area);
    bool done = scripts_follow_quickly(area, area->exit == EXIT_INTERPRETER, area->app_sp, rdi);
    frames_hand_back(area);
    return done ? ((const struct door *)in_area(area, door))->cache_pc : code.routines.exit;
}

static uint64_t emit_routine(struct stream *a, uint64_t function, enum reg argument)
{
    static const uint8_t kept[] = { RAX, RCX, RDX, RSI, RDI, R8, R9 };
    x86_nop(a, -a->cache_pc % 16);
    uint64_t start = a->cache_pc;
    x86_store(a, gs(AREA(app_sp)), RSP);
    x86_load(a, RSP, gs(AREA(host_sp)));
    x86_push(a, RAX);
    x86_flags_to_ax(a);
    x86_push_all(a, kept, sizeof kept);
    x86_store(a, gs(AREA(top)), TOP);
    x86_store(a, gs(AREA(clock)), CLOCK);
    x86_move(a, RDX, RDI);
    x86_move(a, RSI, argument);
    x86_load(a, RDI, gs(AREA(self)));
    x86_call_far(a, function);
    x86_store(a, gs(AREA(next)), RAX);
    x86_load(a, TOP, gs(AREA(top)));
    x86_load(a, CLOCK, gs(AREA(clock)));
    x86_pop_all(a, kept, sizeof kept);
    x86_flags_from_ax(a);
    x86_pop(a, RAX);
    x86_load(a, RSP, gs(AREA(app_sp)));
    x86_jump_memory(a, gs(AREA(next)));
    return start;
}

/* --each-call reads the clock at every exit. */
void errands_emit_routines(struct stream *a)
{
    bool timed = process.config.measure.on;
    code.routines.switch_stacks =
        timed ? code.routines.exit : emit_routine(a, (uint64_t)switch_stacks, R9);
    code.routines.follow_script =
        timed ? code.routines.exit : emit_routine(a, (uint64_t)follow_script, R8);
}

void emit_errand(struct stream *a, enum exit_kind kind)
{
    x86_store32_value(a, gs(AREA(exit)), kind);
    x86_jump(a, CC_ALWAYS,
             kind >= EXIT_JUMP ? code.routines.switch_stacks : code.routines.follow_script);
}
