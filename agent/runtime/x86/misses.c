#include "agent/runtime/x86/misses.h"

#include "agent/runtime/count/refined.h"

#define RECENT(field) (process.layout.recent_lines + offsetof(struct recent_line, field))

enum { MAX_WAYS = 32, ORDER_SHIFT = 8 };

static const uint8_t saved[] = { RAX, RCX, RDX, RSI };

static const struct cache_geometry *geometry(enum cache_level level)
{
    return &process.config.caches[level];
}

static int32_t line_size(void)
{
    return (int32_t)geometry(CACHE_LL)->line_size;
}

static bool has_routines(enum cache_level level)
{
    return process_counts(EVENT_DR) && !process_refines() && geometry(level)->ways <= MAX_WAYS &&
           geometry(level)->line_size == geometry(CACHE_LL)->line_size;
}

uint64_t miss_routine(const struct probe *probe)
{
    if (!probe->meter || !has_routines(probe->kind == PROBE_FETCH ? CACHE_I1 : CACHE_D1))
        return 0;
    if (probe->kind != PROBE_FETCH)
        return probe->high - probe->low > UINT8_MAX ? 0
               : probe->kind == PROBE_READ          ? code.routines.miss_read
                                                    : code.routines.miss_write;
    if (probe->line_orders[1] || probe->continues != fetch_has_two_lines(probe))
        return 0;
    return probe->continues ? code.routines.miss_fetch_across : code.routines.miss_fetch;
}

uint32_t miss_argument(const struct probe *probe)
{
    return probe->kind == PROBE_FETCH
               ? probe->code_lines[1]
               : (uint32_t)(probe->order << ORDER_SHIFT | (probe->high - probe->low - 1));
}

static uint64_t emit_start(struct stream *a)
{
    x86_nop(a, -a->cache_pc % 16);
    uint64_t start = a->cache_pc;
    x86_push_all(a, saved, sizeof saved);
    return start;
}

static void emit_end(struct stream *a)
{
    x86_pop_all(a, saved, sizeof saved);
    x86_ret(a, 0);
}

/* Into rcx: how far the set of the address in r9 is from the first, at a word for each way. */
static void emit_find_set(struct stream *a, enum cache_level level)
{
    const struct cache_geometry *g = geometry(level);
    x86_move(a, RCX, R9);
    x86_shr(a, QWORD, RCX, __builtin_ctz(g->line_size));
    x86_alu_value(a, ALU_AND, DWORD, RCX, (int32_t)(cache_sets(g) - 1));
    x86_multiply32(a, RCX, RCX, (int32_t)(g->ways * sizeof(uint64_t)));
}

static struct mem time_of(enum reg way)
{
    struct mem time = gs_at(way, 0);
    time.address32 = true;
    return time;
}

/* Into rax: the struct way whose line was used longest ago. No branch depends on the times, which
 * no processor could predict. */
static void emit_find_oldest(struct stream *a, enum cache_level level)
{
    uint32_t ways = process.layout.cache_ways[level];
    emit_find_set(a, level);
    x86_load(a, RAX, gs_at(RCX, ways));
    x86_load(a, RDX, time_of(RAX));
    for (unsigned way = 1; way < geometry(level)->ways; way++) {
        x86_load(a, RSI, gs_at(RCX, ways + way * sizeof(struct way)));
        x86_alu_load(a, ALU_CMP, QWORD, RDX, time_of(RSI));
        x86_load_if(a, CC_A, RDX, time_of(RSI));
        x86_move_if(a, CC_A, RAX, RSI);
    }
}

/* Gives the way in rax to the line whose time is at `time`. */
static void emit_take_way(struct stream *a, enum reg time)
{
    x86_shr(a, QWORD, RAX, 32);
    x86_store32(a, gs_at(RAX, offsetof(struct way, time)), time);
}

/* Uses the line of r9 in the last level, as agent/model/cache.c does. A miss sets r8 to 1. */
static void emit_last_level(struct stream *a)
{
    const struct cache_geometry *g = geometry(CACHE_LL);
    struct mem tag = gs_at(RCX, process.layout.cache_lines[CACHE_LL]);
    emit_find_set(a, CACHE_LL);
    x86_lea(a, RSI, at(RCX, (int32_t)(g->ways * sizeof(uint64_t))));
    x86_shr(a, QWORD, R9, __builtin_ctz(g->line_size));
    x86_alu_value(a, ALU_ADD, QWORD, R9, 1);
    x86_move(a, RAX, R9);
    uint64_t next = a->cache_pc;
    x86_load(a, RDX, tag);
    x86_store(a, tag, RAX);
    x86_alu(a, ALU_CMP, QWORD, RDX, R9);
    uint64_t hit = x86_skip(a, SHORT_JE);
    x86_move(a, RAX, RDX);
    x86_alu_value(a, ALU_ADD, DWORD, RCX, sizeof(uint64_t));
    x86_test(a, RAX);
    uint64_t unused = x86_skip(a, SHORT_JE);
    x86_alu(a, ALU_CMP, DWORD, RCX, RSI);
    x86_jump(a, CC_B, next);
    x86_land(a, unused);
    x86_move_value(a, R8, 1);
    x86_land(a, hit);
}

/* Counts the miss, and that of the last level if r8 is 1. */
static void emit_count(struct stream *a, enum probe_kind kind)
{
    const int8_t *column_of = &process.layout.column_of[kind - PROBE_FETCH];
    x86_load(a, RAX, at(RSP, (sizeof saved + 2) * sizeof(uint64_t)));
    x86_load(a, RCX, gs(AREA(top)));
    x86_inc(a, QWORD, gs_at(RAX, 0));
    x86_inc(a, QWORD, frame_cost(RCX, column_of[EVENT_I1MR]));
    x86_test(a, R8);
    uint64_t hit = x86_skip(a, SHORT_JE);
    x86_inc(a, QWORD, gs_at(RAX, sizeof(int64_t)));
    x86_inc(a, QWORD, frame_cost(RCX, column_of[EVENT_ILMR]));
    x86_land(a, hit);
}

/* An instruction that begins in the line before takes both to the last level. */
static uint64_t emit_fetch(struct stream *a, bool across)
{
    uint64_t start = emit_start(a);
    emit_find_oldest(a, CACHE_I1);
    x86_store_value(a, time_of(RAX), 0);
    emit_take_way(a, R8);
    x86_store(a, gs_at(R8, 0), CLOCK);
    x86_move_value(a, R8, 0);
    if (across) {
        x86_push(a, R9);
        x86_alu_value(a, ALU_SUB, QWORD, R9, line_size());
        emit_last_level(a);
        x86_pop(a, R9);
    }
    emit_last_level(a);
    emit_count(a, PROBE_FETCH);
    emit_end(a);
    return start;
}

/* Into rsi: the place of r9's line among the recent ones. */
static void emit_find_place(struct stream *a)
{
    x86_move_narrow(a, DWORD, RSI, R9);
    x86_shr(a, DWORD, RSI, __builtin_ctz(line_size()));
    x86_alu_value(a, ALU_AND, DWORD, RSI, RECENT_LINES - 1);
}

/* It is usual if the run lies in one line, and no displaced line is involved. */
static uint64_t emit_access(struct stream *a, enum probe_kind kind)
{
    uint64_t unusual = a->cache_pc;
    x86_pop_all(a, saved, sizeof saved);
    x86_jump(a, CC_ALWAYS, code.routines.simulate_run);

    uint64_t start = emit_start(a);
    x86_move_byte(a, RAX, R8);
    x86_alu(a, ALU_ADD, DWORD, RAX, R9);
    x86_alu(a, ALU_XOR, DWORD, RAX, R9);
    x86_alu_value(a, ALU_CMP, DWORD, RAX, line_size());
    x86_jump(a, CC_AE, unusual);
    emit_find_place(a);
    x86_alu(a, ALU_ADD, DWORD, RSI, RSI);
    x86_load_narrow(a, WORD, RAX, gs_at(RSI, process.layout.displaced_counts));
    x86_alu_load(a, ALU_OR, QWORD, RAX,
                 in_gs(indexed(REG_NONE, RSI, sizeof(uint64_t), (int32_t)RECENT(key))));
    x86_jump(a, CC_NE, unusual);
    emit_find_oldest(a, CACHE_D1);
    x86_alu_value(a, ALU_CMP, DWORD, RAX, (int32_t)process.layout.cache_lines[CACHE_D1]);
    x86_jump(a, CC_AE, unusual);

    x86_move_narrow(a, DWORD, RDX, RAX);
    x86_store_value(a, gs_at(RDX, RECENT(key) - RECENT(used)), 0);
    emit_find_place(a);
    x86_multiply32(a, RSI, RSI, sizeof(struct recent_line));
    x86_alu_value(a, ALU_ADD, DWORD, RSI, (int32_t)RECENT(used));
    emit_take_way(a, RSI);
    x86_alu_value(a, ALU_AND, QWORD, R9, -line_size());
    x86_store(a, gs_at(RSI, RECENT(key) - RECENT(used)), R9);
    x86_shr(a, DWORD, R8, ORDER_SHIFT);
    x86_alu(a, ALU_ADD, QWORD, R8, CLOCK);
    x86_store(a, gs_at(RSI, 0), R8);
    x86_move_value(a, R8, 0);
    emit_last_level(a);
    emit_count(a, kind);
    emit_end(a);
    return start;
}

void misses_emit_routines(struct stream *a)
{
    if (has_routines(CACHE_I1)) {
        code.routines.miss_fetch = emit_fetch(a, false);
        code.routines.miss_fetch_across = emit_fetch(a, true);
    }
    if (has_routines(CACHE_D1)) {
        code.routines.miss_read = emit_access(a, PROBE_READ);
        code.routines.miss_write = emit_access(a, PROBE_WRITE);
    }
}
