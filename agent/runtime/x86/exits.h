/* exits.h - running translated code until it leaves the cache, and why it does. */
#ifndef AGENT_RUNTIME_X86_EXITS_H
#define AGENT_RUNTIME_X86_EXITS_H

#include "agent/runtime/cache/units.h"
#include "agent/runtime/count/stacks.h"

enum exit_kind {
    /* At a point in a unit, whose number is in area->point. */
    EXIT_FAULT,
    EXIT_POLL,
    EXIT_CHANGED,   /* the program's code differs from what was translated */
    EXIT_TRAP_FLAG, /* a popf is about to set one */
    EXIT_ABORT,     /* the thread was preempted in a restartable sequence */
    EXIT_DYNAMIC,   /* for the simulation of the next instruction, which then goes on */

    /* Outside any unit. `subject` is a door. */
    EXIT_DOOR,
    /* The same, after a block whose number is `target`. */
    EXIT_SYSCALL,
    EXIT_CLIENT_REQUEST,
    EXIT_INTERPRETER, /* it has just been entered */
    EXIT_SCRIPT,
    EXIT_KEY_PROBE,
    EXIT_RESTORE,
    EXIT_EMULATED,

    /* `subject` is a node. A call has pushed a return address, which is wrong for a sentinel. */
    EXIT_ENTRY,
    EXIT_SITE,         /* it is a sentinel; an indirect site has its target in `target` */
    EXIT_OTHER_TARGET, /* it is the one in the slot, which is not for `target` */
    EXIT_LANDING,      /* its call has returned */

    EXIT_JUMP,   /* from the slot in area->site, and the block in area->point, to `target` */
    EXIT_RETURN, /* to `target`; the frames are as they were */
};

struct exit {
    enum exit_kind kind;
    uint32_t subject;
    uint64_t target;
    struct point point;
};

/* Runs the code at cache_pc with the registers in area->live, which are then brought up to date.
 * `swapped` is that of a point, or 0. */
struct exit run_code(struct thread_area *area, uint64_t cache_pc, unsigned swapped);

/* Bring the running call stack up to date with area->top and area->clock, and the other way round.
 */
static inline void frames_take_over(struct thread_area *area)
{
    stack_running(area)->top = offset_in_area(area, (void *)area->top);
    if (!process_is_wide())
        ((struct frame *)area->top)->cost[0] = (int64_t)area->clock;
}

static inline void frames_hand_back(struct thread_area *area)
{
    struct frame *top = frame_top(area);
    area->top = (uint64_t)top;
    area->frame_limit = stack_limit(area);
    if (!process_is_wide())
        area->clock = top->cost[0];
}

#endif
