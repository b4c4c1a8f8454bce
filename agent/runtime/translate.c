/* Translating one block: its instructions are chosen, recorded for the agent, copied and ended. */
#include "agent/runtime/draft.h"
#include "agent/runtime/simulate.h"

struct draft draft;

static void record_insns(struct block *block)
{
    struct arena_traits traits[MAX_INSNS + SLACK];
    const struct arena_extent *extent = region_extent(block->region, draft.charged[0]);
    for (unsigned i = 0; i < draft.count; i++)
        traits[i] = (struct arena_traits){ .phantom = draft.insns[i].phantom,
                                           .stub = extent_is_skipped(extent) };
    block->first_insn = process.header->insn_count;
    block->insn_count = draft.count;
    simulate_plan(block, draft.insns, traits);
    for (unsigned i = 0; i < draft.count; i++)
        record_insn(region_place(block->region, draft.charged[i]), traits[i]);
}

void translate_mark(enum reg parked)
{
    struct block *block = draft.block;
    struct point *point = &draft.points[block->point_count++];
    *point = (struct point){ code.hot.cache_pc - block->cache_pc, draft.now };
    point->at.swapped = code.swapped;
    point->at.parked = parked;
}

void draft_stand_at(unsigned index, uint64_t app_pc)
{
    draft.now.completed = index;
    draft.now.app_offset = (int32_t)(app_pc - draft.block->app_pc);
    draft.now.sp_moved = simulate_sp_moved(draft.block, index);
}

struct exit draft_exit(unsigned index, enum exit_kind kind, enum route route, uint64_t target)
{
    struct exit exit = { draft.block, target, .at = draft.now, .kind = kind, .route = route };
    exit.at.completed = index + 1;
    exit.at.sp_moved = simulate_sp_moved(draft.block, index + 1);
    return exit;
}

static void emit_body(int budget)
{
    for (unsigned i = 0; i < draft.count; i++) {
        const struct insn *insn = &draft.insns[i];
        draft_stand_at(i, insn->app_pc);
        simulate_emit_due(draft.block, &draft.now);
        emit_swap(code.swapped | insn->uses);
        code.unchanged &= ~insn->writes;
        simulate_emit_saves(draft.block, i);
        if (i + 1 < draft.count)
            copy_insn(i);
    }
    draft_emit_ending(budget);
}

/* No instruction can be taken: the first has a breakpoint, or cannot be translated. */
static void emit_stop(struct block *block)
{
    struct insn *insn = &draft.insns[0];
    decode(block->region, block->app_pc, insn);
    if (block->checked) {
        draft.count = 1;
        copy_check(block);
    }
    bool unsupported = insn->kind >= INSN_UNSUPPORTED;
    draft_leave(&(struct exit){ .kind = unsupported ? EXIT_UNSUPPORTED : EXIT_BREAKPOINT,
                                .block = block,
                                .target = block->app_pc,
                                .detail = insn->reason });
}

/* Keeps the fault points of the block being made, if there is one. */
static void finish(void)
{
    struct block *block = draft.block;
    if (block && block->point_count)
        block->points = memcpy(heap_alloc(block->point_count * sizeof *block->points), draft.points,
                               block->point_count * sizeof *block->points);
    draft.block = NULL;
}

void translate_open(void)
{
    draft.block = NULL;
}

static struct block *begin(struct region *region, uint64_t app_pc, enum variant variant, bool step)
{
    finish();
    struct block *block = heap_alloc(sizeof *block);
    *block = (struct block){ .app_pc = app_pc, .region = region, .variant = variant, .step = step };
    block->swapped = code.swapped;
    code.unchanged = 0;
    if (region->unstable) {
        block->checked = heap_alloc(sizeof *block->checked);
        x86_nop(&code.hot, -code.hot.cache_pc % sizeof(uint64_t));
    }
    block->cache_pc = code.hot.cache_pc;
    block->points = draft.points;
    draft.block = block;
    draft.count = 0;
    draft.end_pc = app_pc;
    draft.return_pc = 0;
    draft.loads_sp = false;
    draft.now = (struct progress){ 0 };
    return block;
}

struct block *translate(struct region *region, uint64_t app_pc, enum variant variant, bool step,
                        int budget)
{
    struct block *block = begin(region, app_pc, variant, step);
    draft_choose(block);
    blocks_add(block, true);
    if (draft.count == 0) {
        emit_stop(block);
    } else {
        record_insns(block);
        if (block->checked)
            copy_check(block);
        simulate_emit_dynamic(block);
        emit_body(budget);
    }
    finish();
    if (block->checked)
        x86_patch(&code.cold, block->checked->forwarder, block->cache_pc);
    return block;
}

bool translate_takes_stub(const struct region *region, uint64_t app_pc)
{
    struct insn stub[2];
    return draft_decode_stub(region, app_pc, stub) > 0 && !space_is_low();
}

uint64_t translate_stub_slot(const struct region *region, uint64_t app_pc, unsigned *count)
{
    struct insn stub[2];
    *count = draft_decode_stub(region, app_pc, stub);
    return *count ? stub[*count - 1].target : 0;
}

void translate_stub(struct region *region, uint64_t app_pc, enum variant variant, uint64_t from)
{
    struct block *block = begin(region, app_pc, variant, false);
    draft_append_stub(region, app_pc, from);
    blocks_add(block, false);
    record_insns(block);
    emit_body(0);
    finish();
}
