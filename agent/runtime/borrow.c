/* The borrowed registers: swapping the program's values in and out. See emit.h. */
#include "agent/runtime/emit.h"
#include "agent/runtime/simulate.h"

static bool is_scratch(enum reg r)
{
    return r <= R9;
}

/* Where the translator's value waits while the program has the register. */
static size_t home(enum reg r)
{
    return r == R10 ? AREA(top) : simulate_is_on() ? AREA(clock) : AREA(ledger.words);
}

static void swap_in(struct x86 *a, enum reg r)
{
    if (!is_scratch(r))
        x86_store(a, gs(home(r)), r);
    emit_unspill(a, r);
}

static void swap_out(struct x86 *a, enum reg r)
{
    if (!(code.unchanged >> r & 1))
        emit_spill(a, r);
    if (!is_scratch(r))
        x86_load(a, r, gs(home(r)));
}

void emit_swap(unsigned swapped)
{
    for (unsigned changing = swapped ^ code.swapped; changing; changing &= changing - 1) {
        enum reg r = __builtin_ctz(changing);
        (swapped >> r & 1 ? swap_in : swap_out)(&code.hot, r);
    }
    code.unchanged = (code.unchanged | ~code.swapped) & swapped;
    code.swapped = swapped;
}

void emit_borrow(unsigned registers)
{
    emit_swap(code.swapped & ~registers);
}

void emit_park(enum reg r)
{
    if (code.swapped >> R8 & 1)
        emit_spill(&code.hot, r);
    else
        x86_move(&code.hot, R8, r);
}

void emit_unpark(enum reg r)
{
    if (code.swapped >> R8 & 1)
        emit_unspill(&code.hot, r);
    else
        x86_move(&code.hot, r, R8);
}

void emit_park_flags(void)
{
    emit_borrow(1 << R8);
    emit_park(RAX);
    x86_flags_to_ax(&code.hot);
}

void emit_unpark_flags(struct x86 *a, unsigned live_flags)
{
    if (live_flags)
        x86_flags_from_ax(a);
    x86_move(a, RAX, R8);
}

void emit_enter_shadow(struct x86 *a)
{
    if (code.swapped >> R10 & 1)
        swap_out(a, R10);
    x86_exchange(a, RSP, R10);
}

void emit_leave_shadow(struct x86 *a)
{
    x86_exchange(a, RSP, R10);
    if (code.swapped >> R10 & 1)
        emit_unspill(a, R10);
}

void borrow_registers(struct thread *t, unsigned swapped)
{
    uint64_t *general = t->registers.general;
    for (enum reg r = R8; r <= R11; r++) {
        t->area->spill[r] = general[r];
        if (!(swapped >> r & 1) && !is_scratch(r))
            general[r] = *(uint64_t *)in_area(t->area, home(r));
    }
}

void return_registers(struct thread *t, struct progress at)
{
    uint64_t *general = t->registers.general;
    if (at.parked != REG_NONE)
        general[at.parked] = at.swapped >> R8 & 1 ? t->area->spill[at.parked] : general[R8];
    for (enum reg r = R8; r <= R11; r++) {
        if (at.swapped >> r & 1)
            continue;
        if (!is_scratch(r))
            *(uint64_t *)in_area(t->area, home(r)) = general[r];
        general[r] = t->area->spill[r];
    }
}
