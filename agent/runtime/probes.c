/* The code of probes. An address goes in r9, and its place among the recent lines in r8. */
#include "agent/runtime/emit.h"
#include "agent/runtime/simulate.h"

/* The probes being caught up with. */
struct batch {
    const struct block *block;
    struct progress at;
    bool left;        /* the last instruction has jumped */
    bool rax_spilled; /* to hold the flags */
};

void simulate_emit_dynamic(struct block *block)
{
    if (block->probe_count == 0 || block->probes[0].kind != PROBE_DYNAMIC)
        return;
    emit_linkable(&(struct exit){ .kind = EXIT_DYNAMIC, .block = block }, CC_ALWAYS);
}

/* The register that holds a source, which is loaded into `scratch` if need be. */
static enum reg fetch_source(struct x86 *a, const struct batch *batch, uint8_t source,
                             enum reg scratch)
{
    unsigned spilled = (BORROWED & ~code.swapped) | batch->rax_spilled << RAX;
    if (source == REG_NONE || (source < FIRST_SAVED && !(spilled >> source & 1)))
        return source;
    x86_load(a, scratch,
             source < FIRST_SAVED ? spill_slot(source)
                                  : gs(AREA(saved) + (source - FIRST_SAVED) * sizeof(uint64_t)));
    return scratch;
}

static void emit_address(struct x86 *a, const struct batch *batch, const struct probe *probe,
                         int32_t offset)
{
    int64_t displacement =
        (int64_t)probe->address + offset - (probe->base == RSP ? batch->at.sp_moved : 0);
    enum reg base = fetch_source(a, batch, probe->base, R9);
    enum reg index = fetch_source(a, batch, probe->index, R8);
    if (base == REG_NONE && index == REG_NONE) {
        x86_move_value(a, R9, probe->address32 ? (uint32_t)displacement : (uint64_t)displacement);
    } else if (base != R9 || index != REG_NONE || displacement || probe->address32) {
        int32_t part = (int32_t)(fits_int32(displacement) ? displacement : displacement / 2);
        (probe->address32 ? x86_lea32 : x86_lea)(a, R9, indexed(base, index, probe->scale, part));
        if (part != displacement)
            (probe->address32 ? x86_lea32 : x86_lea)(a, R9, at(R9, (int32_t)(displacement - part)));
    }
    if (probe->fs)
        x86_alu_load(a, ALU_ADD, QWORD, R9, gs(AREA(fs_base)));
}

/* A cold call into C, which comes back to the hot position. A fetch misses in code that has not run
 * for long, so its probe would miss in the real caches too; it is passed by value instead. */
static void emit_slow_path(const struct probe *probe, uint64_t routine)
{
    struct x86 *cold = &code.cold;
    emit_enter_shadow(cold);
    if (probe->kind == PROBE_FETCH) {
        for (size_t i = sizeof *probe / sizeof(uint64_t); i-- > 0;) {
            x86_move_value(cold, R9, ((const uint64_t *)probe)[i]);
            x86_push(cold, R9);
        }
    } else {
        x86_push_value(cold,
                       (int32_t)((const char *)probe - (char *)in_arena(process.layout.heap)));
    }
    x86_call(cold, routine);
    emit_leave_shadow(cold);
    x86_jump(cold, CC_ALWAYS, code.hot.cache_pc);
}

static void emit_stamp(struct mem time, unsigned order)
{
    if (order)
        x86_lea(&code.hot, R9, at(R11, (int32_t)(order * CLOCK_STEP)));
    x86_store(&code.hot, time, order ? R9 : R11);
}

static void emit_fetch(const struct probe *probe)
{
    bool two_lines = probe->code_lines[0] != probe->code_lines[1];
    for (int i = probe->continues; i <= two_lines; i++) {
        x86_alu_memory(&code.hot, ALU_CMP, QWORD, gs(probe->code_lines[i]), 0);
        x86_jump(&code.hot, CC_E, code.cold.cache_pc);
        emit_stamp(gs(probe->code_lines[i]), probe->orders[i]);
    }
    emit_slow_path(probe, code.simulate_fetch);
}

/* A line that is known now. */
static void emit_fixed_line(const struct probe *probe, uint64_t line)
{
    struct x86 *a = &code.hot;
    uint64_t line_size = process.config.caches[CACHE_D1].line_size, key = line * line_size;
    size_t recent = AREA(recent[line % RECENT_LINES]);
    if (fits_int32((int64_t)key)) {
        x86_alu_memory(a, ALU_CMP, QWORD, gs(recent), (int32_t)key);
    } else {
        x86_move_value(a, R9, key);
        x86_alu_load(a, ALU_CMP, QWORD, R9, gs(recent));
    }
    x86_jump(a, CC_NE, code.cold.cache_pc);
    emit_stamp(gs(recent + offsetof(struct recent_line, used)), probe->orders[0]);
}

/* One comparison tells that the line is the recent one, and that `size` bytes end within it. */
static void emit_line(const struct batch *batch, const struct probe *probe, int32_t offset,
                      int32_t size)
{
    struct x86 *a = &code.hot;
    int32_t line_size = (int32_t)process.config.caches[CACHE_D1].line_size;
    emit_address(a, batch, probe, offset);
    x86_move_narrow(a, DWORD, R8, R9);
    x86_shr32(a, R8, __builtin_ctz(line_size / sizeof(struct recent_line)));
    x86_alu_value(a, ALU_AND, DWORD, R8, (RECENT_LINES - 1) * sizeof(struct recent_line));
    x86_alu_load(a, ALU_SUB, QWORD, R9, gs_at(R8, AREA(recent[0].key)));
    x86_alu_value(a, ALU_CMP, QWORD, R9, line_size - size);
    x86_jump(a, size > line_size ? CC_ALWAYS : CC_A, code.cold.cache_pc);
    emit_stamp(gs_at(R8, AREA(recent[0].used)), probe->orders[0]);
}

/* Whether a run is unlikely to lie in two lines: it is short, or no longer than its first access.
 */
static bool is_compact(const struct probe *first)
{
    enum { SHORT_RUN = 8 };
    int32_t span = first->high - first->low;
    return span <= SHORT_RUN || span == first->size;
}

static void emit_run(const struct batch *batch, const struct probe *first)
{
    uint64_t line_size = process.config.caches[CACHE_D1].line_size;
    uint64_t low = first->address + first->low, high = first->address + first->high - 1;
    bool fixed = first->base == REG_NONE && first->index == REG_NONE && !first->fs &&
                 !first->address32 && low / line_size == high / line_size;
    if (fixed) {
        emit_fixed_line(first, low / line_size);
    } else if (is_compact(first)) {
        emit_line(batch, first, first->low, first->high - first->low);
    } else {
        emit_line(batch, first, first->low, 1);
        emit_line(batch, first, first->high - 1, 1);
    }
    if (!fixed && first->run == 1) {
        emit_slow_path(first, code.simulate_access);
    } else {
        emit_address(&code.cold, batch, first, 0);
        emit_slow_path(first, code.simulate_run);
    }
}

/* May clobber r9. */
static void emit_add(struct x86 *a, struct mem word, uint64_t amount)
{
    if (!fits_int32((int64_t)amount)) {
        x86_move_value(a, R9, amount);
        x86_alu_store(a, ALU_ADD, word, R9);
    } else if (amount) {
        x86_alu_memory(a, ALU_ADD, QWORD, word, (int32_t)amount);
    }
}

static void emit_mispredicted(const struct block *block, const struct probe *probe,
                              enum event event)
{
    unsigned column = (unsigned)process.layout.column_of[event];
    if (block->variant == VARIANT_COUNT) {
        x86_inc(&code.cold, QWORD,
                gs(process.layout.meter_counts + probe->meter * sizeof(int64_t)));
        emit_add(&code.cold, ledger_word(lane_word(column)), lane_unit(column));
    }
    x86_jump(&code.cold, CC_ALWAYS, code.hot.cache_pc);
}

/* Nothing but the history changes where the counter is already saturated the way the branch went.
 */
static void emit_branch(const struct block *block, const struct probe *probe, bool taken)
{
    struct x86 *a = &code.hot, *cold = &code.cold;
    struct mem counter = gs_at(R8, AREA(branches.counters[probe->address % BRANCH_ROWS]));
    x86_move_narrow(a, DWORD, R8, R11);
    x86_alu_value(a, ALU_AND, DWORD, R8, BRANCH_HISTORIES - 1);
    x86_alu(a, ALU_ADD, BYTE, R11, R11);
    if (taken)
        x86_alu_value(a, ALU_OR, QWORD, R11, 1);
    x86_alu_memory(a, ALU_CMP, BYTE, counter, taken ? BRANCH_STRONGLY_TAKEN : 0);
    x86_jump(a, CC_NE, cold->cache_pc);

    x86_alu_memory(cold, ALU_CMP, BYTE, counter, BRANCH_WEAKLY_TAKEN);
    (taken ? x86_inc : x86_dec)(cold, BYTE, counter);
    x86_jump(cold, taken ? CC_AE : CC_B, a->cache_pc);
    emit_mispredicted(block, probe, EVENT_BCM);
}

static void emit_indirect(const struct block *block, const struct probe *probe)
{
    struct mem last = gs(AREA(branches.targets[probe->address % BRANCH_TARGETS]));
    x86_load(&code.hot, R9, gs(AREA(target)));
    x86_alu_load(&code.hot, ALU_CMP, QWORD, R9, last);
    x86_jump(&code.hot, CC_NE, code.cold.cache_pc);
    x86_store(&code.cold, last, R9);
    emit_mispredicted(block, probe, EVENT_BIM);
}

static void emit_probe(const struct batch *batch, const struct probe *probe)
{
    bool left_here = batch->left && probe->insn + 1 == batch->at.completed;
    if (probe->kind == PROBE_FETCH)
        emit_fetch(probe);
    else if (probe->run)
        emit_run(batch, probe);
    else if (probe->kind == PROBE_INDIRECT)
        emit_indirect(batch->block, probe);
    else if (probe->kind >= PROBE_BRANCH && probe->kind <= PROBE_LOCKED)
        emit_branch(batch->block, probe,
                    probe->kind != PROBE_LOCKED &&
                        left_here != (probe->kind == PROBE_BRANCH_INVERTED));
}

/* Returns how many of the block's probes have then run. */
static unsigned emit_batch(const struct batch *batch)
{
    const struct block *block = batch->block;
    unsigned i = batch->at.simulated;
    for (; i < block->probe_count && block->probes[i].insn < batch->at.completed; i++) {
        emit_borrow(1 << R8 | 1 << R9 | 1 << R11);
        emit_probe(batch, &block->probes[i]);
    }
    return i;
}

void simulate_emit_due(const struct block *block, struct progress *now)
{
    if (simulate_is_due(block, now->completed))
        now->simulated = emit_batch(&(struct batch){ .block = block, .at = *now });
}

/* The poll that follows then brings the thread to where the ledger is settled. */
static void emit_deadline(void)
{
    x86_alu_load(&code.hot, ALU_CMP, QWORD, R11, gs(AREA(deadline)));
    x86_jump(&code.hot, CC_A, code.cold.cache_pc);
    x86_alu_memory(&code.cold, ALU_OR, BYTE, gs(AREA(attention)), INT8_MIN);
    x86_jump(&code.cold, CC_ALWAYS, code.hot.cache_pc);
}

static void emit_edge_body(const struct exit *exit, uint32_t edge, bool rax_spilled)
{
    struct x86 *a = &code.hot;
    const struct block *block = exit->block;
    unsigned probes =
        emit_batch(&(struct batch){ block, exit->at, exit->route != ROUTE_FALL, rax_spilled });
    emit_borrow(1 << R9 | 1 << R11);
    x86_lea(a, R11, at(R11, (int32_t)((exit->at.completed + probes) * CLOCK_STEP)));
    if (block->variant == VARIANT_COUNT) {
        uint64_t words[MAX_WORDS];
        block_words(block, 0, exit->at.completed, words);
        for (unsigned i = 0; i < process.layout.words; i++)
            emit_add(a, ledger_word(i), words[i]);
        if (edge)
            x86_inc(a, QWORD, gs(edge_counter(edge)));
    }
    if (exit->kind == EXIT_EDGE ? exit_polls(exit)
                                : exit->kind == EXIT_CALL || exit->kind == EXIT_CALL_MISS ||
                                      exit->kind == EXIT_JUMP_MISS)
        emit_deadline();
}

static void emit_keep_flags(void)
{
    emit_spill(&code.hot, RAX);
    x86_flags_to_ax(&code.hot);
}

void simulate_emit_edge(const struct exit *exit, uint32_t edge, unsigned live_flags)
{
    if (exit->block->variant == VARIANT_STANDBY)
        return;
    if (live_flags)
        emit_keep_flags();
    emit_edge_body(exit, edge, live_flags);
    if (live_flags) {
        x86_flags_from_ax(&code.hot);
        emit_unspill(&code.hot, RAX);
    }
}

void simulate_emit_return(const struct exit *exit, uint32_t edge)
{
    emit_keep_flags();
    if (exit->block->variant != VARIANT_STANDBY)
        emit_edge_body(exit, edge, true);
    x86_jump(&code.hot, CC_ALWAYS, code.simulated_return);
}

/* Calls a function for the address in r9 and the probe pushed before the call. The C code uses no
 * vector registers, needs no aligned stack, and copies no strings. */
static void emit_routine(struct x86 *a, uint64_t function, bool by_value)
{
    static const uint8_t kept[] = { RAX, RCX, RDX, RSI, RDI, R10, R11 };
    for (size_t i = 0; i < sizeof kept; i++)
        x86_push(a, kept[i]);
    x86_load(a, RDI, gs(AREA(thread)));
    struct mem pushed = at(RSP, (sizeof kept + 1) * sizeof(uint64_t));
    if (by_value) {
        x86_lea(a, RSI, pushed);
    } else {
        x86_move_value(a, RSI, (uint64_t)in_arena(process.layout.heap));
        x86_alu_load(a, ALU_ADD, QWORD, RSI, pushed);
    }
    x86_move(a, RDX, R11);
    x86_move(a, RCX, R9);
    x86_move_value(a, RAX, function);
    x86_call_register(a, RAX);
    for (size_t i = sizeof kept; i-- > 0;)
        x86_pop(a, kept[i]);
    x86_ret(a, by_value ? sizeof(struct probe) : sizeof(uint64_t));
}

void simulate_emit_routines(struct x86 *a)
{
    simulate_forget_lines();
    code.simulate_fetch = a->cache_pc;
    emit_routine(a, (uint64_t)simulate_fetch, true);
    code.simulate_run = a->cache_pc;
    emit_routine(a, (uint64_t)simulate_run, false);
    code.simulate_access = a->cache_pc;
    x86_alu_load(a, ALU_ADD, QWORD, R9, gs_at(R8, AREA(recent[0].key)));
    emit_routine(a, (uint64_t)simulate_access, false);
}
