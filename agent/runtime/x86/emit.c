#include "agent/runtime/x86/emit.h"

#include "agent/runtime/x86/shape.h"

struct emitter emitter;

static bool is_scratch(enum reg r)
{
    return r <= R9;
}

/* Where the translator's value waits while the program has the register. */
static struct mem home(enum reg r)
{
    return gs(r == TOP ? AREA(top) : AREA(clock));
}

static void give_up(enum reg r)
{
    if (!is_scratch(r))
        x86_store(emitter.out, home(r), r);
}

static void swap_in(enum reg r)
{
    give_up(r);
    x86_load(emitter.out, r, spill_slot(r));
}

static void swap_out(enum reg r)
{
    if (!(emitter.unchanged >> r & 1))
        x86_store(emitter.out, spill_slot(r), r);
    if (!is_scratch(r))
        x86_load(emitter.out, r, home(r));
}

void emit_swap(unsigned swapped)
{
    for (unsigned changing = swapped ^ emitter.swapped; changing; changing &= changing - 1) {
        enum reg r = __builtin_ctz(changing);
        (swapped >> r & 1 ? swap_in : swap_out)(r);
    }
    emitter.unchanged = (emitter.unchanged | ~emitter.swapped) & swapped;
    emitter.swapped = swapped;
}

void emit_borrow(unsigned registers)
{
    emit_swap(emitter.swapped & ~registers);
}

enum reg emit_borrow_scratch(void)
{
    enum reg r = is_swapped(R8) && (!is_swapped(R9) || emitter.unchanged >> R9 & 1) ? R9 : R8;
    emit_borrow(1 << r);
    return r;
}

/* A register that is only set keeps the translator's value until then, so a fault finds it there.
 * r8 may be needed to park another. */
void emit_swap_for(const struct shape *shape)
{
    unsigned only_set =
        shape->rip_relative && shape->lea_to == REG_NONE ? shape->sets & ~(1 << R8) : shape->sets;
    unsigned taken = only_set & BORROWED & ~emitter.swapped;
    emit_swap((emitter.swapped | (shape->uses & BORROWED)) & ~taken);
    if (taken)
        give_up(__builtin_ctz(taken));
}

void emit_note_run(const struct shape *shape)
{
    emitter.swapped |= shape->uses & BORROWED;
    emitter.unchanged &= ~shape->writes;
}

void emit_park(enum reg r)
{
    if (is_swapped(R8))
        x86_store(emitter.out, spill_slot(r), r);
    else
        x86_move(emitter.out, R8, r);
}

void emit_unpark(enum reg r)
{
    if (is_swapped(R8))
        x86_load(emitter.out, r, spill_slot(r));
    else
        x86_move(emitter.out, r, R8);
}

void emit_park_flags(struct stream *a, enum reg scratch)
{
    x86_move(a, scratch, RAX);
    x86_flags_to_ax(a);
    x86_store32(a, gs(AREA(flags)), RAX);
    x86_move(a, RAX, scratch);
}

void emit_unpark_flags(struct stream *a, enum reg scratch)
{
    x86_move(a, scratch, RAX);
    x86_load_narrow(a, DWORD, RAX, gs(AREA(flags)));
    x86_flags_from_ax(a);
    x86_move(a, RAX, scratch);
}

uint32_t emit_point(enum reg parked)
{
    struct point point = emitter.now;
    point.cache_offset = code_offset(emitter.out->cache_pc);
    point.swapped = emitter.swapped >> R8;
    point.parked = parked;
    return point_add(emitter.hot, point);
}

void emit_exit(struct stream *a, enum exit_kind kind)
{
    x86_store32_value(a, gs(AREA(exit)), kind);
    x86_jump(a, CC_ALWAYS, code.routines.exit);
}

uint64_t emit_point_exit(enum exit_kind kind, uint32_t point)
{
    uint64_t stub = emitter.cold->cache_pc;
    x86_store32_value(emitter.cold, gs(AREA(point)), point);
    emit_exit(emitter.cold, kind);
    return stub;
}
