/* Choosing a unit's instructions, and joining its blocks. */
#include "agent/runtime/x86/draft.h"

#include "agent/runtime/cache/units.h"
#include "agent/runtime/count/scripts.h"
#include "agent/runtime/sys/string.h"

enum { PATH_BLOCKS = 4, PATH_WEIGHT = 1000, RSEQ_CS_OFFSET = 8 };

struct draft draft;

bool breakpoint_at(uint64_t app_pc, bool armed_only)
{
    const struct arena_header *header = process.header;
    for (uint32_t i = 0; i < header->breakpoint_count; i++)
        if (header->breakpoints[i].app_pc == app_pc)
            return !armed_only || header->breakpoints[i].armed;
    return false;
}

static struct graph_block *add_block(uint64_t app_pc, int64_t weight, int64_t taken)
{
    draft.blocks[graph.block_count] = (struct draft_block){ 0 };
    struct graph_block *block = &graph.blocks[graph.block_count++];
    *block = (struct graph_block){ app_pc,
                                   app_pc,
                                   weight,
                                   taken,
                                   .first_insn = graph.insn_count,
                                   .entry = NO_EDGE,
                                   .onward = NO_EDGE,
                                   .jump = NO_EDGE };
    return block;
}

static void describe_costs(const struct insn *insn, struct arena_insn *record)
{
    const struct model_insn *model = &insn->shape->model->insn;
    if (insn->kind == INSN_CLIENT_REQUEST)
        return;
    bool accesses = model->repeat == MODEL_REPEAT_NONE || insn->kind == INSN_STRING_STEP;
    for (unsigned i = 0; accesses && i < model->access_count; i++) {
        record->writes += model->accesses[i].write;
        record->reads += !model->accesses[i].write;
    }
    record->atomic = model->atomic;
    record->indirect = model->branch == MODEL_BRANCH_INDIRECT;
    record->conditional = insn->kind == INSN_STRING_TEST || insn->kind == INSN_BRANCH ||
                          (model->branch != MODEL_BRANCH_NONE && !record->indirect);
}

/* The instruction is the one after the graph's last. */
static struct insn *take(struct graph_block *block, unsigned advance)
{
    struct insn *insn = &draft.insns[graph.insn_count];
    struct arena_insn *record = &graph.insns[graph.insn_count++];
    *record = (struct arena_insn){ .advance = advance, .phantom = insn->phantom };
    if (process_models())
        describe_costs(insn, record);
    block->end_pc += advance;
    block->insn_count++;
    draft_of(block)->uses |= insn->shape->uses & BORROWED;
    draft_of(block)->after_sp_load |= insn->shape->loads_sp;
    graph.function->loads_sp |= insn->shape->loads_sp;
    graph.function->restores_flags |= insn->shape->restores_flags;
    return insn;
}

/* A stub that can be run in place is [endbr64] jmp [rip + slot]. Its cost goes to the site. */
static bool take_with_stub(struct graph_block *block, struct insn *transfer)
{
    const struct region *region = regions_find(transfer->app_pc);
    if (graph.checked || draft.is_step || process.header->debugging || !process.config.skip_plt ||
        graph.function->kind == CODE_PLT || !region_holds(region, transfer->target) ||
        transfer->target - graph.function->app_pc < graph.function->size)
        return false;
    const struct arena_extent *extent = region_extent(region, transfer->target);
    if (!extent || extent->kind != CODE_PLT)
        return false;
    struct insn *jump = transfer + 1;
    decode(transfer->target, jump);
    if (memcmp(jump->bytes, "\xf3\x0f\x1e\xfa", 4) == 0) {
        jump->kind = INSN_SKIPPED;
        decode(transfer->target + jump->length, jump + 1);
        jump++;
    }
    if (jump->kind != INSN_JUMP_INDIRECT || !jump->shape->rip_relative)
        return false;
    jump->kind = transfer->kind == INSN_CALL ? INSN_CALL_INDIRECT : INSN_JUMP_INDIRECT;
    transfer->kind = INSN_SKIPPED;
    draft_of(block)->through_stub = true;
    for (const struct insn *insn = transfer; insn <= jump; insn++)
        take(block, insn == jump ? transfer->length : 0);
    return true;
}

/* Test the count; then, in a second block, take one step and go round again. */
static void take_string_loop(struct graph_block *test, struct insn *insn)
{
    bool compares = insn->kind == INSN_REPEAT_COMPARE;
    insn->flags_written = 0;
    insn[1] = insn[2] = *insn;
    insn->kind = INSN_STRING_TEST;
    insn->target = insn->app_pc + insn->length;
    take(test, insn->length);
    test->taken = test->weight / 4;

    struct graph_block *step =
        add_block(test->app_pc, test->weight - test->taken, test->weight / 2);
    step->is_step = insn[1].phantom = insn[2].phantom = true;
    insn[1].kind = INSN_STRING_STEP;
    insn[2].kind = compares ? INSN_BRANCH : INSN_JUMP;
    insn[2].target = insn->app_pc;
    take(step, 0);
    take(step, insn->length);
}

static void take_script_hook(struct graph_block *block)
{
    static const uint8_t nop[sizeof draft.insns->bytes] = { 0x90 };
    draft_of(block)->transfer = block->insn_count;
    draft.insns[graph.insn_count] = (struct insn){ .app_pc = block->end_pc,
                                                   .shape = shape_of(nop, sizeof nop),
                                                   .kind = INSN_SCRIPT,
                                                   .phantom = true };
    take(block, 0);
}

static bool is_split(const struct insn *insn)
{
    return insn->kind == INSN_REPEAT_COMPARE ||
           (insn->kind == INSN_REPEAT && (process_models() || insn->shape->address32));
}

static bool is_dynamic(const struct insn *insn)
{
    return process_counts(EVENT_DR) && insn->kind == INSN_PLAIN && insn->shape->model->insn.dynamic;
}

/* A first translation stops there, so that the runtime sees the sequence before it runs. */
static bool may_arm_sequence(const struct insn *insn)
{
    return insn->shape->stores_word && !insn->shape->rip_relative &&
           !graph.function->region->generated &&
           (insn->shape->from_fs || insn->displacement == RSEQ_CS_OFFSET || !insn->displacement);
}

static bool note_region(const struct insn *insn)
{
    const struct region *first = regions_find(insn->app_pc);
    graph.checked |= first->checked || (!region_holds(first, insn->app_pc + insn->length - 1) &&
                                        regions_find(first->end)->checked);
    return region_is_like(first, graph.function->region);
}

/* Adds the block at app_pc, up to stop_pc at most. Returns whether a path may go on from it. */
static bool read_block(uint64_t app_pc, uint64_t stop_pc, int64_t weight, int64_t taken)
{
    if (graph.insn_count + MAX_BLOCK_INSNS + SLACK_INSNS > UNIT_MAX_INSNS)
        return false;
    struct graph_block *block = add_block(app_pc, weight, taken);
    for (;;) {
        struct insn *insn = &draft.insns[graph.insn_count];
        decode(block->end_pc, insn);
        bool stops = insn->kind >= INSN_UNSUPPORTED || !note_region(insn) ||
                     (!draft.is_step && breakpoint_at(insn->app_pc, false));
        bool alone = !stops && (is_split(insn) || is_dynamic(insn));
        if (stops || (alone && block->insn_count)) {
            graph.block_count -= !block->insn_count;
            return !stops;
        }
        draft_of(block)->transfer = block->insn_count;
        if (is_split(insn))
            take_string_loop(block, insn);
        else if ((insn->kind != INSN_CALL && insn->kind != INSN_JUMP) ||
                 !take_with_stub(block, insn))
            take(block, insn->length);

        if (insn->kind == INSN_PLAIN &&
            scripts_follow_after(graph.function, insn->app_pc, insn->length)) {
            take_script_hook(block);
            return false;
        }
        if (is_split(insn) || insn->kind == INSN_STRING_TEST || insn->kind == INSN_SKIPPED ||
            insn->kind >= INSN_JUMP || (!graph.hot && may_arm_sequence(insn)))
            return false;
        if (alone || insn->kind >= INSN_BRANCH || block->end_pc == stop_pc ||
            block->insn_count == MAX_BLOCK_INSNS || (graph.checked && insn->shape->fences) ||
            draft.is_step || !function_holds(graph.function, block->end_pc))
            return true;
    }
}

static void add_own_edge(unsigned number)
{
    struct graph_block *block = &graph.blocks[number];
    block->own =
        graph_add_edge(vertex_in(number), vertex_out(number), EDGE_BLOCK, block->weight, 0);
    int32_t *cost = graph.edges[block->own].cost.of;
    for (uint32_t events = process.config.events & EVENTS_STATIC; events;
         events &= events - 1, cost++)
        for (unsigned i = 0; i < block->insn_count; i++)
            *cost += insn_cost(graph.insns[block->first_insn + i], __builtin_ctz(events));
}

/* A first translation has no cycles, and jumps only out of itself. */
static unsigned add_way_out(unsigned from, uint64_t target, enum edge_kind kind, int64_t weight)
{
    const struct graph_block *block = &graph.blocks[from];
    bool falls = target == block->end_pc && kind == EDGE_ONWARD;
    unsigned to = graph.hot || falls ? graph_find_block(target) : NO_BLOCK;
    unsigned number = graph_add_edge(vertex_out(from), to == NO_BLOCK ? OUTSIDE : vertex_in(to),
                                     kind, weight > 0 ? weight : 0, target);
    struct graph_edge *edge = &graph.edges[number];
    edge->is_tail_call = to == NO_BLOCK && !function_holds(graph.function, target);
    edge->to_entry = kind != EDGE_ONWARD && target == graph.function->app_pc &&
                     graph.function->size && graph.function->kind != CODE_PLT;
    if (to <= from)
        graph.blocks[to].rejoins = true;
    if (edge->is_tail_call && kind == EDGE_JUMP)
        edge->kind = EDGE_ONWARD;
    return number;
}

static void add_ways_out(unsigned number)
{
    struct graph_block *block = &graph.blocks[number];
    const struct insn *last = block_last(block);
    bool jumps = last->kind == INSN_JUMP || last->kind == INSN_ABORT;
    int64_t taken = jumps ? block->weight : block->taken;
    enum edge_kind kind = last->phantom || last->kind == INSN_STRING_TEST ? EDGE_ONWARD
                          : jumps                                         ? EDGE_JUMP
                                                                          : EDGE_BRANCH;
    if (block_transfers(block)) {
        block->onward = graph_add_edge(vertex_out(number), OUTSIDE, EDGE_ONWARD, block->weight, 0);
        return;
    }
    if (last->kind >= INSN_STRING_TEST)
        block->jump = add_way_out(number, last->target, kind, taken);
    else
        taken = 0;
    if (last->kind == INSN_STRING_TEST)
        block->onward = graph_add_edge(vertex_out(number), vertex_in(number + 1), EDGE_ONWARD,
                                       block->weight - taken, 0);
    else if (!jumps)
        block->onward = add_way_out(number, block->end_pc, EDGE_ONWARD, block->weight - taken);
}

static void add_edges(void)
{
    for (unsigned number = 0; number < graph.block_count; number++) {
        add_own_edge(number);
        add_ways_out(number);
        const struct graph_block *block = &graph.blocks[number];
        if (block->onward != NO_EDGE && graph.edges[block->onward].to != OUTSIDE)
            draft.blocks[vertex_block(graph.edges[block->onward].to)].after_sp_load |=
                draft_of(block)->after_sp_load && !block->rejoins;
    }
}

static void add_entry(struct graph_block *block, struct label *label, int64_t weight)
{
    block->label = label;
    block->entry = graph_add_edge(OUTSIDE, vertex_in(block - graph.blocks), EDGE_ONWARD,
                                  weight > 0 ? weight : 0, 0);
}

static void begin(struct function *function, bool hot, bool is_step)
{
    graph_begin(function, hot);
    draft.is_step = is_step;
}

static bool finish_path(struct label *label)
{
    if (!graph.block_count)
        return false;
    add_edges();
    add_entry(graph.blocks, label, PATH_WEIGHT);
    return true;
}

/* The weights put one counter on each way out. */
bool draft_path(struct label *label)
{
    begin(label->function, false, false);
    for (uint64_t app_pc = label->app_pc;
         read_block(app_pc, 0, PATH_WEIGHT - graph.block_count, 1);) {
        const struct label *next;
        app_pc = graph.blocks[graph.block_count - 1].end_pc;
        if (graph.block_count >= PATH_BLOCKS || !function_holds(graph.function, app_pc) ||
            ((next = label_find(graph.function, app_pc)) && label_is_translated(next)))
            break;
    }
    return finish_path(label);
}

bool draft_step(struct label *label)
{
    begin(label->function, false, true);
    read_block(label->app_pc, 0, PATH_WEIGHT, 1);
    return finish_path(label);
}

/* A label needs an entry if other units come to it by more than a cold path. */
static void add_entries(void)
{
    static int64_t inflow[UNIT_MAX_BLOCKS];
    memset(inflow, 0, graph.block_count * sizeof *inflow);
    for (const struct graph_edge *edge = graph.edges; edge < graph.edges + graph.edge_count; edge++)
        if (edge->kind != EDGE_BLOCK && edge->to != OUTSIDE)
            inflow[vertex_block(edge->to)] += edge->weight;
    for (unsigned number = 0; number < graph.block_count; number++) {
        struct graph_block *block = &graph.blocks[number];
        struct label *label = block->is_step ? NULL : label_find(graph.function, block->app_pc);
        if (label && (label->uses & (LABEL_CALLED | LABEL_LANDING | LABEL_SWITCHED) ||
                      block->rejoins || !block->in_count))
            add_entry(block, label, block->weight - inflow[number]);
    }
}

bool draft_function(const struct thread_area *area, struct function *function)
{
    static struct start {
        uint64_t app_pc;
        int64_t weight, taken;
    } starts[UNIT_MAX_BLOCKS];
    begin(function, true, false);
    graph_gather(area);
    unsigned count = graph.block_count;
    for (unsigned i = 0; i < count; i++) {
        const struct graph_block *block = &graph.blocks[i];
        starts[i] = (struct start){ block->app_pc, block->weight, block->taken };
    }
    graph.block_count = 0;
    for (unsigned i = 0; i < count; i++)
        read_block(starts[i].app_pc, i + 1 < count ? starts[i + 1].app_pc : 0, starts[i].weight,
                   starts[i].taken);
    add_edges();
    add_entries();
    graph_break_cycles();
    return graph.block_count;
}

unsigned draft_bytes(const struct graph_block *block, uint8_t *bytes)
{
    const struct insn *insns = block_insns(block);
    for (unsigned i = 0; i <= draft_of(block)->transfer; i++)
        __builtin_memcpy(bytes + (insns[i].app_pc - block->app_pc), insns[i].bytes,
                         sizeof insns->bytes);
    return block->end_pc - block->app_pc;
}
