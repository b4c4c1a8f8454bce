/* emit.h - the code that the translator adds. Under the lock, between decode_begin() and
 * decode_end(). All of it goes at the current hot position unless it says otherwise.
 *
 * Between instructions of the program, every register is the program's except r11, which holds the
 * running count of instructions; the program's r11 is swapped in where it is used. Flags are
 * clobbered only where the program is sure to write them before reading. Nothing is written to the
 * program's stack that it would not have written itself. */
#ifndef RUNTIME_EMIT_H
#define RUNTIME_EMIT_H

#include "agent/runtime/blocks.h"
#include "agent/runtime/decode.h"

/* How many blocks may be translated ahead of need, so that one falls into the next. */
enum { CHAIN_BUDGET = 4 };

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

static inline struct mem running_count(unsigned column)
{
    return gs(AREA(running) + column * sizeof(int64_t));
}

static inline size_t edge_counter(uint32_t edge)
{
    return process.layout.edge_counts + edge * sizeof(int64_t);
}

/* routines.c: code that all blocks share. */
void emit_routines(void);
/* The rest of a return whose address is in rcx, with rcx and rdx spilled. `edge` may be 0. */
void emit_popped_return(uint32_t edge);

/* translate.c: blocks. */

/* Drops the block that another thread may have been making when this process was forked. */
void translate_open(void);
/* Translates the block at app_pc, whose first instruction must not be truncated. */
struct block *translate(struct region *region, uint64_t app_pc, enum variant variant, bool step,
                        int budget);
/* Whether a jump from `from` to a PLT stub can run the stub in place; and doing so. */
bool translate_takes_stub(const struct region *region, uint64_t app_pc);
void translate_stub(struct region *region, uint64_t app_pc, enum variant variant, uint64_t from);
/* Where such a stub finds its target; and in *count, how many instructions it has. Else 0. */
uint64_t translate_stub_slot(const struct region *region, uint64_t app_pc, unsigned *count);
/* Notes that the next instruction emitted may fault, with these registers spilled. */
void translate_mark(unsigned spilled);

/* edges.c: leaving a block. */

/* A cold stub that leaves the cache with a copy of *exit, which `kept` (may be NULL) points to. */
uint64_t emit_exit(const struct exit *exit, struct exit **kept);
/* A jump to such a stub, which can be linked later. */
void emit_linkable(const struct exit *exit, enum condition cc);
void emit_swap(bool to_program);
/* Counts a block's instructions up to an exit. `edge` is the counter, or 0 if another counts it. */
void emit_count(const struct exit *exit, uint32_t edge, unsigned live_flags);
/* The edge record for an exit. */
uint32_t exit_edge(const struct exit *exit, unsigned flags);
/* All of an edge: counts, polls, and goes on to its target. */
void emit_edge(const struct exit *exit, int budget);
/* Goes to app_pc from code in the region `from`. */
void emit_goto(struct region *from, uint64_t app_pc, enum variant variant, uint32_t site,
               int budget);
/* The same, for a target in another region's stable code. */
void emit_far_goto(uint64_t app_pc, enum variant variant, uint32_t site);
/* Lets indirect jumps find app_pc. */
void emit_jump_target(struct region *region, uint64_t app_pc, enum variant variant);
/* Whether a jump to app_pc from outside its function or stub counts as a call. */
bool is_call_target(const struct region *region, uint64_t app_pc);

static inline bool may_link(const struct region *from, const struct region *to)
{
    return to == from || to->unstable;
}

/* calls.c: the shadow stack. */

void emit_push_address(uint64_t app_pc);
void emit_direct_call(const struct exit *exit, uint64_t return_pc, int budget);
/* The target is in rcx, which is spilled. */
void emit_indirect_call(const struct exit *exit, uint64_t return_pc, int budget);
/* A jump that is a call from `site`, or from area->site if that is SITE_NONE. */
void emit_tail_call(struct region *from, uint64_t app_pc, enum variant variant, uint32_t site);
/* The code that a call from the region `from` should be linked to. */
uint64_t emit_call_link(struct region *from, struct function *function, enum variant variant);
/* Where in recent_slots the call belongs whose frame is at rsp + frame. */
void emit_recent_slot_number(struct x86 *a, enum reg to, int32_t frame);
/* Lets indirect calls find a function. */
void emit_call_target(struct function *function, enum variant variant);

#endif
