/* Planning a block's simulation: its probes, where they run, and the registers saved for them. */
#include "agent/model/insn.h"
#include "agent/runtime/emit.h"
#include "agent/runtime/map.h"
#include "agent/runtime/simulate.h"

enum {
    MOST_INSNS = MAX_SIMULATED_INSNS + 4,
    MAX_PROBES = MOST_INSNS * (MODEL_MAX_ACCESSES + 2),
    MAX_RUN = 24,
    MAX_SP_STEP = 512, /* so that a block's steps add up to 16 bits */
    NOT_SAVED = 0,
};
_Static_assert(MAX_PROBES <= UINT8_MAX, "probe_count");

struct step {
    uint16_t written; /* but for rsp, where sp_moved tells how */
    uint16_t saves;
    int16_t sp_moved;
    uint8_t first_saved;
    bool due;
};

static struct {
    const struct block *block;
    struct probe probes[MAX_PROBES];
    unsigned count;
    struct step steps[MOST_INSNS + 1];
} plan;

static struct map code_lines; /* their numbers, by address / line size */

void simulate_forget_lines(void)
{
    code_lines = (struct map){ 0 };
    plan.block = NULL;
}

static uint16_t registers_written(const ZydisDecodedInstruction *decoded,
                                  const ZydisDecodedOperand *operands)
{
    uint16_t written = 0;
    for (const ZydisDecodedOperand *o = operands; o < operands + decoded->operand_count; o++) {
        if (o->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(o->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        unsigned r = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, o->reg.value) -
                     ZYDIS_REGISTER_RAX;
        written |= r <= R15 ? 1 << r : 0;
    }
    /* Zydis does not list the pointers of every string instruction. */
    return decoded->meta.category == ZYDIS_CATEGORY_STRINGOP
               ? written | 1 << RSI | 1 << RDI | 1 << RCX
               : written;
}

/* What the instruction adds to rsp, if that is a small constant; else 0. */
static int sp_step(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands)
{
    bool to_sp = operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                 ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64,
                                                  operands[0].reg.value) == ZYDIS_REGISTER_RSP;
    bool whole = decoded->operand_width == 64;
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return -8;
    case ZYDIS_MNEMONIC_RET:
        return 8;
    case ZYDIS_MNEMONIC_PUSH:
        return whole ? -8 : 0;
    case ZYDIS_MNEMONIC_POP:
        return whole && !to_sp ? 8 : 0;
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        if (!to_sp || !whole || operands[1].type != ZYDIS_OPERAND_TYPE_IMMEDIATE ||
            operands[1].imm.value.u + MAX_SP_STEP > 2ul * MAX_SP_STEP)
            return 0;
        return (int)operands[1].imm.value.s * (decoded->mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1);
    default:
        return 0;
    }
}

/* Fills in the registers that it writes before its block's edge is reached, and the next sp_moved.
 */
static void describe(const struct insn *insn, struct model_insn *model, struct step *step)
{
    static ZydisDecodedInstruction decoded;
    static ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    *model = (struct model_insn){ 0 };
    step[1] = (struct step){ .sp_moved = step->sp_moved };
    if (insn->kind == INSN_CLIENT_REQUEST)
        return;
    decode_fully(insn->bytes, &decoded, operands);
    model_describe(&decoded, operands, insn->app_pc, model);
    int moved = sp_step(&decoded, operands);
    step[1].sp_moved = (int16_t)(step->sp_moved + moved);
    if (insn->kind == INSN_ABORT)
        step->written = 1 << RAX;
    else if (insn->kind != INSN_SKIPPED && insn->kind < INSN_ABORT)
        step->written = registers_written(&decoded, operands) & ~(moved ? 1 << RSP : 0);
}

bool simulate_is_dynamic(const struct insn *insn)
{
    /* Only xsave and its kin, and vector instructions, can be; this spares the rest a decoding. */
    bool possible = false;
    for (unsigned i = 0; i < insn->length && i < 4; i++)
        possible |= insn->bytes[i] == 0x0f || insn->bytes[i] == 0x62 ||
                    (insn->bytes[i] | 1) == 0xc5 || insn->bytes[i] == 0xc8 ||
                    insn->bytes[i] == 0xd7;
    if (!simulate_counts(EVENT_DR) || !possible || insn->kind != INSN_PLAIN)
        return false;
    struct model_insn model;
    describe(insn, &model, (struct step[2]){ 0 });
    return model.dynamic;
}

static struct probe *add_probe(const struct block *block, unsigned index, enum probe_kind kind,
                               uint64_t address, const uint8_t *events, unsigned event_count)
{
    struct probe *probe = &plan.probes[plan.count++];
    *probe = (struct probe){ .address = address,
                             .kind = kind,
                             .insn = index,
                             .base = REG_NONE,
                             .index = REG_NONE,
                             .meter = process.header->meter_count };
    for (unsigned i = 0; i < event_count && block->variant == VARIANT_COUNT; i++)
        record_meter(block->first_insn + index, events[i]);
    return probe;
}

#define ADD_PROBE(block, index, kind, address, ...)                    \
    add_probe(block, index, kind, address, (uint8_t[]){ __VA_ARGS__ }, \
              sizeof((uint8_t[]){ __VA_ARGS__ }))

/* Only lines of one set need their order told. */
static unsigned earlier_lines_in_set(uint64_t line, const struct probe *probe)
{
    const struct cache_geometry *g = &process.config.caches[CACHE_I1];
    unsigned line_bits = __builtin_ctz(g->line_size), count = 0;
    uint64_t set_mask = g->size / g->line_size / g->ways - 1;
    for (const struct probe *p = plan.probes; p <= probe; p++) {
        uint64_t last = p < probe ? (p->address + p->size - 1) >> line_bits : line - 1;
        for (uint64_t l = (p->address >> line_bits) + p->continues;
             p->kind == PROBE_FETCH && l <= last; l++)
            count += ((l ^ line) & set_mask) == 0;
    }
    return count;
}

static void plan_code_lines(struct probe *probe, unsigned length)
{
    const struct arena_layout *l = &process.layout;
    probe->size = length;
    for (int i = 0; i < 2; i++) {
        uint64_t line =
            (probe->address + i * (length - 1ul)) / process.config.caches[CACHE_I1].line_size;
        void **time = map_at(&code_lines, line);
        if (!*time)
            *time = (void *)(l->code_lines + code_lines.count * sizeof(uint64_t));
        probe->code_lines[i] = (uintptr_t)*time;
        probe->orders[i] = earlier_lines_in_set(line, probe);
    }
    if (code_lines.count > l->max_edges - l->max_edges / 16)
        process_leave(LEAVE_MEMORY_CAP, probe->address);
}

static void plan_fetch(const struct block *block, const struct insn *insns, unsigned index)
{
    const struct insn *insn = &insns[index];
    uint64_t line_size = process.config.caches[CACHE_I1].line_size;
    uint64_t previous = index ? (insn[-1].app_pc + insn[-1].length - 1) / line_size : 0;
    bool continues = insn->app_pc / line_size == previous;
    if (insn->phantom || (continues && (insn->app_pc + insn->length - 1) / line_size == previous))
        return;
    struct probe *probe =
        ADD_PROBE(block, index, PROBE_FETCH, insn->app_pc, EVENT_I1MR, EVENT_ILMR);
    probe->continues = continues;
    plan_code_lines(probe, insn->length);
}

static void plan_accesses(const struct block *block, unsigned index, const struct model_insn *model,
                          struct arena_traits *traits)
{
    for (const struct model_access *m = model->accesses; m < model->accesses + model->access_count;
         m++) {
        struct probe *probe =
            m->write ? ADD_PROBE(block, index, PROBE_WRITE, m->displacement, EVENT_D1MW, EVENT_DLMW)
                     : ADD_PROBE(block, index, PROBE_READ, m->displacement, EVENT_D1MR, EVENT_DLMR);
        probe->size = m->size;
        probe->base = m->base, probe->index = m->index, probe->scale = m->scale ? m->scale : 1;
        probe->address32 = m->address32, probe->fs = m->fs;
        traits->writes += m->write;
        traits->reads += !m->write;
    }
}

static void plan_branch(const struct block *block, const struct insn *insn, unsigned index,
                        const struct model_insn *model, struct arena_traits *traits)
{
    enum probe_kind kind = PROBE_BRANCH;
    if (insn->kind == INSN_STRING_TEST)
        kind = model->repeat == MODEL_REPEAT_COUNT ? PROBE_BRANCH_INVERTED : PROBE_BRANCH;
    else if (insn->phantom ? insn->kind != INSN_BRANCH : model->branch == MODEL_BRANCH_NONE)
        return;
    else if (model->branch == MODEL_BRANCH_LOCKED)
        kind = PROBE_LOCKED;
    else if (model->branch == MODEL_BRANCH_INDIRECT)
        kind = PROBE_INDIRECT;
    traits->indirect = kind == PROBE_INDIRECT;
    traits->conditional = kind != PROBE_INDIRECT;
    ADD_PROBE(block, index, kind, insn->app_pc, kind == PROBE_INDIRECT ? EVENT_BIM : EVENT_BCM);
}

static uint16_t registers_of(const struct probe *probe)
{
    return (probe->base <= R15 ? 1 << probe->base : 0) |
           (probe->index <= R15 ? 1 << probe->index : 0);
}

static bool may_leave(const struct insn *insn)
{
    return insn->kind != INSN_PLAIN && insn->kind != INSN_SKIPPED &&
           insn->kind != INSN_STRING_STEP && insn->kind != INSN_PUSH_PC;
}

/* Probes run at the last chance before a branch, so that its edges need not each repeat them; and
 * before a register that they need is overwritten, if they can. */
static void plan_catching_up(const struct insn *insns, unsigned count)
{
    bool flags_dead[MOST_INSNS], before_branch = false;
    unsigned live = ARITHMETIC_FLAGS;
    for (unsigned i = count; i-- > 0;) {
        live = may_leave(&insns[i]) ? ARITHMETIC_FLAGS
                                    : (live & ~insns[i].flags_written) | insns[i].flags_read;
        flags_dead[i] = !live && !process.header->debugging;
        plan.steps[i].due = before_branch && flags_dead[i];
        before_branch = (before_branch && !flags_dead[i]) || insns[i].kind == INSN_BRANCH;
    }

    const struct probe *probe = plan.probes, *end = plan.probes + plan.count;
    for (unsigned i = 0, needed = 0; i < count; i++) {
        plan.steps[i].due |= flags_dead[i] && plan.steps[i].written & needed;
        needed = plan.steps[i].due ? 0 : needed;
        for (; probe < end && probe->insn == i; probe++)
            needed |= registers_of(probe);
        needed &= ~plan.steps[i].written; /* they will have been saved */
    }
}

/* Points a probe at a saved copy of each register that changes while it waits. One copy serves
 * until the register next changes. */
static void plan_saves(unsigned count)
{
    uint16_t changes[MOST_INSNS + 1] = { 0 };
    for (unsigned i = count; i-- > 0;)
        changes[i] = plan.steps[i].written | (plan.steps[i + 1].due ? 0 : changes[i + 1]);

    uint8_t copies[16] = { NOT_SAVED };
    struct probe *probe = plan.probes, *end = plan.probes + plan.count;
    for (unsigned i = 0, saved = 0; i < count; i++) {
        struct step *step = &plan.steps[i];
        uint16_t needed = 0;
        for (const struct probe *p = probe; p < end && p->insn == i; p++)
            needed |= registers_of(p);
        step->first_saved = saved;
        for (unsigned wanted = needed & changes[i]; wanted; wanted &= wanted - 1) {
            unsigned r = __builtin_ctz(wanted);
            if (copies[r] == NOT_SAVED) {
                copies[r] = FIRST_SAVED + saved++;
                step->saves |= 1 << r;
            }
        }
        for (; probe < end && probe->insn == i; probe++) {
            if (probe->base <= R15 && changes[i] >> probe->base & 1)
                probe->base = copies[probe->base];
            if (probe->index <= R15 && changes[i] >> probe->index & 1)
                probe->index = copies[probe->index];
            probe->address += probe->base == RSP ? step->sp_moved : 0;
        }
        unsigned changed = step->written | (step[1].sp_moved != step->sp_moved) << RSP;
        for (; changed; changed &= changed - 1)
            copies[__builtin_ctz(changed)] = NOT_SAVED;
    }
}

/* Whether the next access can join a run, which is then made to span it. */
static bool extend_run(struct probe *first, const struct probe *next, const struct insn *insns)
{
    const struct cache_geometry *g = &process.config.caches[CACHE_D1];
    int64_t distance = (int64_t)(next->address - first->address);
    int64_t low = distance < first->low ? distance : first->low;
    int64_t high = distance + next->size > first->high ? distance + next->size : first->high;
    if (next->base != first->base || next->index != first->index || next->scale != first->scale ||
        next->fs != first->fs || next->address32 || first->address32 || !fits_int32(distance) ||
        high - low > g->line_size || g->size / g->line_size == g->ways || next - first >= MAX_RUN)
        return false;
    for (unsigned i = first->insn; i < next->insn; i++)
        if (may_leave(&insns[i]) || plan.steps[i + 1].due)
            return false;
    /* The slow path takes in the fetches between, which must then be sure to hit. */
    for (const struct probe *probe = first; probe < next; probe++)
        if (probe->kind == PROBE_FETCH && (probe->orders[0] || probe->orders[1]))
            return false;
    first->low = (int32_t)low;
    first->high = (int32_t)high;
    first->run = next - first + 1;
    return true;
}

static void plan_runs(const struct insn *insns)
{
    struct probe *first = NULL;
    unsigned order = 0;
    for (struct probe *probe = plan.probes; probe < plan.probes + plan.count; probe++) {
        if (!probe_is_access(probe) || (first && extend_run(first, probe, insns)))
            continue;
        first = probe;
        first->run = 1;
        first->high = first->size;
        first->orders[0] = order++;
    }
}

void simulate_plan(struct block *block, struct insn *insns, struct arena_traits *traits)
{
    if (!simulate_is_on() || block->variant == VARIANT_STANDBY)
        return;
    plan.block = block;
    plan.count = 0;
    plan.steps[0] = (struct step){ 0 };
    for (unsigned i = 0; i < block->insn_count; i++) {
        struct model_insn model;
        describe(&insns[i], &model, &plan.steps[i]);
        insns[i].writes &= plan.steps[i].written;
        traits[i].atomic = model.atomic;
        if (simulate_counts(EVENT_DR) && model.dynamic) {
            plan_code_lines(ADD_PROBE(block, i, PROBE_DYNAMIC, insns[i].app_pc, EVENT_I1MR,
                                      EVENT_ILMR, EVENT_D1MR, EVENT_DLMR, EVENT_D1MW, EVENT_DLMW,
                                      EVENT_DR, EVENT_DW),
                            insns[i].length);
        } else if (simulate_counts(EVENT_DR)) {
            plan_fetch(block, insns, i);
            if (model.repeat == MODEL_REPEAT_NONE || insns[i].kind == INSN_STRING_STEP)
                plan_accesses(block, i, &model, &traits[i]);
        }
        if (simulate_counts(EVENT_BC))
            plan_branch(block, &insns[i], i, &model, &traits[i]);
    }
    plan_catching_up(insns, block->insn_count);
    plan_saves(block->insn_count);
    plan_runs(insns);
    block->probe_count = plan.count;
    block->probes = memcpy(heap_alloc(plan.count * sizeof *block->probes), plan.probes,
                           plan.count * sizeof *block->probes);
}

int16_t simulate_sp_moved(const struct block *block, unsigned index)
{
    return (int16_t)(plan.block == block ? plan.steps[index].sp_moved : 0);
}

bool simulate_is_due(const struct block *block, unsigned index)
{
    return plan.block == block && plan.steps[index].due;
}

/* The instruction has had its borrowed registers swapped in. */
void simulate_emit_saves(const struct block *block, unsigned index)
{
    if (plan.block != block)
        return;
    unsigned number = plan.steps[index].first_saved;
    for (unsigned saves = plan.steps[index].saves; saves; saves &= saves - 1)
        x86_store(&code.hot, gs(AREA(saved) + number++ * sizeof(uint64_t)), __builtin_ctz(saves));
}
