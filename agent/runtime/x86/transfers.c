#include "agent/runtime/x86/transfers.h"

#include "agent/runtime/count/links.h"
#include "agent/runtime/x86/call_log.h"
#include "agent/runtime/x86/copy.h"
#include "agent/runtime/x86/errands.h"
#include "agent/runtime/x86/probes.h"
#include "agent/runtime/x86/script_hooks.h"

enum {
    SALT_STRIDE = 1021,
    SMALL_FUNCTION_INSNS =
        128, /* a larger one gains more by short code than by a return of its own */
};

static uint32_t exits[UNIT_MAX_EDGES];
static unsigned exit_count;

void transfers_begin(void)
{
    exit_count = 0;
}

const uint32_t *transfers_exits(unsigned *count)
{
    *count = exit_count;
    return exits;
}

static int32_t frame_size(void)
{
    return (int32_t)process.layout.frame_size;
}

/* Most calls miss no first-level cache, and so no other. These columns are cleared when they are
 * added up, and so are 0 in every frame above the top. The use of lines is never in a frame. */
#define EVENTS_MISSES ((EVENTS_CACHE & ~EVENTS_STATIC) | EVENTS_WRITE_BACK)
#define EVENTS_COMMON (~(EVENTS_MISSES | EVENTS_CACHE_USE | EVENTS_WATCHED))

static struct mem cost_of(uint32_t events)
{
    return frame_cost(TOP, process.layout.column_of[__builtin_ctz(events)]);
}

static void clear_columns(struct stream *a, uint32_t events)
{
    x86_move_value(a, R9, 0);
    for (events &= process.config.events; events; events &= events - 1)
        x86_store(a, cost_of(events), R9);
}

/* Where the process is wide, the costs are in the frame all along. */
void emit_open_frame(struct stream *a)
{
    if (!process_is_wide())
        x86_store(a, frame_cost(TOP, 0), CLOCK);
    x86_lea(a, TOP, at(TOP, frame_size()));
    x86_store(a, at(TOP, FRAME(node)), R8); /* and 0 for its trail */
    emit_log_opening(a);
    if (process_is_wide())
        clear_columns(a, EVENTS_COMMON);
    else
        x86_move_value(a, CLOCK, 0);
}

static void add_columns(struct stream *a, uint32_t events)
{
    for (events &= process.config.events; events; events &= events - 1) {
        struct mem own = cost_of(events), callers = own;
        callers.displacement -= frame_size();
        x86_load(a, R9, own);
        x86_alu_store(a, ALU_ADD, gs_at(R8, NODE(cost) + own.displacement - FRAME(cost)), R9);
        x86_alu_store(a, ALU_ADD, callers, R9);
    }
}

static void add_costs(struct stream *a)
{
    add_columns(a, EVENTS_COMMON);
    if (!process_counts(EVENT_I1MR))
        return;
    x86_load(a, R9, cost_of(EVENT_BIT(EVENT_I1MR)));
    x86_alu_load(a, ALU_OR, QWORD, R9, cost_of(EVENT_BIT(EVENT_D1MR)));
    x86_alu_load(a, ALU_OR, QWORD, R9, cost_of(EVENT_BIT(EVENT_D1MW)));
    uint64_t none = x86_jump_ahead(a, CC_E);
    add_columns(a, EVENTS_MISSES);
    clear_columns(a, EVENTS_MISSES);
    x86_resolve(a, none, a->cache_pc);
}

void emit_pop_frame(struct stream *a)
{
    x86_inc(a, QWORD, gs_at(R8, NODE(calls)));
    if (process_is_wide())
        add_costs(a);
    else
        x86_alu_store(a, ALU_ADD, gs_at(R8, NODE(cost)), CLOCK);
    x86_alu_value(a, ALU_SUB, QWORD, TOP, frame_size());
    if (!process_is_wide())
        x86_alu_load(a, ALU_ADD, QWORD, CLOCK, frame_cost(TOP, 0));
}

void emit_call_checks(struct stream *a, uint64_t full)
{
    x86_alu_load(a, ALU_CMP, QWORD, TOP, gs(AREA(frame_limit)));
    x86_jump(a, CC_AE, full);
    x86_alu_memory(a, ALU_CMP, BYTE, gs(AREA(attention)), 0);
    x86_jump(a, CC_NE, full);
}

void emit_load_slots(struct stream *a)
{
    x86_load_narrow(a, DWORD, R8, at(TOP, FRAME(node)));
    x86_load_narrow(a, DWORD, R8, gs_at(R8, NODE(slots)));
}

static void emit_load_node(const struct site *site)
{
    emit_load_slots(emitter.out);
    x86_load_narrow(emitter.out, DWORD, R8, gs_at(R8, site->slot * sizeof(uint32_t)));
}

static struct site *find_site(const struct graph_block *block, enum site_kind kind, uint64_t target)
{
    const struct insn *insn = &block_insns(block)[draft_of(block)->transfer];
    return site_at((struct site){ .app_pc = insn->app_pc,
                                  .target = target,
                                  .function = graph.function,
                                  .kind = kind,
                                  .length = insn->length,
                                  .after_sp_load = draft_of(block)->after_sp_load });
}

static struct label *landing_after(const struct graph_block *block)
{
    if (!function_holds(graph.function, block->end_pc))
        return NULL;
    struct label *label = label_at(graph.function, block->end_pc);
    label->uses |= LABEL_LANDING;
    return label;
}

static bool find_tail_site(const struct graph_block *block, unsigned edge)
{
    return edge == NO_EDGE || !graph.edges[edge].is_tail_call ||
           find_site(block, SITE_TAIL, graph.edges[edge].target);
}

static bool find_sites(const struct graph_block *block)
{
    const struct insn *last = block_last(block);
    struct site **site = &draft_of(block)->site;
    if (last->kind == INSN_CALL || last->kind == INSN_CALL_INDIRECT) {
        if ((*site = find_site(block, SITE_CALL, last->kind == INSN_CALL ? last->target : 0)))
            (*site)->landing = landing_after(block);
        return *site;
    }
    if (last->kind == INSN_JUMP_INDIRECT)
        return (*site = find_site(block, draft_of(block)->through_stub ? SITE_TAIL : SITE_JUMP, 0));
    return find_tail_site(block, block->onward) && find_tail_site(block, block->jump);
}

/* Two functions never have the same salt, so an entry that matches is the function's own. */
bool transfers_find_sites(void)
{
    struct function *function = graph.function;
    for (const struct graph_block *block = graph.blocks; block < graph.blocks + graph.block_count;
         block++) {
        if (!find_sites(block))
            return false;
        const struct site *site = draft_of(block)->site;
        if (graph.hot && site && site->stays_within && !function->salt &&
            functions.salts < SWITCH_ENTRIES - 1)
            function->salt = ++functions.salts * SALT_STRIDE % SWITCH_ENTRIES;
    }
    return true;
}

static void emit_load_door(struct stream *a, const struct label *label)
{
    x86_move_value(a, R8, door_offset(label));
}

/* The label of what follows a block may be another function's, which the runtime puts right. */
static void emit_load_exit(uint64_t app_pc)
{
    const struct label *label = label_at(graph.function, app_pc);
    exits[exit_count++] = label_number(label);
    emit_load_door(emitter.out, label);
}

void emit_leave(const struct graph_block *block, const struct graph_edge *edge)
{
    emit_swap(0);
    if (edge->is_tail_call) {
        emit_load_node(find_site(block, SITE_TAIL, edge->target));
        x86_jump_memory(emitter.out, gs_at(R8, NODE(entry)));
    } else {
        emit_load_exit(edge->target);
        x86_jump_memory(emitter.out, gs_at(R8, 0));
    }
}

/* A first translation counts down its door's patience, with no use of the flags. */
static void emit_patience(struct label *label)
{
    struct stream *a = emitter.out;
    struct mem patience = gs_at(R8, offsetof(struct door, patience));
    uint64_t spent = a->cache_pc;
    x86_move(a, RCX, R9);
    x86_jump(a, CC_ALWAYS, code.routines.door_miss);
    label->entry = code_offset(a->cache_pc);
    emit_load_door(a, label);
    x86_move(a, R9, RCX);
    x86_load_narrow(a, DWORD, RCX, patience);
    x86_skip_back(a, SHORT_JRCXZ, spent);
    x86_lea32(a, RCX, at(RCX, -1));
    x86_store32(a, patience, RCX);
    x86_move(a, RCX, R9);
}

/* The table is searched by the low bits alone, so the target, in r9, may be another. */
static void emit_switch_check(const struct label *label, bool flags_live)
{
    struct stream *a = emitter.out, *cold = emitter.cold;
    uint64_t address = cold->cache_pc;
    x86_bytes(cold, &label->app_pc, sizeof label->app_pc);
    x86_move(a, R8, RAX);
    x86_flags_to_ax(a);
    if (fits_int32((int64_t)label->app_pc))
        x86_alu_value(a, ALU_CMP, QWORD, R9, (int32_t)label->app_pc);
    else
        x86_compare_constant(a, R9, address);
    x86_jump(a, CC_NE, code.routines.jump_parked);
    x86_alu_memory(a, ALU_CMP, BYTE, gs(AREA(attention)), 0);
    x86_jump(a, CC_NE, code.routines.jump_parked);
    if (flags_live)
        x86_flags_from_ax(a);
    x86_move(a, RAX, R8);
}

void emit_entries(const struct graph_block *block)
{
    struct stream *a = emitter.out;
    struct label *label = block->label;
    bool flags_live = block_insns(block)->live || (graph.checked && draft.boundary_flags);
    bool switched = label->uses & LABEL_SWITCHED && graph.function->salt;
    uint64_t starts[3] = { 0 }; /* carefully, called, switched */
    emitter.swapped = emitter.unchanged = 0;
    if (draft.is_step)
        return;
    if (!graph.hot) {
        emit_patience(label);
    } else if (switched) {
        starts[2] = a->cache_pc;
        emit_switch_check(label, flags_live || graph.checked);
    } else if (label->uses & LABEL_CALLED) {
        if (!flags_live && !draft.boundary_flags) {
            starts[0] = a->cache_pc;
            emit_call_checks(a, code.routines.entry_miss);
        }
        starts[1] = a->cache_pc;
        emit_open_frame(a);
    }
    if (graph.hot)
        label->entry = code_offset(a->cache_pc);
    label->called_carefully = starts[0] ? a->cache_pc - starts[0] : 0;
    label->called = starts[1] ? a->cache_pc - starts[1] : 0;
    label->switched = starts[2] ? a->cache_pc - starts[2] : 0;
}

/* Into r9, and where probes follow, into the area too. */
static void emit_load_target(const struct insn *insn)
{
    struct stream *a = emitter.out;
    struct mem operand = insn->shape->operand;
    operand.displacement = insn->displacement;
    emit_borrow(1 << R8 | 1 << R9);
    if (insn->shape->rip_relative) {
        x86_move_value(a, R9, insn->target);
        operand.base = R9;
        operand.displacement = 0;
    }
    emit_point(REG_NONE);
    if (insn->shape->in_memory)
        x86_load(a, R9, operand);
    else if (operand.base != R9)
        x86_move(a, R9, operand.base);
    emit_swap(0);
}

/* The target, if there is one, is in r9. */
static void emit_last_probes(const struct graph_block *block, bool has_target)
{
    if (!probes_are_on())
        return;
    if (has_target)
        x86_store(emitter.out, gs(AREA(target)), R9);
    emitter.now.completed = block->insn_count;
    probes_emit_rest(true, draft_of(block)->live_out);
    if (has_target)
        x86_load(emitter.out, R9, gs(AREA(target)));
}

static void emit_by_target(const struct graph_block *block)
{
    struct stream *a = emitter.out;
    if (draft_of(block)->live_out)
        emit_park_flags(a, R8);
    emit_load_node(draft_of(block)->site);
    x86_alu_load(a, ALU_CMP, QWORD, R9, gs_at(R8, NODE(target)));
    x86_jump(a, CC_NE, code.routines.other_target);
    if (draft.boundary_flags)
        emit_unpark_flags(a, R9);
    x86_jump_memory(a, gs_at(R8, NODE(entry)));
}

static void emit_call(const struct graph_block *block, bool indirect)
{
    struct stream *a = emitter.out;
    bool pushes_first = indirect || probes_are_on();
    emit_swap(0);
    x86_store(a, at(TOP, frame_size() + FRAME(sp)), RSP);
    if (pushes_first)
        copy_push(block->end_pc);
    emit_last_probes(block, indirect);
    if (indirect) {
        emit_by_target(block);
        return;
    }
    emit_load_node(draft_of(block)->site);
    if (!pushes_first) {
        emit_point(REG_NONE);
        x86_push_memory(a, gs_at(R8, NODE(return_pc)));
    }
    x86_jump_memory(a, gs_at(R8, NODE(entry)));
}

static void emit_indirect_jump(const struct graph_block *block)
{
    struct stream *a = emitter.out;
    const struct site *site = draft_of(block)->site;
    bool attended =
        site->kind == SITE_JUMP && (site->after_sp_load || process.config.collect_jumps);
    emit_last_probes(block, true);
    if (site->kind == SITE_TAIL || (graph.hot && !attended && !site->stays_within)) {
        emit_by_target(block);
        return;
    }
    x86_store32_value(a, gs(AREA(site)), site->slot * sizeof(uint32_t));
    if (attended) {
        x86_store32_value(a, gs(AREA(point)), emitter.now.block);
        (site->after_sp_load ? emit_errand : emit_exit)(a, EXIT_JUMP);
    } else if (graph.hot && graph.function->salt) {
        x86_lea32(a, R8,
                  indexed(REG_NONE, R9, sizeof(uint64_t), graph.function->salt * sizeof(uint64_t)));
        x86_move_word(a, R8, R8);
        x86_jump_memory(a, gs_at(R8, process.layout.switch_table));
    } else {
        x86_jump(a, CC_ALWAYS, code.routines.jump);
    }
}

static void emit_return(const struct graph_block *block, const struct insn *insn)
{
    struct stream *a = emitter.out;
    uint16_t popped = insn->immediate;
    emit_swap(0);
    emit_point(REG_NONE);
    x86_pop(a, R9);
    emit_last_probes(block, true);
    if (popped)
        x86_lea(a, RSP, at(RSP, popped));
    if (draft.boundary_flags) {
        x86_jump(a, CC_ALWAYS, code.routines.careful_return);
    } else if (popped) {
        x86_jump(a, CC_ALWAYS, code.routines.other_return);
    } else if (process_is_wide() || graph.insn_count > SMALL_FUNCTION_INSNS) {
        x86_jump(a, CC_ALWAYS, code.routines.plain_return);
    } else {
        emit_plain_return(a);
    }
}

void emit_plain_return(struct stream *a)
{
    x86_alu_load(a, ALU_CMP, QWORD, RSP, at(TOP, FRAME(sp)));
    x86_jump(a, CC_NE, code.routines.other_return);
    x86_load_narrow(a, DWORD, R8, at(TOP, FRAME(node)));
    x86_alu_load(a, ALU_SUB, QWORD, R9, gs_at(R8, NODE(return_pc)));
    x86_jump(a, CC_NE, code.routines.other_return_address);
    x86_store32(a, at(TOP, FRAME(node)), R9);
    emit_log_return(a, code.routines.log_full);
    emit_pop_frame(a);
    x86_jump_memory(a, gs_at(R8, NODE(landing)));
}

static void emit_runtime_call(const struct graph_block *block, enum exit_kind kind)
{
    emit_last_probes(block, false);
    emit_swap(0);
    landing_after(block);
    if (kind == EXIT_SCRIPT && graph.hot && !process.config.measure.on)
        emit_script_hook(door_offset(label_at(graph.function, block->end_pc)));
    emit_load_exit(block->end_pc);
    x86_move_value(emitter.out, R9, emitter.now.block);
    (block_last(block)->kind == INSN_SCRIPT ? emit_errand : emit_exit)(emitter.out, kind);
}

/* A fault in a stub that is run in place restarts the call. A trap is reported after its
 * instruction. */
void emit_transfer(const struct graph_block *block)
{
    const struct insn *last = block_last(block);
    emitter.now.completed = draft_of(block)->transfer;
    if (last->kind == INSN_CALL_INDIRECT || last->kind == INSN_JUMP_INDIRECT)
        emit_load_target(last);
    switch (last->kind) {
    case INSN_CALL:
    case INSN_CALL_INDIRECT:
        emit_call(block, last->kind == INSN_CALL_INDIRECT);
        break;
    case INSN_JUMP_INDIRECT:
        emit_indirect_jump(block);
        break;
    case INSN_RETURN:
        emit_return(block, last);
        break;
    case INSN_RESTORE:
        emit_runtime_call(block, EXIT_RESTORE);
        break;
    case INSN_SYSCALL:
        emit_runtime_call(block, EXIT_SYSCALL);
        break;
    case INSN_CLIENT_REQUEST:
        x86_bytes(emitter.out, last->bytes,
                  CLIENT_PREAMBLE_BYTES); /* for what it does to the flags */
        emit_runtime_call(block, EXIT_CLIENT_REQUEST);
        break;
    case INSN_SCRIPT:
        emit_runtime_call(block, function_place(graph.function, last[-1].app_pc) ==
                                         process.header->scripts.entry
                                     ? EXIT_INTERPRETER
                                     : EXIT_SCRIPT);
        break;
    case INSN_KEY_PROBE:
        emit_runtime_call(block, EXIT_KEY_PROBE);
        break;
    case INSN_EMULATED:
        emit_runtime_call(block, EXIT_EMULATED);
        break;
    default:
        copy_insn(last);
        emitter.now.completed++;
        emit_point(REG_NONE);
        x86_nop(emitter.out, 1);
    }
}
