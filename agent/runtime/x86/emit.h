/* emit.h - where the emitting of a unit has got to, and the pieces that all of it is made of. Under
 * the lock.
 *
 * Translated code borrows the four registers that compilers use least:
 *
 *   r8, r9   scratch
 *   r10      the top frame
 *   r11      the instructions that its call has run; where the process is wide, the clock of the
 *            simulated caches
 *
 * The program's values wait in the area's spill slots. One is swapped in where the program uses it,
 * and stays in, from block to block, until the translator needs the register. Outside a unit none
 * is swapped.
 *
 * Flags are clobbered only where the program is sure to write them before reading; elsewhere they
 * are first parked in the area. Nothing is written to the program's stack that it would not have
 * written itself. */
#ifndef AGENT_RUNTIME_X86_EMIT_H
#define AGENT_RUNTIME_X86_EMIT_H

#include "agent/runtime/cache/units.h"
#include "agent/runtime/x86/decode.h"
#include "agent/runtime/x86/exits.h"

#define TOP R10
#define CLOCK R11

extern struct emitter {
    struct stream *out; /* where code goes now */
    struct stream *cold;
    unsigned swapped, unchanged; /* the second still equal their spill slots */
    struct point now;
    bool hot;
} emitter;

#define FRAME(field) ((int32_t)offsetof(struct frame, field))
#define NODE(field) offsetof(struct node, field)

static inline struct mem spill_slot(enum reg r)
{
    return gs(AREA(spill) + r * sizeof(uint64_t));
}

static inline struct mem frame_cost(enum reg frame, unsigned column)
{
    return at(frame, FRAME(cost) + (int32_t)(column * sizeof(int64_t)));
}

static inline bool is_swapped(unsigned r)
{
    return emitter.swapped >> r & 1;
}

/* Swaps these registers, and only these. */
void emit_swap(unsigned swapped);
/* Makes these the translator's. */
void emit_borrow(unsigned registers);
/* Returns a scratch register that is. */
enum reg emit_borrow_scratch(void);
/* Swaps in what an instruction uses, and then notes that it has run. */
void emit_swap_for(const struct shape *shape);
void emit_note_run(const struct shape *shape);

/* Moves the program's value of another register into r8, or its spill slot if r8 is swapped. */
void emit_park(enum reg r);
void emit_unpark(enum reg r);
/* Copies the flags to the area, and back, by way of a scratch register. */
void emit_park_flags(struct stream *a, enum reg scratch);
void emit_unpark_flags(struct stream *a, enum reg scratch);

/* Notes that the next instruction is a point, with this register parked, or REG_NONE. Returns its
 * number. Only in the stream of the unit's blocks. */
uint32_t emit_point(enum reg parked);
/* Leaves the cache. */
void emit_exit(struct stream *a, enum exit_kind kind);
/* Cold code that leaves it at a point. */
uint64_t emit_point_exit(enum exit_kind kind, uint32_t point);

#endif
