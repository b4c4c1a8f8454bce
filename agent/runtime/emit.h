/* emit.h - the code that the translator adds. Under the lock, between decode_begin() and
 * decode_end(). All of it goes at the current hot position unless it says otherwise.
 *
 * Translated code borrows the four registers that compilers use least:
 *
 *   r8, r9   scratch
 *   r10      the top of the shadow stack
 *   r11      the running count of instructions; with simulation, the clock
 *
 * The program's values wait in the area's spill slots. One is swapped in where the program uses it,
 * and stays in, from block to block, until the translator needs the register; so a loop swaps
 * nothing. Every block, exit and fault point knows which are swapped. At a function's entry, a
 * landing and the target of an indirect jump, none is.
 *
 * Flags are clobbered only where the program is sure to write them before reading. Nothing is
 * written to the program's stack that it would not have written itself. */
#ifndef RUNTIME_EMIT_H
#define RUNTIME_EMIT_H

#include "agent/runtime/blocks.h"
#include "agent/runtime/decode.h"

/* How many blocks may be translated ahead of need, so that one falls into the next. */
enum { CHAIN_BUDGET = 4 };

#define FRAME(field) ((int32_t)offsetof(struct frame, field))

static inline struct mem spill_slot(enum reg r)
{
    return gs(AREA(spill) + r * sizeof(uint64_t));
}

static inline void emit_spill(struct x86 *a, enum reg r)
{
    x86_store(a, spill_slot(r), r);
}

static inline void emit_unspill(struct x86 *a, enum reg r)
{
    x86_load(a, r, spill_slot(r));
}

static inline struct mem ledger_word(unsigned word)
{
    return gs(AREA(ledger.words) + word * sizeof(uint64_t));
}

static inline struct mem frame_word(unsigned word)
{
    return at(R10, FRAME(words) + (int32_t)(word * sizeof(uint64_t)));
}

static inline size_t edge_counter(uint32_t edge)
{
    return process.layout.edge_counts + edge * sizeof(int64_t);
}

/* borrow.c */

/* Swaps these registers, and only these. */
void emit_swap(unsigned swapped);
/* Makes these the translator's. A scratch register keeps its value too. */
void emit_borrow(unsigned registers);
/* Moves the program's value of another register into r8, or its spill slot if r8 is swapped. */
void emit_park(enum reg r);
void emit_unpark(enum reg r);
/* Puts the program's flags in ax, with rax parked; and brings rax back, and the flags if live. */
void emit_park_flags(void);
void emit_unpark_flags(struct x86 *a, unsigned live_flags);
/* Moves rsp to the shadow stack, to call C, or back; wherever in the code `a` is. */
void emit_enter_shadow(struct x86 *a);
void emit_leave_shadow(struct x86 *a);
/* The same swaps, at run time: between t->registers as C has them and as translated code does. */
void borrow_registers(struct thread *t, unsigned swapped);
void return_registers(struct thread *t, struct progress at);

/* routines.c: code that all blocks share. */

void emit_routines(void);
/* The rest of a return whose address is in r9, with the flags parked. */
void emit_popped_return(void);

/* translate.c: blocks. */

/* Drops the block that another thread may have been making when this process was forked. */
void translate_open(void);
/* Translates the block at app_pc, whose first instruction must not be truncated. It is entered with
 * the registers that are swapped now. */
struct block *translate(struct region *region, uint64_t app_pc, enum variant variant, bool step,
                        int budget);
/* Whether a jump from `from` to a PLT stub can run the stub in place; and doing so. */
bool translate_takes_stub(const struct region *region, uint64_t app_pc);
void translate_stub(struct region *region, uint64_t app_pc, enum variant variant, uint64_t from);
/* Where such a stub finds its target; and in *count, how many instructions it has. Else 0. */
uint64_t translate_stub_slot(const struct region *region, uint64_t app_pc, unsigned *count);
/* Notes that the next instruction emitted may fault, with this register parked, or REG_NONE. */
void translate_mark(enum reg parked);

/* edges.c: leaving a block. */

/* A cold stub that leaves the cache with a copy of *exit, which `kept` (may be NULL) points to. */
uint64_t emit_exit(const struct exit *exit, struct exit **kept);
/* A jump to such a stub, which can be linked later. */
void emit_linkable(const struct exit *exit, enum condition cc);
/* Adds to a counter, through r8, without touching the flags. */
void emit_add_quietly(size_t counter, int32_t amount);
/* Counts and simulates a block up to an exit, leaving r9 alone unless it simulates. `edge` is the
 * counter, or 0 if another counts it. */
void emit_count(const struct exit *exit, uint32_t edge, unsigned live_flags);
/* The edge record for an exit. */
uint32_t exit_edge(const struct exit *exit, unsigned flags);
bool exit_polls(const struct exit *exit);
/* All of an edge: counts, polls, and goes on to its target. */
void emit_edge(const struct exit *exit, int budget);
/* Goes to app_pc from code in the region `from`. */
void emit_goto(struct region *from, uint64_t app_pc, enum variant variant, uint32_t site,
               int budget);
/* The same, for a target in another region's stable code. */
void emit_far_goto(uint64_t app_pc, enum variant variant, uint32_t site);
/* Lets indirect jumps find app_pc. */
void emit_jump_target(struct region *region, uint64_t app_pc, enum variant variant);
/* The region of app_pc, if it is known and code in `from` may be linked to it. */
struct region *regions_seen_from(struct region *from, uint64_t app_pc);
/* Whether a jump to app_pc from outside its function or stub counts as a call. */
bool is_call_target(const struct region *region, uint64_t app_pc);

static inline bool may_link(const struct region *from, const struct region *to)
{
    return to == from || to->unstable;
}

/* calls.c: the shadow stack. */

void emit_push_address(uint64_t app_pc);
/* To exit->target; or, if its kind is EXIT_CALL_MISS, to the address that has just been loaded. */
void emit_call(const struct exit *exit, uint64_t return_pc, int budget);
/* A jump from `site` that is a call. */
void emit_tail_call(struct region *from, uint64_t app_pc, enum variant variant, uint32_t site);
/* The same from the site in area->site, with rcx parked. */
void emit_indirect_tail_call(uint64_t app_pc, enum variant variant);
/* The code that opens a frame for a function, which is made if need be. */
uint64_t emit_entry(struct function *function, enum variant variant);
/* Lets the indirect calls of one site find a function. */
void emit_call_target(struct function *function, enum variant variant, uint32_t site);

#endif
