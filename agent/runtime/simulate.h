/* simulate.h - the caches and branch predictors, driven from translated code. The results equal
 * those of agent/model/'s plain simulators.
 *
 * Each thing to simulate is a probe. A probe runs after its instruction, once that can no longer
 * fault, and where the flags are dead: so probes wait, and are caught up with before the comparison
 * that leads to a branch, or on the edge. An address is worked out from the registers as they then
 * are, allowing for pushes and pops, or from copies saved before they changed. Hits are handled
 * inline; misses call into C.
 *
 * A hit stamps its line with the time. r11 is the clock, which moves on at each edge, and a probe
 * adds its order within the block. The clock's low byte is the branch predictor's history. */
#ifndef RUNTIME_SIMULATE_H
#define RUNTIME_SIMULATE_H

#include "agent/runtime/blocks.h"
#include "agent/runtime/decode.h"

enum {
    MAX_SIMULATED_INSNS = 32,
    CLOCK_STEP = 512, /* for each instruction, and each probe */
    /* These keep the ledger's lanes from overflowing. */
    STEPS_UNSETTLED = 1 << 18,
    UNPOLLED_BYTES = 1 << 14,
};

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

/* Its misses go to `meter`, and those of the last level to the next. */
struct probe {
    uint64_t address; /* or displacement; from rsp, as that was at the block's entry */
    union {
        uint32_t code_lines[2]; /* where the times of a fetch's lines are in the area */
        struct {
            int32_t low, high; /* the bytes that a run spans, from its first access */
        };
    };
    uint32_t meter;
    uint8_t kind, insn, size;
    uint8_t base, index, scale;
    uint8_t orders[2]; /* of an access, or of each line of a fetch */
    /* Accesses that follow each other, at fixed distances within a line's length, are a run. They
     * all hit if its two ends do. The first has the number of probes in it, and the rest have 0. */
    uint8_t run;
    bool address32 : 1, fs : 1;
    bool continues : 1; /* a fetch that starts in the line where the last one ended */
};

static inline bool probe_is_access(const struct probe *probe)
{
    return probe->kind == PROBE_READ || probe->kind == PROBE_WRITE;
}

static inline bool simulate_is_on(void)
{
    return process.layout.lanes;
}

static inline bool simulate_counts(enum event event)
{
    return process.layout.column_of[event] >= 0;
}

/* plan.c: what to simulate, and when. Only for the block that is being translated. */

void simulate_forget_lines(void);
bool simulate_is_dynamic(const struct insn *insn);
/* Fills in the block's probes and the traits, and narrows the registers that each writes. */
void simulate_plan(struct block *block, struct insn *insns, struct arena_traits *traits);
/* How far pushes, pops and constants have moved rsp before an instruction. */
int16_t simulate_sp_moved(const struct block *block, unsigned index);
/* Whether the waiting probes are to run before an instruction. */
bool simulate_is_due(const struct block *block, unsigned index);
/* Copies the registers that the instruction's probes will need. */
void simulate_emit_saves(const struct block *block, unsigned index);

/* probes.c: their code. */

void simulate_emit_dynamic(struct block *block);
/* Catches up with the instructions completed, if that is due. */
void simulate_emit_due(const struct block *block, struct progress *now);
/* Catches up as far as an exit, adds to the ledger, and to the counter of `edge` unless that is 0.
 */
void simulate_emit_edge(const struct exit *exit, uint32_t edge, unsigned live_flags);
/* The same, and all the rest of a return. */
void simulate_emit_return(const struct exit *exit, uint32_t edge);
void simulate_emit_routines(struct x86 *a);

/* caches.c: while running. */

/* Gives a thread empty caches and predictors. */
void simulate_open(struct thread *t);
/* What the inline tests could not settle. These run on the shadow stack, below its top. */
void simulate_fetch(struct thread *t, const struct probe *probe, uint64_t clock);
void simulate_access(struct thread *t, const struct probe *probe, uint64_t clock, uint64_t address);
void simulate_run(struct thread *t, const struct probe *first, uint64_t clock, uint64_t address);
/* The instruction of a block of one, which is about to run with t's registers. */
void simulate_dynamic(struct thread *t, const struct block *block);
/* The probes that are waiting in a block that a fault has kept from reaching any edge. */
void simulate_cut_short(struct thread *t, const struct block *block, struct progress at);

#endif
