/* simulate.h - the caches and branch predictors, driven from translated code.
 *
 * A block runs first and is simulated afterwards, on the edge by which it is left, where the flags
 * are usually dead and scratch registers are spilled once for all its accesses. An address is
 * worked out from the registers as they then are, or from copies saved before they changed. Hits
 * are handled inline; misses call into C. The results equal those of agent/model/'s plain
 * simulators. */
#ifndef RUNTIME_SIMULATE_H
#define RUNTIME_SIMULATE_H

#include "agent/runtime/blocks.h"
#include "agent/runtime/decode.h"

enum { MAX_SIMULATED_INSNS = 24 };

enum probe_kind {
    PROBE_FETCH,
    PROBE_READ,
    PROBE_WRITE,
    PROBE_BRANCH,
    PROBE_BRANCH_INVERTED, /* counts as taken when the block goes on */
    PROBE_LOCKED,          /* never counts as taken */
    PROBE_INDIRECT,
    PROBE_DYNAMIC, /* all of an instruction whose accesses are worked out as it runs */
};

/* A source is a register's number, REG_NONE, or FIRST_SAVED plus the number of a saved copy. */
enum { FIRST_SAVED = 16 };

/* One thing to simulate. Its misses go to `meter`, and those of the last level to the next. */
struct probe {
    uint64_t address;       /* or displacement */
    uint32_t code_lines[2]; /* the keys of the lines that a fetch touches */
    uint32_t meter;
    uint8_t kind, insn, size;
    uint8_t base, index, scale;
    bool address32 : 1, fs : 1;
    bool continues : 1; /* a fetch that starts in the line where the last one ended */
};

/* Whether any event needs more than Ir does. */
static inline bool simulate_is_on(void)
{
    return process.config.events & (EVENTS_CACHE | EVENTS_BRANCH | EVENT_BIT(EVENT_GE));
}

/* probes.c: while translating. */

bool simulate_is_dynamic(const struct insn *insn);
/* Fills in the block's probes, the traits, and which registers each instruction must save. */
void simulate_plan(struct block *block, struct insn *insns, struct arena_traits *traits);
void simulate_emit_saves(const struct insn *insn, unsigned index);
void simulate_emit_dynamic(struct block *block);
/* Simulates a block as far as an exit, and adds one to the counter of `edge` unless that is 0.
 * Returns false, having emitted nothing, if there is nothing to simulate. */
bool simulate_emit(const struct exit *exit, uint32_t edge, unsigned live_flags);
void simulate_emit_routine(struct x86 *a);

/* caches.c: while running. */

/* Gives a thread empty caches and predictors. */
void simulate_open(struct thread *t);
/* An access that the inline test could not settle. Runs on the shadow stack, below its top. */
void simulate_access(struct thread_area *area, uint64_t address, const struct probe *probe);
/* The instruction of a block of one, which is about to run with t's registers. */
void simulate_dynamic(struct thread *t, const struct block *block);
/* The first `completed` instructions of a block that a fault has kept from reaching any edge. */
void simulate_cut_short(struct thread *t, const struct block *block, unsigned completed);

#endif
