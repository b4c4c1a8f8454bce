/* Calls. The program's stack gets the real return address. The site then moves rsp to the shadow
 * stack and starts a frame there, with a call instruction of its own, and the callee's entry
 * finishes it:
 *
 *   site:     push return address            entry:  poll, and check the shadow stack's limit
 *             rdx = rsp + 8 ; rsp = top              find the slot for (context, function, site)
 *             push count, rdx, address, site         slot.calls++ ; cell.depth++
 *             call entry                             push slot, slot.context ; top = rsp
 *   landing:  rsp = rdx                              rsp = rdx - 8, and on into the function
 *
 * The return is in routines.c. Whatever does not fit goes to frames.c. */
#include "agent/runtime/emit.h"
#include "agent/runtime/lookup.h"
#include "agent/runtime/simulate.h"

#define FRAME(field) offsetof(struct frame, field)

enum { SPREAD = 37 };
enum { SPILLS_BYTES = 18 }; /* at the start of an entry; an indirect call has done them already */

/* Spills rdx. */
static void push_address(uint64_t app_pc)
{
    struct x86 *a = &code.hot;
    emit_spill(a, RDX);
    if (!fits_int32((int64_t)app_pc))
        x86_move_value(a, RDX, app_pc);
    translate_mark(1 << RDX);
    if (fits_int32((int64_t)app_pc))
        x86_push_value(a, (int32_t)app_pc);
    else
        x86_push(a, RDX);
}

void emit_push_address(uint64_t app_pc)
{
    push_address(app_pc);
    emit_unspill(&code.hot, RDX);
}

/* With rdx spilled. A return_pc of 0 makes a tail call, which ends when its caller does. */
static void start_frame(uint64_t return_pc, uint32_t site)
{
    struct x86 *a = &code.hot;
    int32_t other_columns = (int32_t)((process.layout.columns - 1) * sizeof(int64_t));
    x86_lea(a, RDX, at(RSP, 8));
    x86_load(a, RSP, gs(AREA(top)));
    if (other_columns)
        x86_lea(a, RSP, at(RSP, -other_columns));
    x86_push(a, R11);
    if (return_pc)
        x86_push(a, RDX);
    else
        x86_push_memory(a, at(RSP, (int32_t)(8 + other_columns + FRAME(sp))));
    if (fits_int32((int64_t)return_pc))
        x86_push_value(a, (int32_t)return_pc);
    else
        x86_push_memory(a, at(RDX, -8));
    if (site != SITE_NONE)
        x86_push_value(a, (int32_t)site);
    else
        x86_push_memory(a, gs(AREA(site)));
}

static void call_function(struct block *block, struct region *from, uint64_t app_pc,
                          enum variant variant)
{
    struct region *region = regions_find(app_pc);
    uint64_t entry =
        region && may_link(from, region) ? function_at(region, app_pc)->entries[variant] : 0;
    struct exit *exit = NULL;
    if (!entry)
        entry =
            emit_exit(&(struct exit){ .kind = EXIT_CALL, .block = block, .target = app_pc }, &exit);
    uint64_t link = x86_call(&code.hot, entry);
    if (exit)
        exit->link = link - process.code;
}

static void emit_landing(const struct block *block, uint64_t return_pc, uint32_t site, int budget)
{
    x86_move(&code.hot, RSP, RDX);
    emit_unspill(&code.hot, RDX);
    emit_goto(block->region, return_pc, block->variant, site, budget);
}

/* The simulation needs the registers as they were, so it comes before the push. The count comes
 * after it, since the push may fault. */
static uint32_t push_and_count(const struct exit *exit, uint64_t return_pc)
{
    const struct block *block = exit->block;
    push_address(return_pc);
    if (block->variant == VARIANT_COUNT)
        x86_lea(&code.hot, R11, at(R11, (int32_t)block_cost(block, 0, exit->completed, EVENT_IR)));
    uint32_t site = exit_edge(exit, EDGE_CALL);
    start_frame(return_pc, site);
    return site;
}

void emit_direct_call(const struct exit *exit, uint64_t return_pc, int budget)
{
    struct block *block = exit->block;
    uint32_t site = push_and_count(exit, return_pc);
    call_function(block, block->region, exit->target, block->variant);
    emit_landing(block, return_pc, site, budget);
}

void emit_indirect_call(const struct exit *exit, uint64_t return_pc, int budget)
{
    emit_spill(&code.hot, RAX);
    uint32_t site = push_and_count(exit, return_pc);
    lookup_emit_site(LOOKUP_CALL, exit->block->variant, true);
    emit_landing(exit->block, return_pc, site, budget);
}

void emit_tail_call(struct region *from, uint64_t app_pc, enum variant variant, uint32_t site)
{
    /* The exit needs only to know whose code this is. */
    struct block *origin = heap_alloc(sizeof *origin);
    *origin = (struct block){ .region = from, .variant = variant };
    emit_spill(&code.hot, RDX);
    start_frame(0, site);
    call_function(origin, from, app_pc, variant);
    x86_jump(&code.hot, CC_ALWAYS, code.tail_landing);
}

static void restore_flags(struct x86 *a)
{
    x86_load_narrow(a, DWORD, RAX, gs(AREA(flags)));
    x86_flags_from_ax(a);
}

void emit_recent_slot_number(struct x86 *a, enum reg to, int32_t frame)
{
    /* The upper half of the context is its number times 2,048; this scatters it. */
    enum { SCATTER = 0x13c6ef, KEPT_BITS = 15 };
    _Static_assert(RECENT_SLOTS == 1 << KEPT_BITS, "recent_slots");
    struct mem site = at(RSP, frame + (int32_t)FRAME(site));
    if (process.config.call_paths) {
        x86_multiply32(a, to,
                       at(RSP, frame + (int32_t)(process.layout.frame_size + FRAME(context) + 4)),
                       SCATTER);
        x86_shr32(a, to, 32 - KEPT_BITS);
        x86_alu_load(a, ALU_ADD, DWORD, to, site);
    } else {
        x86_load_narrow(a, DWORD, to, site);
    }
    x86_alu_load(a, ALU_ADD, DWORD, to, at(RSP, frame + (int32_t)FRAME(spread)));
    x86_alu_value(a, ALU_AND, DWORD, to, RECENT_SLOTS - 1);
}

/* Leaves the slot in rax, with the call counted. */
static void find_slot(const struct function *function, uint64_t slow)
{
    const struct arena_layout *l = &process.layout;
    struct x86 *a = &code.hot, *cold = &code.cold;
    int32_t here = FRAME(landing); /* where rsp is in the frame */

    x86_alu_memory(a, ALU_CMP, BYTE, gs(AREA(attention)), 0);
    x86_jump(a, CC_NE, slow);
    x86_alu_load(a, ALU_CMP, QWORD, RSP, gs(AREA(frame_limit)));
    x86_jump(a, CC_B, slow);

    bool paths = process.config.call_paths;
    struct mem site = at(RSP, (int32_t)FRAME(site) - here);
    x86_load_narrow(a, DWORD, RCX, site);
    x86_move_value(a, RAX, slot_key(paths ? 0 : CONTEXT_CUT, function->number, 0));
    if (paths)
        x86_alu_load(a, ALU_OR, QWORD, RAX,
                     at(RSP, (int32_t)(l->frame_size + FRAME(context)) - here));
    x86_alu(a, ALU_OR, RCX, RAX);
    emit_recent_slot_number(a, RAX, -here);
    x86_load_narrow(a, DWORD, RAX, in_gs(indexed(REG_NONE, RAX, 4, AREA(recent_slots))));
    x86_alu_load(a, ALU_CMP, QWORD, RCX, gs_at(RAX, offsetof(struct slot, key)));
    x86_jump(a, CC_NE, cold->cache_pc);
    x86_call(cold, code.find_slot);
    x86_jump(cold, CC_E, a->cache_pc);
    x86_jump(cold, CC_ALWAYS, slow);

    x86_inc(a, QWORD, gs_at(RAX, offsetof(struct slot, calls)));
}

/* A PLT stub that is called through a pointer gets no frame. Its slot is charged at once, and the
 * call goes on to the stub's target. Returns whether the function is one. */
static bool pass_through_stub(const struct function *function, enum variant variant)
{
    struct x86 *a = &code.hot;
    int32_t here = FRAME(landing);
    unsigned count;
    uint64_t target_at = translate_stub_slot(function->region, function->app_pc, &count);
    if (!target_at || simulate_is_on())
        return false;
    if (variant == VARIANT_COUNT) {
        uint32_t first = process.header->insn_count;
        for (unsigned i = 0; i < count; i++)
            record_insn(region_place(function->region, function->app_pc),
                        (struct arena_traits){ .stub = true });
        x86_inc(a, QWORD, gs(edge_counter(record_edge(first, count, 0, 0))));
        x86_alu_memory(a, ALU_ADD, QWORD, gs_at(RAX, offsetof(struct slot, cost)), (int32_t)count);
        x86_lea(a, R11, at(R11, (int32_t)count));
        x86_store(a, at(RSP, (int32_t)FRAME(entry) - here), R11);
    }
    x86_alu_memory(a, ALU_OR, DWORD, at(RSP, (int32_t)FRAME(site) - here), SITE_AGAIN);
    restore_flags(a); /* they count as live, since a stub ends in an indirect jump */
    x86_move_value(a, RCX, target_at);
    x86_load(a, RCX, at(RCX, 0));
    lookup_emit_site(LOOKUP_CALL, variant, false);
    return true;
}

static void finish_frame(const struct function *function)
{
    const struct arena_layout *l = &process.layout;
    struct x86 *a = &code.hot;
    x86_inc(a, QWORD,
            gs(l->cells + function->number * l->cell_size + offsetof(struct cell, depth)));
    x86_push(a, RAX);
    if (process.config.call_paths) {
        x86_load_narrow(a, DWORD, RCX, gs_at(RAX, offsetof(struct slot, context)));
        x86_shl(a, RCX, KEY_CONTEXT_SHIFT);
    }
    x86_push(a, RCX);
    x86_store(a, gs(AREA(top)), RSP);
    if (l->columns > 1)
        x86_call(a, code.save_counts);
}

/* Where an indirect call falls into it, the way in for direct calls lies apart. */
static void emit_entry(struct function *function, enum variant variant, bool spilled)
{
    struct x86 *a = &code.hot, *cold = &code.cold;
    bool keeps_flags = decode_live_flags(function->region, function->app_pc);
    struct x86 *spills = spilled ? cold : a;
    function->entries[variant] = spills->cache_pc;
    emit_spill(spills, RAX);
    emit_spill(spills, RCX);
    if (spilled)
        x86_jump(cold, CC_ALWAYS, a->cache_pc);
    if (keeps_flags) {
        x86_flags_to_ax(a);
        x86_store32(a, gs(AREA(flags)), RAX);
    }

    uint64_t slow = cold->cache_pc;
    if (keeps_flags)
        restore_flags(cold);
    x86_move_value(cold, RCX, function->app_pc);
    x86_jump(cold, CC_ALWAYS, code.shared_exits[EXIT_ENTRY]);
    if (function->actions) {
        x86_jump(a, CC_ALWAYS, slow);
        return;
    }

    find_slot(function, slow);
    if (pass_through_stub(function, variant))
        return;
    finish_frame(function);
    x86_lea(a, RSP, at(RDX, -8));
    if (keeps_flags)
        restore_flags(a);
    emit_unspill(a, RAX);
    emit_unspill(a, RCX);
    emit_unspill(a, RDX);
    emit_goto(function->region, function->app_pc, variant, SITE_NONE, CHAIN_BUDGET);
}

uint64_t emit_call_link(struct region *from, struct function *function, enum variant variant)
{
    struct x86 *a = &code.hot;
    if (!may_link(from, function->region)) {
        uint64_t thunk = a->cache_pc;
        emit_spill(a, RAX);
        emit_spill(a, RCX);
        x86_move_value(a, RCX, function->app_pc);
        lookup_emit_site(LOOKUP_CALL, variant, false);
        return thunk;
    }
    if (!function->entries[variant]) {
        a->cache_pc = (a->cache_pc + 15) & -16ull;
        emit_entry(function, variant, false);
    }
    return function->entries[variant];
}

void emit_call_target(struct function *function, enum variant variant)
{
    if (lookup_knows(LOOKUP_CALL, variant, function->app_pc))
        return;
    uint64_t entry = function->entries[variant];
    uint64_t check = lookup_emit_check(function->app_pc);
    x86_store32_value(&code.hot, at(RSP, FRAME(spread) - FRAME(landing)),
                      function->number * SPREAD);
    if (entry)
        x86_jump(&code.hot, CC_ALWAYS, entry + SPILLS_BYTES);
    else
        emit_entry(function, variant, true);
    lookup_publish(LOOKUP_CALL, variant, function->app_pc, check);
}
