/* The borrowed registers at run time: between the program's registers as C has them, and as
 * translated code does. See emit.h. */
#include "agent/runtime/x86/exits.h"

#include "agent/runtime/count/stacks.h"
#include "agent/runtime/x86/emit.h"
#include "agent/runtime/x86/gates.h"

static void borrow_registers(struct thread_area *area, unsigned swapped)
{
    uint64_t *general = area->live->general;
    frames_hand_back(area);
    for (enum reg r = R8; r <= R11; r++)
        area->spill[r] = general[r];
    if (!(swapped >> (TOP - R8) & 1))
        general[TOP] = area->top;
    if (!(swapped >> (CLOCK - R8) & 1))
        general[CLOCK] = area->clock;
}

static void return_registers(struct thread_area *area, unsigned swapped)
{
    uint64_t *general = area->live->general;
    if (!(swapped >> (TOP - R8) & 1))
        area->top = general[TOP];
    if (!(swapped >> (CLOCK - R8) & 1))
        area->clock = general[CLOCK];
    for (enum reg r = R8; r <= R11; r++)
        if (!(swapped >> (r - R8) & 1))
            general[r] = area->spill[r];
    frames_take_over(area);
}

/* ah has all of them but the overflow flag, which is in al. */
static void unpark(struct thread_area *area, struct point point)
{
    enum { FLAG_OVERFLOW = 0x800 };
    struct registers *live = area->live;
    if (point.parked != REG_NONE)
        live->general[point.parked] =
            point.swapped & 1 ? area->spill[point.parked] : live->general[R8];
    if (point.flags_parked)
        live->flags = (live->flags & ~(uint64_t)ARITHMETIC_FLAGS) |
                      (area->flags >> 8 & ARITHMETIC_FLAGS & ~FLAG_OVERFLOW) |
                      (area->flags & 1 ? FLAG_OVERFLOW : 0);
}

struct exit run_code(struct thread_area *area, uint64_t cache_pc, unsigned swapped)
{
    const uint64_t *general = area->live->general;
    if (area->unfenced) {
        area->unfenced = false;
        gate_serialise();
    }
    borrow_registers(area, swapped);
    gate_run(area->live, cache_pc);
    struct exit exit = { .kind = area->exit, .subject = general[R8], .target = general[R9] };
    if (exit.kind < EXIT_DOOR) {
        exit.point = *point_numbered(area->point);
        unpark(area, exit.point);
    }
    return_registers(area, exit.point.swapped);
    return exit;
}
