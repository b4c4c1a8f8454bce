/* Planning a block's simulation, and emitting it. On an edge, rax and rdx are scratch, and rcx is
 * the clock that stamps each line with its last use. */
#include "agent/model/insn.h"
#include "agent/runtime/emit.h"
#include "agent/runtime/map.h"
#include "agent/runtime/simulate.h"

enum { MAX_PROBES = (MAX_SIMULATED_INSNS + 4) * (MODEL_MAX_ACCESSES + 2), NOT_SAVED = 0 };

/* The plan of the block being translated. */
static struct {
    struct probe probes[MAX_PROBES];
    unsigned count;
    uint8_t first_saved[MAX_SIMULATED_INSNS + 4]; /* by instruction */
    uint16_t written[MAX_SIMULATED_INSNS + 4];
} plan;

static struct map code_lines; /* their keys, by address / line size */

static bool counts(enum event event)
{
    return process.layout.column_of[event] >= 0;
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

/* Returns the registers that it writes before its block's edge is reached. */
static uint16_t describe(const struct insn *insn, struct model_insn *model)
{
    static ZydisDecodedInstruction decoded;
    static ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    *model = (struct model_insn){ 0 };
    if (insn->kind == INSN_CLIENT_REQUEST)
        return 0;
    decode_fully(insn->bytes, &decoded, operands);
    model_describe(&decoded, operands, insn->app_pc, model);
    if (insn->kind == INSN_ABORT)
        return 1 << RAX;
    return insn->kind == INSN_SKIPPED || insn->kind > INSN_ABORT
               ? 0
               : registers_written(&decoded, operands);
}

bool simulate_is_dynamic(const struct insn *insn)
{
    /* Only xsave and its kin, and vector instructions, can be; this spares the rest a decoding. */
    bool possible = false;
    for (unsigned i = 0; i < insn->length && i < 4; i++)
        possible |= insn->bytes[i] == 0x0f || insn->bytes[i] == 0x62 ||
                    (insn->bytes[i] | 1) == 0xc5 || insn->bytes[i] == 0xc8 ||
                    insn->bytes[i] == 0xd7;
    if (!counts(EVENT_DR) || !possible || insn->kind != INSN_PLAIN)
        return false;
    struct model_insn model;
    describe(insn, &model);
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

static void plan_code_lines(struct probe *probe, unsigned length)
{
    const struct cache_geometry *g = &process.config.caches[CACHE_I1];
    uint64_t sets = g->size / g->line_size / g->ways;
    probe->size = length;
    for (int i = 0; i < 2; i++) {
        uint64_t line = (probe->address + i * (length - 1ul)) / g->line_size;
        void **key = map_at(&code_lines, line);
        if (!*key)
            *key = (void *)(code_lines.count * sets + line % sets);
        probe->code_lines[i] = (uintptr_t)*key;
    }
    if (code_lines.count * sets > INT32_MAX / 2)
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
    plan_code_lines(probe, insn->length);
    probe->continues = continues;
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

/* Points a probe at a saved copy of each register that changes before the block ends. One copy
 * serves until the register is next written. */
static void plan_saves(struct insn *insns, unsigned count)
{
    uint16_t changes_later[MAX_SIMULATED_INSNS + 5] = { 0 };
    for (unsigned i = count; i-- > 0;)
        changes_later[i] = changes_later[i + 1] | plan.written[i];

    uint8_t copies[16] = { NOT_SAVED };
    struct probe *probe = plan.probes, *end = plan.probes + plan.count;
    for (unsigned i = 0, saved = 0; i < count; i++) {
        struct probe *first = probe;
        uint16_t needed = 0;
        for (; probe < end && probe->insn == i; probe++)
            needed |= (probe->base <= R15 ? 1 << probe->base : 0) |
                      (probe->index <= R15 ? 1 << probe->index : 0);
        plan.first_saved[i] = saved;
        for (unsigned wanted = needed & changes_later[i]; wanted; wanted &= wanted - 1) {
            unsigned r = __builtin_ctz(wanted);
            if (copies[r] == NOT_SAVED) {
                copies[r] = FIRST_SAVED + saved++;
                insns[i].saves |= 1 << r;
            }
        }
        for (; first < probe; first++) {
            if (first->base <= R15 && changes_later[i] >> first->base & 1)
                first->base = copies[first->base];
            if (first->index <= R15 && changes_later[i] >> first->index & 1)
                first->index = copies[first->index];
        }
        for (unsigned written = plan.written[i]; written; written &= written - 1)
            copies[__builtin_ctz(written)] = NOT_SAVED;
    }
}

void simulate_plan(struct block *block, struct insn *insns, struct arena_traits *traits)
{
    if (!simulate_is_on() || block->variant == VARIANT_STANDBY)
        return;
    plan.count = 0;
    for (unsigned i = 0; i < block->insn_count; i++) {
        struct model_insn model;
        plan.written[i] = describe(&insns[i], &model);
        traits[i].atomic = model.atomic;
        if (counts(EVENT_DR) && model.dynamic) {
            plan_code_lines(ADD_PROBE(block, i, PROBE_DYNAMIC, insns[i].app_pc, EVENT_I1MR,
                                      EVENT_ILMR, EVENT_D1MR, EVENT_DLMR, EVENT_D1MW, EVENT_DLMW,
                                      EVENT_DR, EVENT_DW),
                            insns[i].length);
        } else if (counts(EVENT_DR)) {
            plan_fetch(block, insns, i);
            if (model.repeat == MODEL_REPEAT_NONE || insns[i].kind == INSN_STRING_STEP)
                plan_accesses(block, i, &model, &traits[i]);
        }
        if (counts(EVENT_BC))
            plan_branch(block, &insns[i], i, &model, &traits[i]);
    }
    plan_saves(insns, block->insn_count);
    block->probe_count = plan.count;
    block->probes = memcpy(heap_alloc(plan.count * sizeof *block->probes), plan.probes,
                           plan.count * sizeof *block->probes);
}

static struct mem saved_copy(unsigned number)
{
    return gs(AREA(saved) + number * sizeof(uint64_t));
}

/* An instruction that uses r11 has had it swapped in. */
void simulate_emit_saves(const struct insn *insn, unsigned index)
{
    unsigned number = plan.first_saved[index % sizeof plan.first_saved];
    for (unsigned saves = insn->saves; saves; saves &= saves - 1)
        x86_store(&code.hot, saved_copy(number++), __builtin_ctz(saves));
}

void simulate_emit_dynamic(struct block *block)
{
    if (block->probe_count == 0 || block->probes[0].kind != PROBE_DYNAMIC)
        return;
    emit_linkable(&(struct exit){ .kind = EXIT_DYNAMIC, .block = block }, CC_ALWAYS);
}

/* The register that holds a source, which is loaded into `scratch` if need be. */
static enum reg fetch_source(uint8_t source, enum reg scratch)
{
    if (source >= FIRST_SAVED && source != REG_NONE)
        x86_load(&code.hot, scratch, saved_copy(source - FIRST_SAVED));
    else if (source == R11)
        x86_load(&code.hot, scratch, gs(AREA(app_r11)));
    else if (source <= RDX)
        x86_load(&code.hot, scratch, spill_slot(source));
    else
        return source;
    return scratch;
}

/* Leaves the address in rax. */
static void emit_address(const struct probe *probe)
{
    struct x86 *a = &code.hot;
    int64_t displacement = (int64_t)probe->address;
    enum reg base = fetch_source(probe->base, RAX), index = fetch_source(probe->index, RDX);
    if (base == REG_NONE && index == REG_NONE)
        x86_move_value(a, RAX, probe->address32 ? (uint32_t)displacement : (uint64_t)displacement);
    else if (base != RAX || index != REG_NONE || displacement || probe->address32)
        (probe->address32 ? x86_lea32 : x86_lea)(
            a, RAX, indexed(base, index, probe->scale, (int32_t)displacement));
    if (probe->fs)
        x86_alu_load(a, ALU_ADD, QWORD, RAX, gs(AREA(fs_base)));
}

/* A cold call to simulate_access() for the address in rax. Returns the jump that ends it. */
static uint64_t emit_slow_access(const struct probe *probe, uint64_t routine)
{
    struct x86 *cold = &code.cold;
    x86_move(cold, RDX, RSP);
    x86_load(cold, RSP, gs(AREA(top)));
    x86_push_value(cold, (int32_t)((const char *)probe - (char *)in_arena(process.layout.heap)));
    x86_call(cold, routine);
    x86_move(cold, RSP, RDX);
    return x86_jump(cold, CC_ALWAYS, code.exit);
}

static void emit_stamp(struct mem used)
{
    x86_alu_value(&code.hot, ALU_ADD, QWORD, RCX, 1);
    x86_store(&code.hot, used, RCX);
}

/* An access whose lines are known now. The first is left out if it was the last one used. */
static void emit_fixed_access(const struct probe *probe, enum cache_level level)
{
    struct x86 *a = &code.hot;
    uint64_t line_size = process.config.caches[level].line_size, slow = code.cold.cache_pc;
    x86_move_value(&code.cold, RAX, probe->address);
    uint64_t back = emit_slow_access(probe, code.simulate);
    const struct cache_geometry *g = &process.config.caches[level];
    uint64_t first = probe->address / line_size,
             last = (probe->address + probe->size - 1) / line_size;
    for (uint64_t line = first + probe->continues; line <= last; line++) {
        uint64_t key = level == CACHE_I1 ? probe->code_lines[line - first] : line * line_size;
        uint64_t place = level == CACHE_I1 ? key / (g->size / line_size / g->ways) : line;
        size_t recent = AREA(recent[level][place % RECENT_LINES]);
        if (fits_int32((int64_t)key)) {
            x86_alu_memory(a, ALU_CMP, level == CACHE_I1 ? DWORD : QWORD, gs(recent), (int32_t)key);
        } else {
            x86_move_value(a, RAX, key);
            x86_alu_load(a, ALU_CMP, QWORD, RAX, gs(recent));
        }
        x86_jump(a, CC_NE, slow);
        emit_stamp(gs(recent + offsetof(struct recent_line, used)));
    }
    x86_patch(&code.cold, back, a->cache_pc);
}

/* Puts in rdx the offset among the recent lines of data that belongs to the address in rax. */
static void emit_place(struct x86 *a)
{
    x86_move_narrow(a, DWORD, RDX, RAX);
    x86_shr32(
        a, RDX,
        __builtin_ctz(process.config.caches[CACHE_D1].line_size / sizeof(struct recent_line)));
    x86_alu_value(a, ALU_AND, DWORD, RDX, (RECENT_LINES - 1) * sizeof(struct recent_line));
}

/* One comparison tells that the line is the recent one, and that the access ends within it. */
static void emit_access(const struct probe *probe)
{
    struct x86 *a = &code.hot;
    int32_t line_size = (int32_t)process.config.caches[CACHE_D1].line_size;
    struct mem address = gs_at(RDX, AREA(recent[CACHE_D1][0].key));
    if (probe->base == REG_NONE && probe->index == REG_NONE && !probe->fs && !probe->address32) {
        emit_fixed_access(probe, CACHE_D1);
        return;
    }
    emit_address(probe);
    emit_place(a);
    x86_alu_load(a, ALU_SUB, QWORD, RAX, address);
    x86_alu_value(a, ALU_CMP, QWORD, RAX, line_size - probe->size);
    x86_jump(a, probe->size > line_size ? CC_ALWAYS : CC_A, code.cold.cache_pc);
    emit_stamp(gs_at(RDX, AREA(recent[CACHE_D1][0].used)));
    x86_alu_load(&code.cold, ALU_ADD, QWORD, RAX, address);
    x86_patch(
        &code.cold,
        emit_slow_access(probe, probe->size > line_size ? code.simulate : code.simulate_straddle),
        a->cache_pc);
}

static void emit_mispredicted(const struct block *block, const struct probe *probe,
                              enum event event)
{
    if (block->variant == VARIANT_COUNT) {
        x86_inc(&code.cold, QWORD,
                gs(process.layout.meter_counts + probe->meter * sizeof(int64_t)));
        x86_inc(&code.cold, QWORD, running_count(process.layout.column_of[event]));
    }
    x86_jump(&code.cold, CC_ALWAYS, code.hot.cache_pc);
}

/* Nothing but the history changes where the counter is already saturated the way the branch went.
 */
static void emit_branch(const struct block *block, const struct probe *probe, bool taken)
{
    struct x86 *a = &code.hot, *cold = &code.cold;
    struct mem history = gs(AREA(branches.history));
    struct mem counter = gs_at(RAX, AREA(branches.counters[probe->address % BRANCH_ROWS]));
    x86_load_narrow(a, DWORD, RAX, history);
    x86_alu_memory(a, ALU_CMP, BYTE, counter, taken ? BRANCH_STRONGLY_TAKEN : 0);
    x86_jump(a, CC_NE, cold->cache_pc);

    x86_alu_memory(cold, ALU_CMP, BYTE, counter, BRANCH_WEAKLY_TAKEN);
    (taken ? x86_inc : x86_dec)(cold, BYTE, counter);
    x86_jump(cold, taken ? CC_AE : CC_B, a->cache_pc);
    emit_mispredicted(block, probe, EVENT_BCM);

    x86_lea32(a, RAX, indexed(RAX, RAX, 1, taken));
    x86_alu_value(a, ALU_AND, DWORD, RAX, BRANCH_HISTORIES - 1);
    x86_store32(a, history, RAX);
}

static void emit_indirect(const struct block *block, const struct probe *probe)
{
    struct mem last = gs(AREA(branches.targets[probe->address % BRANCH_TARGETS]));
    x86_load(&code.hot, RAX, gs(AREA(target)));
    x86_alu_load(&code.hot, ALU_CMP, QWORD, RAX, last);
    x86_jump(&code.hot, CC_NE, code.cold.cache_pc);
    x86_store(&code.cold, last, RAX);
    emit_mispredicted(block, probe, EVENT_BIM);
}

static void emit_probe(const struct exit *exit, const struct probe *probe)
{
    bool left_here = probe->insn + 1 == exit->completed && exit->route != ROUTE_FALL;
    if (probe->kind == PROBE_FETCH)
        emit_fixed_access(probe, CACHE_I1);
    else if (probe->kind == PROBE_READ || probe->kind == PROBE_WRITE)
        emit_access(probe);
    else if (probe->kind == PROBE_INDIRECT)
        emit_indirect(exit->block, probe);
    else if (probe->kind != PROBE_DYNAMIC)
        emit_branch(exit->block, probe,
                    probe->kind != PROBE_LOCKED &&
                        left_here != (probe->kind == PROBE_BRANCH_INVERTED));
}

static void emit_running_counts(const struct exit *exit, uint32_t edge)
{
    for (int event = EVENT_IR + 1; event < EVENT_COUNT; event++) {
        int64_t cost = counts(event) ? block_cost(exit->block, 0, exit->completed, event) : 0;
        if (cost)
            x86_alu_memory(&code.hot, ALU_ADD, QWORD,
                           running_count(process.layout.column_of[event]), (int32_t)cost);
    }
    if (edge)
        x86_inc(&code.hot, QWORD, gs(edge_counter(edge)));
}

bool simulate_emit(const struct exit *exit, uint32_t edge, unsigned live_flags)
{
    struct x86 *a = &code.hot;
    const struct block *block = exit->block;
    if (!simulate_is_on() || block->variant == VARIANT_STANDBY)
        return false;
    enum reg last_scratch = counts(EVENT_DR) ? RDX : RAX;
    for (enum reg r = RAX; r <= last_scratch; r++)
        emit_spill(a, r);
    if (live_flags) {
        x86_flags_to_ax(a);
        x86_store32(a, gs(AREA(flags)), RAX);
    }
    if (counts(EVENT_DR))
        x86_load(a, RCX, gs(AREA(clock)));

    for (unsigned i = 0; i < block->probe_count && block->probes[i].insn < exit->completed; i++)
        emit_probe(exit, &block->probes[i]);
    if (block->variant == VARIANT_COUNT)
        emit_running_counts(exit, edge);

    if (counts(EVENT_DR))
        x86_store(a, gs(AREA(clock)), RCX);
    if (live_flags) {
        x86_load_narrow(a, DWORD, RAX, gs(AREA(flags)));
        x86_flags_from_ax(a);
    }
    for (enum reg r = RAX; r <= last_scratch; r++)
        emit_unspill(a, r);
    return true;
}

/* If its first line is there after all, the access runs on into the next, which usually is too.
 * Otherwise this falls into the general routine. */
static void emit_straddle(struct x86 *a)
{
    int32_t line_size = (int32_t)process.config.caches[CACHE_D1].line_size;
    uint64_t absent[2];
    code.simulate_straddle = a->cache_pc;
    x86_push(a, RDX);
    x86_push(a, RAX);
    x86_alu_value(a, ALU_AND, QWORD, RAX, -line_size);
    for (int i = 0; i < 2; i++) {
        emit_place(a);
        x86_alu_load(a, ALU_CMP, QWORD, RAX, gs_at(RDX, AREA(recent[CACHE_D1][0].key)));
        absent[i] = x86_jump(a, CC_NE, code.exit);
        emit_stamp(gs_at(RDX, AREA(recent[CACHE_D1][0].used)));
        x86_alu_value(a, ALU_ADD, QWORD, RAX, line_size);
    }
    x86_pop(a, RAX);
    x86_pop(a, RDX);
    x86_ret(a);
    for (int i = 0; i < 2; i++)
        x86_patch(a, absent[i], a->cache_pc);
    x86_pop(a, RAX);
    x86_pop(a, RDX);
}

/* Calls simulate_access() for the address in rax and the probe pushed before the call. The C code
 * uses no vector registers, needs no aligned stack, and copies no strings. */
void simulate_emit_routine(struct x86 *a)
{
    static const uint8_t kept[] = { RDX, RSI, RDI, R8, R9, R10, R11 };
    code_lines = (struct map){ 0 };
    if (!counts(EVENT_DR))
        return;
    emit_straddle(a);
    code.simulate = a->cache_pc;
    for (size_t i = 0; i < sizeof kept; i++)
        x86_push(a, kept[i]);
    x86_store(a, gs(AREA(clock)), RCX);
    x86_load(a, RDI, gs(AREA(address)));
    x86_move(a, RSI, RAX);
    x86_move_value(a, RDX, (uint64_t)in_arena(process.layout.heap));
    x86_alu_load(a, ALU_ADD, QWORD, RDX, at(RSP, (sizeof kept + 1) * sizeof(uint64_t)));
    x86_move_value(a, RAX, (uint64_t)simulate_access);
    x86_call_register(a, RAX);
    x86_load(a, RCX, gs(AREA(clock)));
    for (size_t i = sizeof kept; i-- > 0;)
        x86_pop(a, kept[i]);
    x86_ret(a);
}
