/* Leaving a block: counting it, polling, and getting to the next. */
#include "agent/runtime/emit.h"
#include "agent/runtime/lookup.h"
#include "agent/runtime/simulate.h"

uint64_t emit_exit(const struct exit *exit, struct exit **kept)
{
    struct exit *copy = heap_alloc(sizeof *copy);
    *copy = *exit;
    if (kept)
        *kept = copy;
    uint64_t stub = code.cold.cache_pc;
    x86_store32_value(&code.cold, gs(AREA(exit)),
                      (char *)copy - (char *)in_arena(process.layout.heap));
    x86_jump(&code.cold, CC_ALWAYS, code.exit);
    return stub;
}

void emit_linkable(const struct exit *exit, enum condition cc)
{
    struct exit *kept;
    uint64_t stub = emit_exit(exit, &kept);
    kept->link = x86_jump(&code.hot, cc, stub) - process.code;
}

void emit_swap(bool to_program)
{
    x86_store(&code.hot, to_program ? running_count(0) : gs(AREA(app_r11)), R11);
    x86_load(&code.hot, R11, to_program ? gs(AREA(app_r11)) : running_count(0));
}

uint32_t exit_edge(const struct exit *exit, unsigned flags)
{
    const struct block *block = exit->block;
    if (block->variant != VARIANT_COUNT)
        flags |= EDGE_MUTED;
    if (process.config.collect_jumps && exit->route == ROUTE_BRANCH)
        flags |= EDGE_BRANCH;
    if (process.config.collect_jumps && exit->route == ROUTE_JUMP && !(flags & EDGE_CALL))
        flags |= EDGE_JUMP;
    return record_edge(block->first_insn, exit->completed, flags,
                       region_place(block->region, exit->target));
}

void emit_count(const struct exit *exit, uint32_t edge, unsigned live_flags)
{
    struct x86 *a = &code.hot;
    const struct block *block = exit->block;
    if (block->variant != VARIANT_COUNT)
        edge = 0;
    if (simulate_emit(exit, edge, live_flags))
        edge = 0;
    if (block->variant == VARIANT_COUNT)
        x86_lea(a, R11, at(R11, (int32_t)block_cost(block, 0, exit->completed, EVENT_IR)));

    if (edge && !(live_flags & ~FLAG_CARRY)) {
        x86_inc(a, QWORD, gs(edge_counter(edge)));
    } else if (edge) {
        emit_spill(a, R10); /* of all registers, the least likely to be waited for */
        x86_load(a, R10, gs(edge_counter(edge)));
        x86_lea(a, R10, at(R10, 1));
        x86_store(a, gs(edge_counter(edge)), R10);
        emit_unspill(a, R10);
    }
}

/* Comes to a safe point at app_pc if the attention byte is set. Ends by restoring rcx if that is
 * spilled. */
static void emit_poll(uint64_t app_pc, unsigned live_flags, bool rcx_spilled)
{
    struct x86 *a = &code.hot, *cold = &code.cold;
    uint64_t stub = cold->cache_pc;
    if (live_flags)
        emit_unspill(cold, RCX);
    emit_exit(&(struct exit){ .kind = EXIT_GOTO, .target = app_pc }, NULL);

    if (!live_flags) {
        if (rcx_spilled)
            emit_unspill(a, RCX);
        x86_alu_memory(a, ALU_CMP, BYTE, gs(AREA(attention)), 0);
        x86_jump(a, CC_NE, stub);
        return;
    }
    if (!rcx_spilled)
        emit_spill(a, RCX);
    x86_load_narrow(a, BYTE, RCX, gs(AREA(attention)));
    uint64_t quiet = x86_skip(a, SHORT_JRCXZ);
    x86_jump(a, CC_ALWAYS, stub);
    x86_land(a, quiet);
    emit_unspill(a, RCX);
}

void emit_goto(struct region *from, uint64_t app_pc, enum variant variant, uint32_t site,
               int budget)
{
    struct region *region =
        region_holds(from, app_pc) && !from->unstable ? from : regions_find(app_pc);
    if (region && !region->withdrawn && may_link(from, region)) {
        const struct block *block = blocks_find(app_pc, variant, false);
        if (block) {
            x86_jump(&code.hot, CC_ALWAYS, block->cache_pc);
            return;
        }
        /* An instruction near the end might need the next region, which only a safe point can ask
         * for. */
        if (budget > 0 && region->end - app_pc > ZYDIS_MAX_INSTRUCTION_LENGTH && !space_is_low()) {
            translate(region, app_pc, variant, false, budget - 1);
            return;
        }
    }
    struct block *origin = heap_alloc(sizeof *origin);
    *origin = (struct block){ .region = from, .variant = variant };
    emit_linkable(
        &(struct exit){ .kind = EXIT_GOTO, .block = origin, .target = app_pc, .detail = site },
        CC_ALWAYS);
}

void emit_far_goto(uint64_t app_pc, enum variant variant, uint32_t site)
{
    struct x86 *a = &code.hot;
    emit_spill(a, RAX);
    emit_spill(a, RCX);
    x86_move_value(a, RCX, app_pc);
    x86_store32_value(a, gs(AREA(site)), site);
    lookup_emit_site(LOOKUP_JUMP, variant, false);
}

bool is_call_target(const struct region *region, uint64_t app_pc)
{
    enum { STUB_ALIGNMENT = 8 };
    const struct arena_extent *extent = region_extent(region, app_pc);
    /* A stub that is not yet bound jumps to its own second half, which is not aligned. */
    if (extent && extent->kind == CODE_PLT)
        return process.config.skip_plt || app_pc % STUB_ALIGNMENT == 0;
    return extent && extent->kind != CODE_FRAGMENT && extent->start + region->bias == app_pc;
}

/* EDGE_CALL for a tail call, EDGE_SELF_CALL for a loop back to the function's entry, or 0. */
static unsigned call_flags(const struct exit *exit)
{
    const struct region *region = exit->block->region;
    if ((exit->route != ROUTE_BRANCH && exit->route != ROUTE_JUMP) ||
        !region_holds(region, exit->target) || !is_call_target(region, exit->target))
        return 0;
    const struct arena_extent *own = region_extent(region, exit->block->app_pc + exit->from);
    if (own != region_extent(region, exit->target))
        return EDGE_CALL;
    return own->kind == CODE_PLT ? 0 : EDGE_SELF_CALL;
}

void emit_edge(const struct exit *exit, int budget)
{
    struct block *block = exit->block;
    uint64_t from = block->app_pc + exit->from;
    unsigned live_flags = decode_live_flags(block->region, exit->target);
    unsigned flags = call_flags(exit);
    if (exit->swapped)
        emit_swap(false);

    if (flags == EDGE_CALL && !block->step && translate_takes_stub(block->region, exit->target)) {
        struct exit plain = *exit;
        plain.route = ROUTE_FALL;
        emit_count(exit, exit_edge(&plain, 0), live_flags);
        translate_stub(block->region, exit->target, block->variant, from);
    } else if (flags == EDGE_CALL) {
        emit_count(exit, 0, live_flags);
        emit_tail_call(block->region, exit->target, block->variant, exit_edge(exit, flags));
    } else {
        uint32_t edge = exit_edge(exit, flags);
        emit_count(exit, edge, live_flags);
        if (block->step || (exit->route != ROUTE_FALL && exit->target <= from))
            emit_poll(exit->target, live_flags, false);
        emit_goto(block->region, exit->target, block->variant, edge, budget);
    }
}

void emit_jump_target(struct region *region, uint64_t app_pc, enum variant variant)
{
    if (lookup_knows(LOOKUP_JUMP, variant, app_pc))
        return;
    uint64_t check = lookup_emit_check(app_pc);
    emit_unspill(&code.hot, RAX);
    if (is_call_target(region, app_pc)) {
        emit_unspill(&code.hot, RCX);
        emit_tail_call(region, app_pc, variant, SITE_NONE);
    } else {
        emit_poll(app_pc, decode_live_flags(region, app_pc), true);
        emit_goto(region, app_pc, variant, SITE_NONE, CHAIN_BUDGET);
    }
    lookup_publish(LOOKUP_JUMP, variant, app_pc, check);
}
