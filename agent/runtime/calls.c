/* Calls. The program's stack gets the real return address. The site starts a frame below the top of
 * the shadow stack, and the callee's entry finishes it:
 *
 *   site:     push return address            entry:  poll, and check the shadow stack's limit
 *             note the address, rsp, the arc         find the function among the path's children
 *               and the landing                      note the count, the function and the path
 *             jmp entry                              count the call
 *   landing:  ...                                    move r10 down, and on into the function
 *
 * An indirect site notes its number, which the check that it finds replaces with the arc. The
 * return is in routines.c. Whatever does not fit goes to frames.c. */
#include "agent/runtime/emit.h"
#include "agent/runtime/lookup.h"
#include "agent/runtime/simulate.h"

/* A part of the frame that is being built. */
static struct mem half_built(int32_t offset)
{
    return at(R10, offset - (int32_t)process.layout.frame_size);
}

/* Leaves a large address in r8. */
void emit_push_address(uint64_t app_pc)
{
    bool large = !fits_int32((int64_t)app_pc);
    if (large) {
        emit_borrow(1 << R8);
        x86_move_value(&code.hot, R8, app_pc);
    }
    translate_mark(REG_NONE);
    if (large)
        x86_push(&code.hot, R8);
    else
        x86_push_value(&code.hot, (int32_t)app_pc);
}

/* Pushes, counts and starts the frame. The push comes first, since it may fault. Returns the
 * displacement that is to lead to the landing. */
static uint64_t start_frame(const struct exit *exit, uint64_t return_pc)
{
    struct x86 *a = &code.hot;
    bool large = !fits_int32((int64_t)return_pc);
    if (!simulate_is_on())
        x86_store(a, half_built(FRAME(sp)), RSP);
    emit_push_address(return_pc);
    emit_count(exit, 0,
               exit->kind == EXIT_CALL_MISS || !simulate_is_on()
                   ? ARITHMETIC_FLAGS
                   : decode_live_flags(exit->block->region, exit->target));
    if (simulate_is_on()) { /* which has used r8, and the room below the shadow stack's top */
        x86_lea(a, R8, at(RSP, sizeof return_pc));
        x86_store(a, half_built(FRAME(sp)), R8);
        if (large)
            x86_move_value(a, R8, return_pc);
    }
    if (large)
        x86_store(a, half_built(FRAME(return_pc)), R8);
    else
        x86_store_value(a, half_built(FRAME(return_pc)), (int32_t)return_pc);
    uint64_t link = x86_lea_code(a, R8);
    x86_store(a, half_built(FRAME(landing)), R8);
    return link;
}

/* A tail call ends when its caller does, and has no landing. */
static void start_tail_frame(enum reg scratch)
{
    struct x86 *a = &code.hot;
    x86_store_value(a, half_built(FRAME(return_pc)), 0);
    x86_load(a, scratch, at(R10, FRAME(sp)));
    x86_store(a, half_built(FRAME(sp)), scratch);
}

/* The target is in r9. */
static void call_by_lookup(enum variant variant, uint32_t site)
{
    x86_store_value(&code.hot, half_built(FRAME(arc)), (int32_t)site);
    emit_park(RCX);
    x86_move(&code.hot, RCX, R9);
    lookup_emit_site((struct lookup){ LOOKUP_CALL, variant, site, 0 });
}

static void call_directly(struct region *from, uint64_t app_pc, enum variant variant, uint32_t site)
{
    struct x86 *a = &code.hot;
    struct region *region = regions_seen_from(from, app_pc);
    if (!region) {
        x86_move_value(a, R9, app_pc);
        call_by_lookup(variant, site);
        return;
    }
    struct function *function = function_at(region, app_pc);
    x86_store_value(a, half_built(FRAME(arc)),
                    (int32_t)arc_account(&process.layout, record_arc(site, function)));
    if (function->entries[variant])
        x86_jump(a, CC_ALWAYS, function->entries[variant]);
    else
        emit_linkable(&(struct exit){ .kind = EXIT_CALL }, CC_ALWAYS);
}

void emit_call(const struct exit *exit, uint64_t return_pc, int budget)
{
    struct x86 *a = &code.hot;
    const struct block *block = exit->block;
    bool indirect = exit->kind == EXIT_CALL_MISS;
    uint32_t site = exit_edge(exit, EDGE_CALL);
    emit_swap(0);
    uint64_t landing = start_frame(exit, return_pc);
    if (indirect && simulate_is_on())
        x86_load(a, R9, gs(AREA(target)));
    if (indirect)
        call_by_lookup(block->variant, site);
    else
        call_directly(block->region, exit->target, block->variant, site);

    x86_patch(a, landing, a->cache_pc);
    emit_unpark_flags(a, decode_live_flags(block->region, return_pc));
    emit_goto(block->region, return_pc, block->variant, site, budget);
}

void emit_tail_call(struct region *from, uint64_t app_pc, enum variant variant, uint32_t site)
{
    emit_swap(0);
    start_tail_frame(R9);
    call_directly(from, app_pc, variant, site);
}

void emit_indirect_tail_call(uint64_t app_pc, enum variant variant)
{
    start_tail_frame(R9);
    x86_load(&code.hot, R9, gs(AREA(site)));
    x86_store(&code.hot, half_built(FRAME(arc)), R9);
    lookup_emit_relay((struct lookup){ LOOKUP_CALL, variant, SITE_NONE, app_pc });
}

/* Leaves the callee's path in r8. See paths.c. */
static void find_path(const struct function *function, uint64_t slow)
{
    struct x86 *a = &code.hot, *cold = &code.cold;
    struct mem children = gs_at(R8, offsetof(struct path, children));
    x86_load_narrow(a, DWORD, R8, at(R10, FRAME(path)));
    x86_move_value(a, R9, function->number * sizeof(uint32_t));
    uint64_t look = a->cache_pc;
    x86_alu_load(a, ALU_AND, DWORD, R9, gs_at(R8, offsetof(struct path, mask)));
    x86_alu_load(a, ALU_ADD, DWORD, R9, children);
    x86_load_narrow(a, DWORD, R8, gs_at(R9, 0));
    x86_alu_memory(a, ALU_CMP, DWORD, gs_at(R8, offsetof(struct path, function)),
                   (int32_t)function->number);
    x86_jump(a, CC_NE, cold->cache_pc);

    x86_alu_value(cold, ALU_CMP, DWORD, R8, 0);
    uint64_t absent = x86_skip(cold, SHORT_JE);
    x86_load_narrow(cold, DWORD, R8, at(R10, FRAME(path)));
    x86_alu_load(cold, ALU_SUB, DWORD, R9, children);
    x86_alu_value(cold, ALU_ADD, DWORD, R9, sizeof(uint32_t));
    x86_jump(cold, CC_ALWAYS, look);
    x86_land(cold, absent);
    x86_alu_load(cold, ALU_OR, DWORD, R8, gs(AREA(last_resort)));
    x86_jump(cold, CC_NE, a->cache_pc);
    x86_jump(cold, CC_ALWAYS, slow);
}

/* The function's count of open activations comes last: see snapshot.c. */
static void finish_frame(const struct function *function, enum variant variant, uint64_t slow)
{
    const struct arena_layout *l = &process.layout;
    struct x86 *a = &code.hot;
    uint32_t account = function_account(l, function->number);
    x86_alu_memory(a, ALU_CMP, BYTE, gs(AREA(attention)), 0);
    x86_jump(a, CC_NE, slow);
    x86_alu_load(a, ALU_CMP, QWORD, R10, gs(AREA(frame_limit)));
    x86_jump(a, CC_B, slow);
    if (process.config.call_paths)
        find_path(function, slow);

    x86_load(a, R9, half_built(FRAME(arc)));
    x86_alu_value(a, ALU_SUB, QWORD, R10, (int32_t)l->frame_size);
    x86_inc(a, QWORD, gs_at(R9, offsetof(struct account, count)));
    x86_store_value(a, at(R10, FRAME(function)), (int32_t)account);
    if (process.config.call_paths)
        x86_store32(a, at(R10, FRAME(path)), R8);
    if (process.config.call_paths && variant == VARIANT_COUNT)
        x86_inc(a, QWORD, gs_at(R8, sizeof(struct path) + offsetof(struct account, count)));
    for (unsigned i = 0; i < l->words; i++) {
        if (simulate_is_on())
            x86_load(a, R9, ledger_word(i));
        x86_store(a, frame_word(i), simulate_is_on() ? R9 : R11);
    }
    x86_inc(a, QWORD, gs(account + offsetof(struct account, count)));
}

static void restore_flags(struct x86 *a)
{
    x86_flags_from_ax(a);
    emit_unspill(a, RAX);
}

static void emit_entry_here(struct function *function, enum variant variant)
{
    struct x86 *a = &code.hot;
    bool keeps_flags = decode_live_flags(function->region, function->app_pc);
    uint64_t slow = code.shared_exits[EXIT_ENTRY];
    function->entries[variant] = a->cache_pc;
    if (function->actions) {
        x86_jump(a, CC_ALWAYS, slow);
        return;
    }
    if (keeps_flags) {
        emit_spill(a, RAX);
        x86_flags_to_ax(a);
        slow = code.entry_with_flags;
    }
    finish_frame(function, variant, slow);
    if (keeps_flags)
        restore_flags(a);
    emit_goto(function->region, function->app_pc, variant, SITE_NONE, CHAIN_BUDGET);
}

uint64_t emit_entry(struct function *function, enum variant variant)
{
    if (!function->entries[variant]) {
        code.hot.cache_pc = (code.hot.cache_pc + 15) & -16ull;
        code.swapped = code.unchanged = 0;
        emit_entry_here(function, variant);
    }
    return function->entries[variant];
}

/* A PLT stub that is called through a pointer gets no frame. Its arc is charged at once, and the
 * call goes on to the stub's target. Returns whether the function is one. */
static bool pass_through_stub(const struct function *function, struct lookup call, uint32_t account)
{
    struct x86 *a = &code.hot;
    unsigned count;
    uint64_t target_at = translate_stub_slot(function->region, function->app_pc, &count);
    if (!target_at || simulate_is_on() || call.site & SITE_AGAIN)
        return false;
    x86_move(a, RCX, R8);
    emit_add_quietly(account + offsetof(struct account, count), 1);
    if (call.variant == VARIANT_COUNT) {
        uint32_t first = process.header->insn_count;
        for (unsigned i = 0; i < count; i++)
            record_insn(region_place(function->region, function->app_pc),
                        (struct arena_traits){ .stub = true });
        emit_add_quietly(edge_counter(record_edge(first, count, 0, 0)), 1);
        emit_add_quietly(account + offsetof(struct account, words), (int32_t)count);
        x86_lea(a, R11, at(R11, (int32_t)count));
    }
    call.site |= SITE_AGAIN;
    x86_store_value(a, half_built(FRAME(arc)), (int32_t)call.site);
    emit_park(RCX);
    x86_move_value(a, RCX, target_at);
    x86_load(a, RCX, at(RCX, 0));
    lookup_emit_site(call);
    return true;
}

static void check_site(const struct function *function, int32_t site, uint64_t pass)
{
    struct x86 *a = &code.hot;
    if (!decode_live_flags(function->region, function->app_pc)) {
        x86_alu_memory(a, ALU_CMP, DWORD, half_built(FRAME(arc)), site);
        x86_skip_back(a, SHORT_JNE, pass);
        return;
    }
    x86_load(a, RCX, half_built(FRAME(arc)));
    x86_lea(a, RCX, at(RCX, -site));
    uint64_t same = x86_skip(a, SHORT_JRCXZ);
    x86_move_value(a, RCX, 0);
    x86_skip_back(a, SHORT_JMP, pass);
    x86_land(a, same);
}

void emit_call_target(struct function *function, enum variant variant, uint32_t site)
{
    struct lookup call = { LOOKUP_CALL, variant, site, function->app_pc };
    if (lookup_knows(call))
        return;
    uint32_t account = arc_account(&process.layout, record_arc(site, function));
    uint64_t check = lookup_emit_check(call);
    check_site(function, (int32_t)site, lookup_pass(check));
    if (!pass_through_stub(function, call, account)) {
        emit_unpark(RCX);
        x86_store_value(&code.hot, half_built(FRAME(arc)), (int32_t)account);
        if (function->entries[variant])
            x86_jump(&code.hot, CC_ALWAYS, function->entries[variant]);
        else
            emit_entry_here(function, variant);
    }
    lookup_publish(call, check);
}
