/* The code of probes. An address goes in r9, and its place among the recent lines in r8. */
#include "agent/runtime/x86/probes.h"

#include "agent/model/line_use.h"
#include "agent/runtime/count/refined.h"
#include "agent/runtime/ledger/sharing.h"
#include "agent/runtime/sys/heap.h"
#include "agent/runtime/x86/misses.h"

/* The register that holds a source, which is loaded into `scratch` if need be. */
static enum reg fetch_source(struct stream *a, uint8_t source, enum reg scratch)
{
    if (source == REG_NONE ||
        (source < FIRST_SAVED && !((BORROWED & ~emitter.swapped) >> source & 1)))
        return source;
    x86_load(a, scratch,
             source < FIRST_SAVED ? spill_slot(source)
                                  : gs(AREA(saved) + (source - FIRST_SAVED) * sizeof(uint64_t)));
    return scratch;
}

static size_t recent_line(size_t field)
{
    return process.layout.recent_lines + field;
}

static void emit_address(struct stream *a, const struct probe *probe, int32_t offset)
{
    int64_t displacement = (int64_t)probe->address + offset -
                           (probe->base == RSP ? plan.block->sp_moved[emitter.now.completed] : 0);
    enum reg base = fetch_source(a, probe->base, R9);
    enum reg index = fetch_source(a, probe->index, R8);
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

static void emit_to_own_stack(struct stream *a)
{
    if (!is_swapped(TOP))
        x86_store(a, gs(AREA(top)), TOP);
    x86_store(a, gs(AREA(app_sp)), RSP);
    x86_load(a, RSP, gs(AREA(host_sp)));
}

/* Leaves that stack again. */
static void emit_call_for(struct stream *a, const void *probe, uint64_t routine)
{
    x86_push_value(a, (int32_t)((const char *)probe - (char *)in_arena(process.layout.heap)));
    x86_call(a, routine);
    x86_load(a, RSP, gs(AREA(app_sp)));
}

/* A cold call, which comes back to the hot position. */
static void emit_slow_path(const void *probe, uint64_t routine)
{
    emit_call_for(emitter.cold, probe, routine);
    x86_jump(emitter.cold, CC_ALWAYS, emitter.out->cache_pc);
}

static void emit_miss(const struct probe *probe, uint64_t in_c)
{
    uint64_t routine = miss_routine(probe);
    emit_to_own_stack(emitter.cold);
    if (routine) {
        x86_move_value(emitter.cold, R8, miss_argument(probe));
        x86_push_value(emitter.cold, (int32_t)probe->meter);
    }
    emit_slow_path(probe, routine ?: in_c);
}

static void emit_stamp(struct mem time, unsigned order)
{
    if (order)
        x86_lea(emitter.out, R9, at(CLOCK, (int32_t)order));
    x86_store(emitter.out, time, order ? R9 : CLOCK);
}

static void emit_fetch(const struct probe *probe)
{
    for (int i = probe->continues; i <= fetch_has_two_lines(probe); i++) {
        x86_alu_memory(emitter.out, ALU_CMP, QWORD, gs(probe->code_lines[i]), 0);
        x86_jump(emitter.out, CC_E, emitter.cold->cache_pc);
        emit_stamp(gs(probe->code_lines[i]), probe->line_orders[i]);
    }
    x86_move_value(emitter.cold, R9, probe->address + probe->size - 1);
    emit_miss(probe, code.routines.simulate_fetch);
}

/* These two go to the cold code unless a table has the line. */
static void emit_compare_key(size_t offset, uint64_t key)
{
    struct stream *a = emitter.out;
    if (fits_int32((int64_t)key)) {
        x86_alu_memory(a, ALU_CMP, QWORD, gs(offset), (int32_t)key);
    } else {
        x86_move_value(a, R9, key);
        x86_alu_load(a, ALU_CMP, QWORD, R9, gs(offset));
    }
    x86_jump(a, CC_NE, emitter.cold->cache_pc);
}

/* One comparison also tells that `size` bytes from r9 end within the line. Leaves the place of its
 * row in r8, and the offset in the line in r9. */
static void emit_find_line(enum cache_level level, uint32_t rows, uint32_t row_size, size_t keys,
                           int32_t size)
{
    struct stream *a = emitter.out;
    int32_t line_size = (int32_t)process.config.caches[level].line_size;
    x86_move_narrow(a, DWORD, R8, R9);
    x86_shr(a, DWORD, R8, __builtin_ctz(line_size / row_size));
    x86_alu_value(a, ALU_AND, DWORD, R8, (int32_t)((rows - 1) * row_size));
    x86_alu_load(a, ALU_SUB, QWORD, R9, gs_at(R8, keys));
    x86_alu_value(a, ALU_CMP, QWORD, R9, line_size - size);
    x86_jump(a, size > line_size ? CC_ALWAYS : CC_A, emitter.cold->cache_pc);
}

/* A line that is known now. */
static void emit_fixed_line(const struct probe *probe, uint64_t line)
{
    size_t recent = recent_line(line % RECENT_LINES * sizeof(struct recent_line));
    emit_compare_key(recent, line * process.config.caches[CACHE_D1].line_size);
    emit_stamp(gs(recent + offsetof(struct recent_line, used)), probe->order);
}

static void emit_line(const struct probe *probe, int32_t offset, int32_t size)
{
    emit_address(emitter.out, probe, offset);
    emit_find_line(CACHE_D1, RECENT_LINES, sizeof(struct recent_line),
                   recent_line(offsetof(struct recent_line, key)), size);
    emit_stamp(gs_at(R8, recent_line(offsetof(struct recent_line, used))), probe->order);
}

/* Whether a run is unlikely to lie in two lines: it is short, or no longer than its first access.
 */
static bool is_compact(const struct probe *first)
{
    enum { SHORT_RUN = 8 };
    int32_t span = first->high - first->low;
    return span <= SHORT_RUN || span == first->size;
}

static void emit_run(const struct probe *first)
{
    uint64_t line_size = process.config.caches[CACHE_D1].line_size;
    uint64_t low = first->address + first->low, high = first->address + first->high - 1;
    bool fixed = first->base == REG_NONE && first->index == REG_NONE && !first->fs &&
                 !first->address32 && low / line_size == high / line_size;
    if (fixed) {
        emit_fixed_line(first, low / line_size);
    } else if (is_compact(first)) {
        emit_line(first, first->low, first->high - first->low);
    } else {
        emit_line(first, first->low, 1);
        emit_line(first, first->high - 1, 1);
    }
    emit_address(emitter.cold, first, first->low);
    emit_miss(first, code.routines.simulate_run);
}

/* Marks the bytes, if the thread holds their line: see ledger/sharing.h. */
static void emit_sharing(const struct probe *probe)
{
    struct stream *a = emitter.out;
    bool writes = probe->kind == PROBE_WRITE;
    bool has_mask = __builtin_popcount(probe->size) == 1 && probe->size <= SHARED_LINE_BYTES;
    size_t table = process.layout.held_lines;
    size_t masks =
        table + offsetof(struct held_lines, masks[has_mask ? __builtin_ctz(probe->size) : 0]);
    struct shared_access *access = heap_alloc(sizeof *access);
    *access =
        (struct shared_access){ function_place(graph.function, plan.insns[probe->insn].app_pc),
                                probe->size, writes, graph.function->variant == VARIANT_COUNT };
    emit_address(a, probe, 0);
    x86_move_narrow(a, DWORD, R8, R9);
    x86_shr(a, DWORD, R8, __builtin_ctz(SHARED_LINE_BYTES / sizeof(struct held_line)));
    x86_alu_value(a, ALU_AND, DWORD, R8, (HELD_LINES - 1) * sizeof(struct held_line));
    x86_alu_load(a, ALU_SUB, QWORD, R9,
                 gs_at(R8, table + offsetof(struct held_line, keys[writes])));
    x86_alu_value(a, ALU_CMP, QWORD, R9, SHARED_LINE_BYTES - probe->size);
    x86_jump(a, has_mask ? CC_A : CC_ALWAYS, emitter.cold->cache_pc);
    x86_load(a, R9, in_gs(indexed(REG_NONE, R9, sizeof(uint64_t), (int32_t)masks)));
    x86_alu_store(a, ALU_OR, gs_at(R8, table + offsetof(struct held_line, bytes[writes])), R9);
    emit_address(emitter.cold, probe, 0);
    emit_to_own_stack(emitter.cold);
    emit_slow_path(access, code.routines.simulate_sharing);
}

#define FRONT(field) offsetof(struct front, field)

static void emit_used_fetch(const struct probe *probe)
{
    struct stream *a = emitter.out;
    uint64_t line_size = process.config.caches[CACHE_I1].line_size;
    uint64_t first = probe->address, last = first + probe->size - 1;
    for (uint64_t key = first & -line_size; key <= last; key += line_size)
        emit_compare_key(refined_front(CACHE_I1, key) + FRONT(key), key);
    for (uint64_t key = first & -line_size; key <= last; key += line_size) {
        uint32_t front = refined_front(CACHE_I1, key);
        uint32_t touched = line_use_mask(__builtin_ctz(line_size), key > first ? key : first,
                                         last - key < line_size ? last : UINT64_MAX);
        x86_alu_memory(a, ALU_ADD, QWORD, gs(front + FRONT(accesses)), probe->fetched);
        x86_alu_memory(a, ALU_OR, DWORD, gs(front + FRONT(touched)), (int32_t)touched);
    }
}

static void emit_used_access(const struct probe *probe)
{
    struct stream *a = emitter.out;
    uint32_t fronts = process.layout.fronts[CACHE_D1];
    bool has_mask = __builtin_popcount(probe->size) == 1 && probe->size < 1 << USE_MASK_SIZES;
    emit_address(a, probe, 0);
    emit_find_line(CACHE_D1, process.layout.set_masks[CACHE_D1] + 1, sizeof(struct front),
                   fronts + FRONT(key), has_mask ? probe->size : INT32_MAX);
    if (has_mask) {
        int32_t masks = (int32_t)refined_masks(probe->size);
        x86_load(a, R9, in_gs(indexed(REG_NONE, R9, sizeof(uint64_t), masks)));
        x86_alu_store(a, ALU_OR, gs_at(R8, fronts + FRONT(touched)), R9);
        x86_inc(a, QWORD, gs_at(R8, fronts + FRONT(accesses)));
    }
    emit_address(emitter.cold, probe, 0);
}

static void emit_use(const struct probe *probe)
{
    (probe->kind == PROBE_FETCH ? emit_used_fetch : emit_used_access)(probe);
    emit_to_own_stack(emitter.cold);
    emit_slow_path(probe, code.routines.simulate_use);
}

static void emit_write_through(const struct probe *probe)
{
    emit_address(emitter.out, probe, 0);
    emit_find_line(CACHE_LL, written_line_count(), sizeof(uint64_t), process.layout.written_lines,
                   probe->size);
    emit_address(emitter.cold, probe, 0);
    emit_to_own_stack(emitter.cold);
    emit_slow_path(probe, code.routines.simulate_write);
}

static void emit_mispredicted(const struct probe *probe, enum event event)
{
    struct stream *cold = emitter.cold;
    if (probe->meter) {
        x86_inc(cold, QWORD, gs(probe->meter));
        if (is_swapped(TOP))
            x86_load(cold, R9, gs(AREA(top)));
        x86_inc(cold, QWORD,
                frame_cost(is_swapped(TOP) ? R9 : TOP, process.layout.column_of[event]));
    }
    x86_jump(cold, CC_ALWAYS, emitter.out->cache_pc);
}

/* Nothing but the history changes where the counter is already saturated the way the branch went.
 * The clock moves on with it. */
static void emit_branch(const struct probe *probe, bool taken)
{
    struct stream *a = emitter.out, *cold = emitter.cold;
    struct mem counter = gs_at(R8, AREA(branches.counters[branch_counter(probe->address, 0)]));
    x86_move_byte(a, R8, CLOCK);
    x86_alu(a, ALU_ADD, BYTE, CLOCK, CLOCK);
    x86_alu_memory(a, ALU_CMP, BYTE, counter, taken ? BRANCH_STRONGLY_TAKEN : 0);
    x86_jump(a, CC_NE, cold->cache_pc);

    x86_alu_memory(cold, ALU_CMP, BYTE, counter, BRANCH_WEAKLY_TAKEN);
    (taken ? x86_inc : x86_dec)(cold, BYTE, counter);
    x86_jump(cold, taken ? CC_AE : CC_B, a->cache_pc);
    emit_mispredicted(probe, EVENT_BCM);
    x86_lea(a, CLOCK, at(CLOCK, CLOCK_STEP + 2 * taken));
}

static void emit_indirect(const struct probe *probe)
{
    struct mem last = gs(AREA(branches.targets[probe->address % BRANCH_TARGETS]));
    x86_load(emitter.out, R9, gs(AREA(target)));
    x86_alu_load(emitter.out, ALU_CMP, QWORD, R9, last);
    x86_jump(emitter.out, CC_NE, emitter.cold->cache_pc);
    x86_store(emitter.cold, last, R9);
    emit_mispredicted(probe, EVENT_BIM);
}

static bool is_branch(const struct probe *probe)
{
    return probe->kind >= PROBE_BRANCH && probe->kind <= PROBE_LOCKED;
}

static void emit_probe(const struct probe *probe, bool jumped)
{
    if (process_sees_sharing() && probe_is_access(probe))
        emit_sharing(probe);
    if (probe->kind <= PROBE_WRITE && process_notes_use())
        emit_use(probe);
    else if (probe->kind == PROBE_FETCH)
        emit_fetch(probe);
    else if (probe->run)
        emit_run(probe);
    else if (probe->kind == PROBE_INDIRECT)
        emit_indirect(probe);
    else if (is_branch(probe))
        emit_branch(probe, probe->kind != PROBE_LOCKED &&
                               jumped != (probe->kind == PROBE_BRANCH_INVERTED));
    if (probe_writes_through(probe))
        emit_write_through(probe);
}

static bool is_waiting(void)
{
    const struct block_probes *block = plan.block;
    return emitter.now.simulated < block->count &&
           block->probes[emitter.now.simulated].insn < emitter.now.completed;
}

static void catch_up(bool jumped)
{
    for (; is_waiting(); emitter.now.simulated++) {
        emit_borrow(1 << R8 | 1 << R9 | 1 << CLOCK);
        emit_probe(&plan.block->probes[emitter.now.simulated], jumped);
    }
}

void probes_emit_due(const struct graph_block *block, unsigned index)
{
    if (index == 0 && plan.block->count && plan.block->probes->kind == PROBE_DYNAMIC) {
        uint64_t jump = x86_jump_ahead(emitter.out, CC_ALWAYS);
        x86_resolve(emitter.out, jump, emit_point_exit(EXIT_DYNAMIC, emit_point(REG_NONE)));
    }
    if (plan.steps[index].due && index <= draft_of(block)->transfer)
        catch_up(false);
}

void probes_emit_saves(unsigned index)
{
    unsigned number = plan.steps[index].first_saved;
    for (unsigned saves = plan.steps[index].saves; saves; saves &= saves - 1)
        x86_store(emitter.out, gs(AREA(saved) + number++ * sizeof(uint64_t)), __builtin_ctz(saves));
}

static bool ends_with_stamps(void)
{
    const struct probe *first = plan.block->probes, *probe = first + plan.block->count;
    while (probe > first && probe[-1].kind == PROBE_INDIRECT)
        probe--;
    return process_counts(EVENT_DR) && probe > first && !is_branch(probe - 1);
}

void probes_emit_rest(bool jumped, unsigned live_flags)
{
    bool parks = live_flags && is_waiting();
    if (parks)
        emit_park_flags(emitter.out, emit_borrow_scratch());
    catch_up(jumped);
    if (parks)
        emit_unpark_flags(emitter.out, R8);
    if (ends_with_stamps()) {
        emit_borrow(1 << CLOCK);
        x86_lea(emitter.out, CLOCK, at(CLOCK, CLOCK_STEP));
    }
}

/* Calls a function for the address in r9 and the probe pushed before the call. The C code uses no
 * vector registers, needs no aligned stack, and copies no strings. */
static void emit_routine(struct stream *a, uint64_t function)
{
    static const uint8_t kept[] = { RAX, RCX, RDX, RSI, RDI, R10, R11 };
    x86_push_all(a, kept, sizeof kept);
    x86_load(a, RDI, gs(AREA(self)));
    x86_move_value(a, RSI, (uint64_t)in_arena(process.layout.heap));
    x86_alu_load(a, ALU_ADD, QWORD, RSI, at(RSP, (sizeof kept + 1) * sizeof(uint64_t)));
    x86_move(a, RDX, CLOCK);
    x86_move(a, RCX, R9);
    x86_call_far(a, function);
    x86_pop_all(a, kept, sizeof kept);
    x86_ret(a, 0);
}

void probes_emit_routines(struct stream *a)
{
    code.routines.simulate_fetch = a->cache_pc;
    emit_routine(a, (uint64_t)caches_fetch);
    code.routines.simulate_sharing = a->cache_pc;
    emit_routine(a, (uint64_t)sharing_access);
    code.routines.simulate_use = a->cache_pc;
    emit_routine(a, (uint64_t)refined_use);
    code.routines.simulate_write = a->cache_pc;
    emit_routine(a, (uint64_t)refined_write);
    code.routines.simulate_run = a->cache_pc;
    emit_routine(a, (uint64_t)caches_run);
    misses_emit_routines(a);
}
