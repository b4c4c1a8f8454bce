/* Choosing the instructions of a block. */
#include "agent/runtime/draft.h"
#include "agent/runtime/simulate.h"

enum {
    MAX_BRANCHES = 6,
    MAX_BRANCHES_SIMULATED = 4, /* each edge repeats the simulation of all that came before it */
    FOLLOW_BYTES = 1 << 20,
};

static void append(const struct insn *insn, uint64_t charged)
{
    draft.insns[draft.count] = *insn;
    draft.charged[draft.count++] = charged;
    draft.loads_sp |= insn->loads_sp;
}

unsigned draft_decode_stub(const struct region *region, uint64_t app_pc, struct insn stub[2])
{
    if (region->unstable || region->withdrawn || !region_holds(region, app_pc) ||
        process.header->debugging)
        return 0;
    if (!extent_is_skipped(region_extent(region, app_pc)))
        return 0;
    decode(region, app_pc, &stub[0]);
    unsigned last = memcmp(stub[0].bytes, "\xf3\x0f\x1e\xfa", 4) == 0;
    if (last)
        decode(region, app_pc + stub[0].length, &stub[1]);
    stub[0].kind = last ? INSN_SKIPPED : stub[0].kind;
    return stub[last].kind == INSN_JUMP_INDIRECT && stub[last].rip_relative ? last + 1 : 0;
}

bool draft_append_stub(const struct region *region, uint64_t app_pc, uint64_t charged)
{
    struct insn stub[2];
    unsigned count = draft_decode_stub(region, app_pc, stub);
    for (unsigned i = 0; i < count; i++)
        append(&stub[i], charged);
    return count > 0;
}

/* Test the count; take one step; go round again. */
static void append_string_loop(const struct insn *insn)
{
    struct insn part = *insn;
    part.kind = INSN_STRING_TEST;
    part.target = insn->app_pc + insn->length;
    append(&part, insn->app_pc);
    part.kind = INSN_STRING_STEP;
    part.phantom = true;
    append(&part, insn->app_pc);
    part.kind = insn->kind == INSN_REPEAT_COMPARE ? INSN_BRANCH : INSN_JUMP;
    part.target = insn->app_pc;
    append(&part, insn->app_pc);
}

static bool may_follow(const struct block *block, const struct insn *jump)
{
    return !block->checked && !block->step && !process.config.collect_jumps &&
           jump->target > jump->app_pc && jump->target - block->app_pc < FOLLOW_BYTES &&
           region_holds(block->region, jump->target) &&
           !is_call_target(block->region, jump->target) &&
           !blocks_find(jump->target, block->variant, false);
}

/* Appends one instruction, and moves end_pc on. Returns whether the block may go on. */
static bool take(const struct block *block, const struct insn *insn)
{
    draft.end_pc = insn->app_pc + insn->length;
    if (insn->kind == INSN_REPEAT_COMPARE ||
        (insn->kind == INSN_REPEAT && (simulate_is_on() || insn->address32))) {
        append_string_loop(insn);
        return false;
    }
    append(insn, insn->app_pc);
    struct insn *taken = &draft.insns[draft.count - 1];
    switch (insn->kind) {
    case INSN_JUMP:
        if (!may_follow(block, insn))
            return false;
        taken->kind = INSN_SKIPPED;
        draft.end_pc = insn->target;
        return true;
    case INSN_CALL:
    case INSN_CALL_INDIRECT:
        draft.return_pc = draft.end_pc;
        draft.call_index = draft.count - 1;
        if (insn->kind == INSN_CALL && draft_append_stub(block->region, insn->target, insn->app_pc))
            taken->kind = INSN_SKIPPED;
        return false;
    case INSN_BRANCH:
    case INSN_LOOP:
        return insn->target > insn->app_pc && !blocks_find(draft.end_pc, block->variant, false);
    default:
        return insn->kind < INSN_JUMP;
    }
}

void draft_choose(const struct block *block)
{
    const struct region *region = block->region;
    bool simulated = simulate_is_on();
    unsigned branches = simulated ? MAX_BRANCHES_SIMULATED : MAX_BRANCHES;
    unsigned most = block->step ? 1 : simulated ? MAX_SIMULATED_INSNS : MAX_INSNS;
    while (draft.count < most && branches > 0 && region_holds(region, draft.end_pc)) {
        struct insn insn;
        decode(region, draft.end_pc, &insn);
        bool stops = insn.kind >= INSN_UNSUPPORTED ||
                     (!block->step && debug_has_breakpoint(insn.app_pc, false));
        bool alone = !stops && simulate_is_dynamic(&insn);
        if (stops || (draft.count > 0 && (alone || insn.app_pc + insn.length > region->end)))
            return;
        if (!take(block, &insn) || alone)
            return;
        branches -= insn.kind == INSN_BRANCH || insn.kind == INSN_LOOP;
    }
}
