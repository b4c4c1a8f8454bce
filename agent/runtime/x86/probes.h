/* probes.h - planning and emitting a block's simulation (see count/caches.h). Hits are handled in
 * line; misses are left to misses.h. All of it is for the block that is being emitted. */
#ifndef AGENT_RUNTIME_X86_PROBES_H
#define AGENT_RUNTIME_X86_PROBES_H

#include "agent/runtime/count/caches.h"
#include "agent/runtime/x86/draft.h"
#include "agent/runtime/x86/emit.h"

static inline bool probes_are_on(void)
{
    return process_has_probes() && graph.function->variant != VARIANT_STANDBY;
}

enum { MAX_PLANNED_INSNS = MAX_BLOCK_INSNS + SLACK_INSNS };

extern struct plan {
    struct block_probes *block;
    const struct insn *insns;
    struct plan_step {
        uint16_t written; /* but for rsp, where sp_moved tells how */
        uint16_t saves;
        uint8_t first_saved;
        bool due; /* the waiting probes are to run before it */
    } steps[MAX_PLANNED_INSNS + 1];
} plan;

/* Fills in the plan: the block's probes, where they run, and the registers saved for them. */
void probes_plan(const struct graph_block *block);

/* Before an instruction: catches up with those completed, if that is due. */
void probes_emit_due(const struct graph_block *block, unsigned index);
/* Once its registers are swapped in: copies those that its probes will need. */
void probes_emit_saves(unsigned index);
/* At the block's end: catches up, and moves the clock on. */
void probes_emit_rest(bool jumped, unsigned live_flags);
void probes_emit_routines(struct stream *a);

#endif
