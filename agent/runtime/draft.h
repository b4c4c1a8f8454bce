/* draft.h - the block being translated, as the stages of translate() share it. */
#ifndef RUNTIME_DRAFT_H
#define RUNTIME_DRAFT_H

#include "agent/runtime/emit.h"

enum {
    MAX_INSNS = 48,
    SLACK = 4, /* for a string instruction's steps, or a PLT stub */
};

/* It is finished with before the next in a chain is begun. */
extern struct draft {
    struct block *block;
    struct insn insns[MAX_INSNS + SLACK];
    uint64_t charged[MAX_INSNS + SLACK]; /* the address that each one's cost goes to */
    unsigned count;
    uint64_t end_pc;     /* where it goes on if its last instruction does not end it */
    uint64_t return_pc;  /* of a call */
    unsigned call_index; /* a fault in a PLT stub that was run in place restarts the call */
    bool loads_sp;
    struct point points[3 * (MAX_INSNS + SLACK)];
    struct progress now; /* at the instruction being emitted */
} draft;

/* choose.c */

void draft_choose(const struct block *block);
/* A stub that can be run in place is [endbr64] jmp [rip + slot]. Returns how many instructions. */
unsigned draft_decode_stub(const struct region *region, uint64_t app_pc, struct insn stub[2]);
bool draft_append_stub(const struct region *region, uint64_t app_pc, uint64_t charged);

/* translate.c: where the emitting has got to. */

void draft_stand_at(unsigned index, uint64_t app_pc);
/* A way out of the block at the instruction where it stands, `index`, which has then run. */
struct exit draft_exit(unsigned index, enum exit_kind kind, enum route route, uint64_t target);

/* copy.c */

void copy_check(struct block *block);
/* Any instruction that the block goes on from. */
void copy_insn(unsigned index);
/* One that needs nothing but its RIP-relative operand put right. */
void copy_verbatim(const struct insn *insn);

/* endings.c */

/* The last instruction, and the way out after it. */
void draft_emit_ending(int budget);
void draft_leave(const struct exit *exit);

#endif
