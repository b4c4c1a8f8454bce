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

void translate_mark(unsigned spilled)
{
    struct block *block = draft.block;
    struct point *point = &draft.points[block->point_count++];
    *point = draft.now;
    point->offset = code.hot.cache_pc - block->cache_pc;
    point->spilled = spilled | draft.always_spilled;
}

void draft_stand_at(unsigned index, uint64_t app_pc)
{
    draft.now.completed = index;
    draft.now.app_offset = (int32_t)(app_pc - draft.block->app_pc);
}

void draft_swap(bool to_program)
{
    if (draft.now.swapped != to_program)
        emit_swap(to_program);
    draft.now.swapped = to_program;
}

struct exit draft_exit(unsigned index, enum exit_kind kind, enum route route, uint64_t target)
{
    return (struct exit){ .block = draft.block,
                          .target = target,
                          .kind = kind,
                          .route = route,
                          .from = (int32_t)(draft.insns[index].app_pc - draft.block->app_pc),
                          .completed = index + 1,
                          .swapped = draft.now.swapped };
}

static void emit_body(int budget)
{
    for (unsigned i = 0; i < draft.count; i++) {
        const struct insn *insn = &draft.insns[i];
        draft_stand_at(i, insn->app_pc);
        if (insn->uses_r11)
            draft_swap(true);
        simulate_emit_saves(insn, i);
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
    if (region->unstable) {
        block->checked = heap_alloc(sizeof *block->checked);
        x86_nop(&code.hot, -code.hot.cache_pc % sizeof(uint64_t));
    }
    block->cache_pc = code.hot.cache_pc;
    block->points = draft.points;
    draft.block = block;
    draft.count = draft.always_spilled = 0;
    draft.end_pc = app_pc;
    draft.return_pc = 0;
    draft.loads_sp = false;
    draft.now = (struct point){ 0 };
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
