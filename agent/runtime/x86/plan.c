/* Planning a block's simulation: its probes, where they run, and the registers saved for them. */
#include "agent/runtime/count/refined.h"
#include "agent/runtime/ledger/sharing.h"
#include "agent/runtime/sys/heap.h"
#include "agent/runtime/sys/string.h"
#include "agent/runtime/x86/probes.h"

enum {
    MAX_PROBES = MAX_PLANNED_INSNS * (MODEL_MAX_ACCESSES + 1) + 2 * MODEL_MAX_ACCESSES,
    MAX_RUN = 24,
    MAX_SP_STEP = 512, /* so that a block's steps add up to 16 bits */
    NOT_SAVED = 0,
};
_Static_assert(MAX_PROBES <= UINT8_MAX, "the count of a block's probes");

struct plan plan;
static struct probe probes[MAX_PROBES];
static unsigned probe_count;

/* What the instruction adds to rsp, if that is a small constant; else 0. */
static int sp_step(const struct insn *insn)
{
    const struct shape *shape = insn->shape;
    if (shape->meaning != MEANS_SP_UP && shape->meaning != MEANS_SP_DOWN)
        return shape->sp_step;
    if (insn->immediate < -MAX_SP_STEP || insn->immediate > MAX_SP_STEP)
        return 0;
    return shape->meaning == MEANS_SP_UP ? insn->immediate : -insn->immediate;
}

/* The registers that it writes before its block's end is reached. */
static uint16_t registers_written(const struct insn *insn)
{
    if (insn->kind == INSN_ABORT)
        return 1 << RAX;
    if (insn->kind == INSN_SKIPPED || insn->kind > INSN_ABORT)
        return 0;
    return insn->shape->writes & ~(sp_step(insn) ? 1 << RSP : 0);
}

static void add_meters(struct probe *probe, const uint8_t *events, unsigned count)
{
    for (unsigned i = 0;
         i < count && process_counts(events[i]) && graph.function->variant == VARIANT_COUNT; i++) {
        uint32_t meter = meter_add(emitter.now.block, probe->insn, events[i]);
        probe->meter = probe->meter ?: meter;
    }
}

static struct probe *add_probe(unsigned index, enum probe_kind kind, uint64_t address)
{
    struct probe *probe = &probes[probe_count++];
    uint8_t events[REFINED_MAX_METERS];
    *probe = (struct probe){
        .address = address, .kind = kind, .insn = index, .base = REG_NONE, .index = REG_NONE
    };
    for (enum probe_kind each = PROBE_FETCH; each <= PROBE_WRITE; each++)
        if (kind == each || kind == PROBE_DYNAMIC)
            add_meters(probe, events, caches_events(each, events));
    if (kind == PROBE_DYNAMIC)
        add_meters(probe, (uint8_t[]){ EVENT_DR, EVENT_DW }, 2);
    else if (kind > PROBE_WRITE)
        add_meters(probe, (uint8_t[]){ kind == PROBE_INDIRECT ? EVENT_BIM : EVENT_BCM }, 1);
    return probe;
}

/* Only lines of one set need their order told. */
static unsigned earlier_lines_in_set(uint64_t line, const struct probe *probe)
{
    const struct cache_geometry *g = &process.config.caches[CACHE_I1];
    unsigned line_bits = __builtin_ctz(g->line_size), count = 0;
    uint64_t set_mask = cache_sets(g) - 1;
    for (const struct probe *p = probes; p <= probe; p++) {
        uint64_t last = p < probe ? (p->address + p->size - 1) >> line_bits : line - 1;
        bool fetches = p->kind == PROBE_FETCH || p->kind == PROBE_DYNAMIC;
        for (uint64_t l = (p->address >> line_bits) + p->continues; fetches && l <= last; l++)
            count += ((l ^ line) & set_mask) == 0;
    }
    return count;
}

static uint64_t line_of(uint64_t address)
{
    return address >> __builtin_ctz(process.config.caches[CACHE_I1].line_size);
}

static void plan_code_lines(struct probe *probe, unsigned length)
{
    probe->size = length;
    probe->fetched = 1;
    for (int i = 0; i < 2 && !process_notes_use(); i++) {
        uint64_t line = line_of(probe->address + i * (length - 1ul));
        probe->code_lines[i] = probes_code_line(line);
        probe->line_orders[i] = earlier_lines_in_set(line, probe);
    }
}

/* The line that was fetched last before a block, if that is the same on every way in; else 0. */
static uint64_t line_before(const struct graph_block *block)
{
    unsigned from = block->in_count == 1 ? graph.edges[block->heaviest_in].from : OUTSIDE;
    return from == OUTSIDE ? 0 : line_of(graph.blocks[vertex_block(from)].end_pc - 1);
}

/* Where the use of lines counts, every instruction is fetched: those of a line all at once. */
static bool join_fetch(const struct insn *insn)
{
    struct probe *fetch = probes + probe_count;
    while (fetch > probes && fetch[-1].kind != PROBE_FETCH)
        fetch--;
    if (fetch-- == probes || fetch->address + fetch->size != insn->app_pc ||
        fetch->size + insn->length > UINT8_MAX ||
        line_of(fetch->address) != line_of(insn->app_pc + insn->length - 1))
        return false;
    fetch->size += insn->length;
    fetch->fetched++;
    return true;
}

static void plan_fetch(const struct graph_block *block, unsigned index)
{
    const struct insn *insn = &block_insns(block)[index];
    uint64_t previous = index ? line_of(insn[-1].app_pc + insn[-1].length - 1) : line_before(block);
    bool continues = line_of(insn->app_pc) == previous;
    if (insn->phantom ||
        (process_notes_use() ? join_fetch(insn)
                             : continues && line_of(insn->app_pc + insn->length - 1) == previous))
        return;
    struct probe *probe = add_probe(index, PROBE_FETCH, insn->app_pc);
    probe->continues = continues;
    plan_code_lines(probe, insn->length);
}

static void plan_accesses(unsigned index, const struct model_insn *model)
{
    for (const struct model_access *m = model->accesses; m < model->accesses + model->access_count;
         m++) {
        struct probe *probe =
            add_probe(index, m->write ? PROBE_WRITE : PROBE_READ, m->displacement);
        probe->size = m->size;
        probe->base = m->base, probe->index = m->index, probe->scale = m->scale ? m->scale : 1;
        probe->address32 = m->address32, probe->fs = m->fs;
    }
}

static void plan_branch(const struct insn *insn, unsigned index, const struct model_insn *model)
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
    add_probe(index, kind, insn->app_pc);
}

static uint16_t registers_of(const struct probe *probe)
{
    return (probe->base <= R15 ? 1 << probe->base : 0) |
           (probe->index <= R15 ? 1 << probe->index : 0);
}

/* Probes run at the last chance before a branch, so that its edges need not each repeat them; and
 * before a register that they need is overwritten, if they can. */
static void plan_catching_up(const struct graph_block *block)
{
    const struct insn *insns = block_insns(block);
    unsigned count = block->insn_count, last_chance = draft_of(block)->transfer;
    bool forks = block->onward != NO_EDGE && block->jump != NO_EDGE;
    while (last_chance > 0 && insns[last_chance].live)
        last_chance--;
    plan.steps[last_chance].due = (forks || draft_of(block)->live_out) && !insns[last_chance].live;

    const struct probe *probe = probes, *end = probes + probe_count;
    for (unsigned i = 0, needed = 0; i < count; i++) {
        plan.steps[i].due |= !insns[i].live && plan.steps[i].written & needed;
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
    uint16_t changes[MAX_PLANNED_INSNS + 1] = { 0 };
    for (unsigned i = count; i-- > 0;)
        changes[i] = plan.steps[i].written | (plan.steps[i + 1].due ? 0 : changes[i + 1]);

    uint8_t copies[16] = { NOT_SAVED };
    struct probe *probe = probes, *end = probes + probe_count;
    for (unsigned i = 0, saved = 0; i < count; i++) {
        struct plan_step *step = &plan.steps[i];
        const int16_t *sp_moved = &plan.block->sp_moved[i];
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
            probe->address += probe->base == RSP ? *sp_moved : 0;
        }
        unsigned changed = step->written | (sp_moved[1] != *sp_moved) << RSP;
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
    if (probe_writes_through(first) || probe_writes_through(next))
        return false;
    for (unsigned i = first->insn; i < next->insn; i++)
        if (insns[i].kind == INSN_POP_FLAGS || plan.steps[i + 1].due)
            return false;
    /* The slow path takes in the fetches between, which must then be sure to hit. */
    for (const struct probe *probe = first; probe < next; probe++)
        if (probe->kind == PROBE_FETCH && (probe->line_orders[0] || probe->line_orders[1]))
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
    for (struct probe *probe = probes; probe < probes + probe_count; probe++) {
        if (!probe_is_access(probe) || (first && extend_run(first, probe, insns)))
            continue;
        first = probe;
        first->run = 1;
        first->high = first->size;
        first->order = order;
        order += first->size / process.config.caches[CACHE_D1].line_size + 2; /* lines, at most */
    }
}

void probes_plan(const struct graph_block *block)
{
    const struct insn *insns = block_insns(block);
    plan.block = *probes_of(emitter.now.block) =
        heap_alloc(sizeof *plan.block + (block->insn_count + 1) * sizeof *plan.block->sp_moved);
    plan.insns = insns;
    probe_count = 0;
    for (unsigned i = 0; i < block->insn_count; i++) {
        struct model_insn model;
        insn_model(&insns[i], &model);
        plan.steps[i] = (struct plan_step){ .written = registers_written(&insns[i]) };
        plan.block->sp_moved[i + 1] = (int16_t)(plan.block->sp_moved[i] + sp_step(&insns[i]));
        if (process_counts(EVENT_DR) && model.dynamic) {
            plan_code_lines(add_probe(i, PROBE_DYNAMIC, insns[i].app_pc), insns[i].length);
        } else if (process_counts(EVENT_DR) || (process_sees_sharing() && !model.dynamic)) {
            if (process_counts(EVENT_DR))
                plan_fetch(block, i);
            if (model.repeat == MODEL_REPEAT_NONE || insns[i].kind == INSN_STRING_STEP)
                plan_accesses(i, &model);
        }
        if (process_counts(EVENT_BC))
            plan_branch(&insns[i], i, &model);
    }
    plan.steps[block->insn_count] = (struct plan_step){ 0 };
    plan_catching_up(block);
    plan_saves(block->insn_count);
    if (process_counts(EVENT_DR) && !process_notes_use())
        plan_runs(insns);
    plan.block->count = probe_count;
    plan.block->probes =
        memcpy(heap_alloc(probe_count * sizeof *probes), probes, probe_count * sizeof *probes);
}
