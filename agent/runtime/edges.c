/* Leaving a block: counting it, polling, and getting to the next. */
#include "agent/runtime/emit.h"
#include "agent/runtime/lookup.h"
#include "agent/runtime/simulate.h"

uint64_t emit_exit(const struct exit *exit, struct exit **kept)
{
    struct exit *copy = heap_alloc(sizeof *copy);
    *copy = *exit;
    copy->at.swapped = code.swapped;
    copy->at.parked = REG_NONE;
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

uint32_t exit_edge(const struct exit *exit, unsigned flags)
{
    const struct block *block = exit->block;
    if (block->variant != VARIANT_COUNT)
        flags |= EDGE_MUTED;
    if (process.config.collect_jumps && exit->route == ROUTE_BRANCH)
        flags |= EDGE_BRANCH;
    if (process.config.collect_jumps && exit->route == ROUTE_JUMP && !(flags & EDGE_CALL))
        flags |= EDGE_JUMP;
    return record_edge(block->first_insn, exit->at.completed, flags,
                       region_place(block->region, exit->target));
}

void emit_add_quietly(size_t counter, int32_t amount)
{
    emit_borrow(1 << R8);
    x86_load(&code.hot, R8, gs(counter));
    x86_lea(&code.hot, R8, at(R8, amount));
    x86_store(&code.hot, gs(counter), R8);
}

void emit_count(const struct exit *exit, uint32_t edge, unsigned live_flags)
{
    struct x86 *a = &code.hot;
    if (simulate_is_on()) {
        simulate_emit_edge(exit, edge, live_flags);
        return;
    }
    if (exit->block->variant != VARIANT_COUNT)
        return;

    uint64_t words[MAX_WORDS];
    block_words(exit->block, 0, exit->at.completed, words);
    if (code.swapped >> R11 & 1 && !live_flags) {
        x86_alu_memory(a, ALU_ADD, QWORD, ledger_word(0), (int32_t)words[0]);
    } else {
        emit_borrow(1 << R11);
        x86_lea(a, R11, at(R11, (int32_t)words[0]));
    }
    if (edge && !(live_flags & ~FLAG_CARRY))
        x86_inc(a, QWORD, gs(edge_counter(edge)));
    else if (edge)
        emit_add_quietly(edge_counter(edge), 1);
}

/* Comes to a safe point at app_pc if the attention byte is set. */
static void emit_poll(uint64_t app_pc, unsigned live_flags)
{
    struct x86 *a = &code.hot;
    struct exit exit = { .kind = EXIT_GOTO, .target = app_pc };
    if (!live_flags) {
        x86_alu_memory(a, ALU_CMP, BYTE, gs(AREA(attention)), 0);
        x86_jump(a, CC_NE, emit_exit(&exit, NULL));
        return;
    }
    emit_borrow(1 << R8);
    emit_park(RCX);
    x86_load_narrow(a, BYTE, RCX, gs(AREA(attention)));
    uint64_t quiet = x86_skip(a, SHORT_JRCXZ);
    x86_jump(a, CC_ALWAYS, code.cold.cache_pc);
    x86_land(a, quiet);
    emit_unpark(RCX);

    x86_move(&code.cold, RCX, R8);
    emit_exit(&exit, NULL);
}

/* The usual way round a loop, where one jump both polls and goes on. Returns whether it could. */
static bool emit_polling_goto(const struct block *from, uint64_t app_pc)
{
    const struct block *to =
        region_holds(from->region, app_pc) ? blocks_find(app_pc, from->variant, false) : NULL;
    if (!to || to->region != from->region || code.swapped & ~to->swapped)
        return false;
    emit_swap(to->swapped);
    x86_alu_memory(&code.hot, ALU_CMP, BYTE, gs(AREA(attention)), 0);
    x86_jump(&code.hot, CC_E, to->cache_pc);
    x86_jump(&code.hot, CC_ALWAYS,
             emit_exit(&(struct exit){ .kind = EXIT_GOTO, .target = app_pc }, NULL));
    return true;
}

struct region *regions_seen_from(struct region *from, uint64_t app_pc)
{
    struct region *region =
        region_holds(from, app_pc) && !from->unstable ? from : regions_find(app_pc);
    return region && !region->withdrawn && may_link(from, region) ? region : NULL;
}

/* A block that expects fewer swapped registers is translated again, since it may be part of a loop
 * that uses them. The set only grows, so that happens at most four times. */
void emit_goto(struct region *from, uint64_t app_pc, enum variant variant, uint32_t site,
               int budget)
{
    struct region *region = regions_seen_from(from, app_pc);
    if (region && region->unstable)
        emit_swap(0);
    const struct block *block = region ? blocks_find(app_pc, variant, false) : NULL;
    if (block && !(code.swapped & ~block->swapped)) {
        emit_swap(block->swapped);
        x86_jump(&code.hot, CC_ALWAYS, block->cache_pc);
        return;
    }
    /* An instruction near the end might need the next region, which only a safe point can ask for.
     */
    bool decodable = region && (block || region->end - app_pc > ZYDIS_MAX_INSTRUCTION_LENGTH);
    if (decodable && budget > 0 && !space_is_low()) {
        emit_swap(code.swapped | (block ? block->swapped : 0));
        translate(region, app_pc, variant, false, budget - 1);
        return;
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
    emit_swap(0);
    emit_park(RCX);
    x86_move_value(a, RCX, app_pc);
    x86_store_value(a, gs(AREA(site)), (int32_t)site);
    lookup_emit_site((struct lookup){ LOOKUP_JUMP, variant, SITE_NONE, 0 });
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
    const struct arena_extent *own =
        region_extent(region, exit->block->app_pc + exit->at.app_offset);
    if (own != region_extent(region, exit->target))
        return EDGE_CALL;
    return own->kind == CODE_PLT ? 0 : EDGE_SELF_CALL;
}

bool exit_polls(const struct exit *exit)
{
    const struct block *block = exit->block;
    return block->step ||
           (exit->route != ROUTE_FALL && exit->target <= block->app_pc + exit->at.app_offset) ||
           (simulate_is_on() && (exit->target ^ block->app_pc) >= UNPOLLED_BYTES);
}

void emit_edge(const struct exit *exit, int budget)
{
    struct block *block = exit->block;
    uint64_t from = block->app_pc + exit->at.app_offset;
    unsigned live_flags = decode_live_flags(block->region, exit->target);
    unsigned flags = call_flags(exit);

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
        if (exit_polls(exit)) {
            if (!live_flags && emit_polling_goto(block, exit->target))
                return;
            emit_poll(exit->target, live_flags);
        }
        emit_goto(block->region, exit->target, block->variant, edge, budget);
    }
}

void emit_jump_target(struct region *region, uint64_t app_pc, enum variant variant)
{
    struct lookup jump = { LOOKUP_JUMP, variant, SITE_NONE, app_pc };
    if (lookup_knows(jump))
        return;
    uint64_t check = lookup_emit_check(jump);
    if (is_call_target(region, app_pc)) {
        emit_indirect_tail_call(app_pc, variant);
    } else {
        emit_unpark(RCX);
        emit_poll(app_pc, decode_live_flags(region, app_pc));
        emit_goto(region, app_pc, variant, SITE_NONE, CHAIN_BUDGET);
    }
    lookup_publish(jump, check);
}
