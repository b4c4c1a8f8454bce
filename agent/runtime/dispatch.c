/* A translated thread's main loop: come to a safe point, find the code, run it, see why it left. */
#include <time.h>

#include "agent/runtime/alignment.h"
#include "agent/runtime/client.h"
#include "agent/runtime/emit.h"
#include "agent/runtime/frames.h"
#include "agent/runtime/map.h"
#include "agent/runtime/signals.h"
#include "agent/runtime/simulate.h"
#include "agent/runtime/syscalls.h"

enum {
    SYSCALL_BYTES = 2,
    HOLD_PATIENCE_US = 100000,
    EXIT_PATIENCE_US = 1000000,
};

static void park(struct thread *t, _Atomic uint32_t *word, uint32_t value, long patience_us)
{
    thread_set_state(t, THREAD_PARKED);
    if (process.header->exiting)
        futex_wake(&t->area->state);
    agent_await(t, word, value, patience_us);
    thread_set_state(t, THREAD_RUNNING);
}

/* Returns with the attention byte clear, unless something has come up since. */
static void attend(struct thread *t)
{
    struct arena_header *header = process.header;
    struct thread_area *area = t->area;
    atomic_exchange(&area->attention, 0);
    if (!process_has_agent())
        process_leave(LEAVE_AGENT, 0);
    if (header->mode == MODE_LEAVE)
        thread_leave(t, true);
    if (area->hold)
        park(t, &area->hold, true, HOLD_PATIENCE_US);
    if (header->exiting && !area->vfork_child)
        park(t, &header->ready, true, EXIT_PATIENCE_US);
    t->stepping = debug_halt(t);

    enum variant variant = t->variant;
    thread_choose_variant(t);
    if (variant == VARIANT_STANDBY && t->variant != variant)
        simulate_open(t);
    if (t->generation != process.generation || t->variant != variant) {
        t->generation = process.generation;
        frames_forget_landings(t);
    }
    if (t->masked || t->pending_count)
        signals_deliver(t, true);
}

/* Translation happens between these two, which are called with the lock. The second releases it. */
static bool begin_emitting(struct thread *t)
{
    decode_begin(t);
    return !space_is_low();
}

static void end_emitting(struct thread *t)
{
    decode_end(t);
    blocks_charge();
    lock_release(&process.lock);
}

static struct region *lock_code(struct thread *t, uint64_t app_pc)
{
    struct region *region = regions_lock_at(t, app_pc);
    if (region || process.header->mode == MODE_LEAVE)
        return region;
    if (debug_has_breakpoint(app_pc,
                             true)) { /* where gdb has a call of its own return: the stack */
        debug_report(t, DEBUG_BREAKPOINT, 0);
    } else {
        signals_raise_fetch_fault(t, app_pc, t->area->region.mapped);
        debug_report(t, DEBUG_FAULT, SIGSEGV);
    }
    return NULL;
}

/* The block where the thread stands, or NULL if a safe point must come first. A new one is entered
 * with the given registers swapped, if it can be. */
static struct block *find_block(struct thread *t, bool step, unsigned swapped)
{
    uint64_t app_pc = t->registers.app_pc;
    struct block **recent = &t->recent_blocks[hash_word(app_pc) % RECENT_BLOCKS], *block = *recent;
    if (block && block->app_pc == app_pc && block->variant == t->variant && block->step == step &&
        block_is_live(block))
        return block;

    for (struct region *region; (region = lock_code(t, app_pc));) {
        struct insn first = { 0 };
        block = NULL;
        if (begin_emitting(t) && !(block = blocks_find(app_pc, t->variant, step))) {
            decode(region, app_pc, &first);
            code.swapped = region->unstable ? 0 : swapped;
            if (first.kind != INSN_TRUNCATED)
                block = translate(region, app_pc, t->variant, step, CHAIN_BUDGET);
        }
        end_emitting(t);
        if (first.kind != INSN_TRUNCATED)
            return *recent = block;
        if (!lock_code(t, region->end))
            break;
        lock_release(&process.lock);
    }
    return NULL;
}

static uint64_t link_of(const struct exit *exit)
{
    return process.code + exit->link;
}

static void resume_emitting(const struct exit *exit)
{
    code.swapped = exit->at.swapped;
    code.unchanged = 0;
}

/* Makes an edge, unless another thread just has. Returns its code. */
static uint64_t make_edge(struct thread *t, struct exit *exit)
{
    lock_acquire(&process.lock);
    begin_emitting(t);
    if (!exit->detail) {
        uint64_t edge = code.hot.cache_pc;
        resume_emitting(exit);
        emit_edge(exit, CHAIN_BUDGET);
        x86_patch(&code.hot, link_of(exit), edge);
        exit->detail = true;
    }
    end_emitting(t);
    return x86_jump_target(link_of(exit));
}

static void link_goto(struct thread *t, struct exit *exit)
{
    const struct block *from = exit->block, *to;
    if (!exit->link || from->variant != t->variant ||
        !(to = find_block(t, false, exit->at.swapped)))
        return;
    lock_acquire(&process.lock);
    if (begin_emitting(t) && exit->link && block_is_live(to)) {
        uint64_t cache_pc = code.hot.cache_pc;
        resume_emitting(exit);
        if (!may_link(from->region, to->region))
            emit_far_goto(exit->target, from->variant, exit->detail);
        else if (to->swapped != exit->at.swapped)
            emit_goto(from->region, exit->target, from->variant, exit->detail, CHAIN_BUDGET);
        else
            cache_pc = to->cache_pc;
        x86_patch(&code.hot, link_of(exit), cache_pc);
        exit->link = 0;
    }
    end_emitting(t);
}

/* The site has pushed the return address, and begun a frame that has its arc. */
static void complete_call(struct thread *t, const struct exit *unlinked)
{
    struct function *function = function_numbered(frame_arc(frames_half_built(t)).function);
    t->registers.app_pc = function->app_pc;
    if (unlinked) {
        lock_acquire(&process.lock);
        if (begin_emitting(t))
            x86_patch(&code.hot, link_of(unlinked), emit_entry(function, t->variant));
        end_emitting(t);
    }
    frames_call(t);
}

/* The same, but the frame has only the site's number. */
static void complete_indirect_call(struct thread *t)
{
    struct frame *frame = frames_half_built(t);
    uint32_t site = frame->arc, arc = 0;
    struct region *region = regions_lock_at(t, t->registers.app_pc);
    if (region && begin_emitting(t)) {
        struct function *function = function_at(region, t->registers.app_pc);
        emit_call_target(function, t->variant, site);
        arc = record_arc(site, function);
    }
    if (region)
        end_emitting(t);

    frame->arc = arc_account(&process.layout, arc);
    if (arc)
        frames_call(t);
    else if (site < SITE_AGAIN && edge_numbered(site)->flags == EDGE_CALL)
        ++*(int64_t *)in_area(t->area, edge_counter(site));
}

static void complete_jump(struct thread *t, enum exit_kind kind)
{
    uint64_t app_pc = t->registers.app_pc;
    struct region *region = regions_lock_at(t, app_pc);
    if (!region)
        return;
    struct function *function = NULL;
    if (begin_emitting(t)) {
        if (kind == EXIT_JUMP_MISS)
            emit_jump_target(region, app_pc, t->variant);
        if (kind == EXIT_SIBLING || is_call_target(region, app_pc))
            function = function_at(region, app_pc);
    }
    end_emitting(t);
    if (function && kind == EXIT_SIBLING)
        frames_sibling_call(t, function);
    else if (function && t->root_wanted == ROOT_PRESENT)
        frames_tail_call(t, function, t->area->site);
}

static void count_listed_jump(struct thread *t)
{
    uint64_t app_pc = t->registers.app_pc;
    uint32_t edge = t->area->site;
    struct region *region = regions_lock_at(t, app_pc);
    if (region && !is_call_target(region, app_pc) && !space_is_low())
        edge = blocks_jump_edge(edge, region_place(region, app_pc));
    if (region)
        lock_release(&process.lock);
    ++*(int64_t *)in_area(t->area, edge_counter(edge));
}

static void count_cut_short(struct thread *t, const struct block *block, struct progress at)
{
    blocks_count(t, block, 0, at.completed, 1);
    simulate_cut_short(t, block, at);
}

static void recover_from_fault(struct thread *t)
{
    struct registers *registers = &t->registers;
    struct block *block;
    const struct point *point = blocks_find_point(t->fault_cache_pc, &block);
    /* A signal that came first is delivered before the instruction, which then faults again. Else
     * the fault's handler would find the other handler's entry in its context. */
    bool overtaken = t->pending_count > 1;
    if (overtaken && point->at.completed > 0 && point->at.completed == block->insn_count)
        point--; /* a trap, which is reported after its instruction */
    registers->app_pc = block->app_pc + point->at.app_offset;
    count_cut_short(t, block, point->at);
    if (point->at.repeats)
        blocks_count(t, block, point->at.completed, 1, -(int64_t)registers->general[RCX]);

    if (overtaken) {
        t->pending_count--;
        return;
    }
    siginfo_t *info = &t->pending[0].info;
    if ((uint64_t)info->si_addr == t->fault_cache_pc)
        info->si_addr = (void *)registers->app_pc;
    debug_report(t, DEBUG_FAULT, info->si_signo);
}

static void make_syscall(struct thread *t, const struct exit *exit)
{
    const int8_t *column_of = process.layout.column_of;
    bool timed = column_of[EVENT_SYS_COUNT] >= 0 && t->variant == VARIANT_COUNT;
    bool cpu_timed = timed && column_of[EVENT_SYS_CPU_TIME] >= 0;
    int64_t start_ns = timed ? clock_ns(CLOCK_MONOTONIC) : 0;
    int64_t start_cpu_ns = cpu_timed ? clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;

    if (!process_has_agent())
        process_leave(LEAVE_AGENT, 0);
    if (!syscall_make(t)) { /* it will be come to, and counted, again */
        t->registers.app_pc -= SYSCALL_BYTES;
        blocks_count(t, exit->block, exit->at.completed - 1, 1, -1);
        return;
    }
    if (!timed)
        return;
    int64_t cpu_ns = cpu_timed ? clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns : 0;
    int64_t costs[] = { 1, (clock_ns(CLOCK_MONOTONIC) - start_ns) / process.config.systime_unit_ns,
                        cpu_ns };
    frames_settle(t);
    for (int i = 0; i < 2 + cpu_timed; i++) {
        ((int64_t *)in_area(t->area, process.layout.meter_counts))[exit->detail + i] += costs[i];
        t->area->ledger.totals[column_of[EVENT_SYS_COUNT + i]] += costs[i];
    }
}

/* rax points to the request and its arguments. rdx holds the default result, and gets the real. */
static void serve_client(struct thread *t)
{
    uint64_t *general = t->registers.general, request;
    if (!app_read(&request, general[RAX], sizeof request))
        return;
    if (request == CLIENT_RUNNING_ON_VALGRIND) {
        general[RDX] = process.config.drop_in ? 1 : general[RDX];
    } else if (request == CLIENT_TOGGLE_COLLECT) {
        t->collecting = !t->collecting;
        thread_choose_variant(t);
        frames_forget_landings(t);
        general[RDX] = 0;
    } else if (client_request_is_known(request) &&
               agent_ask(t, ASK_CLIENT, general[RAX], general[RDX], 0)) {
        general[RDX] = t->area->result;
    }
}

static struct progress progress_at(const struct thread *t, const struct exit *exit)
{
    if (exit)
        return exit->at;
    if (t->area->exit == EXIT_FAULT)
        return blocks_find_point(t->fault_cache_pc, NULL)->at;
    return (struct progress){ .parked = REG_NONE };
}

/* Runs translated code until it comes to a safe point. Returns the exit, or NULL for a shared one.
 */
static struct exit *run(struct thread *t, const struct block *block)
{
    struct thread_area *area = t->area;
    borrow_registers(t, block->swapped);
    for (uint64_t cache_pc = block->cache_pc;;) {
        gate_run(t, cache_pc);
        struct exit *exit =
            area->exit < EXIT_SHARED_KINDS ? NULL : in_arena(process.layout.heap + area->exit);
        if (exit && exit->kind == EXIT_EDGE) {
            cache_pc = make_edge(t, exit);
            continue;
        }
        return_registers(t, progress_at(t, exit));
        if (!exit || exit->kind != EXIT_DYNAMIC)
            return exit;
        simulate_dynamic(t, exit->block);
        frames_settle(t); /* it may have made more accesses than a lane allows for */
        borrow_registers(t, exit->at.swapped);
        cache_pc = link_of(exit) + sizeof(int32_t);
    }
}

static void handle_exit(struct thread *t, struct exit *exit)
{
    struct registers *registers = &t->registers;
    enum exit_kind kind = exit ? exit->kind : t->area->exit;
    bool computed = !exit || kind == EXIT_SWITCH || kind == EXIT_SIBLING ||
                    kind == EXIT_LISTED_JUMP || kind == EXIT_SLOW_RETURN;
    registers->app_pc = computed ? t->area->target : exit->target;
    switch (kind) {
    case EXIT_FAULT:
        recover_from_fault(t);
        break;
    case EXIT_GOTO:
        link_goto(t, exit);
        break;
    case EXIT_CALL:
    case EXIT_ENTRY:
        complete_call(t, exit);
        break;
    case EXIT_CALL_MISS:
        complete_indirect_call(t);
        break;
    case EXIT_SWITCH:
        frames_land(t, true);
        complete_jump(t, kind);
        break;
    case EXIT_LISTED_JUMP:
        count_listed_jump(t);
        complete_jump(t, kind);
        break;
    case EXIT_JUMP_MISS:
    case EXIT_SIBLING:
        complete_jump(t, kind);
        break;
    case EXIT_RETURN:
    case EXIT_SLOW_RETURN:
        frames_land(t, false);
        registers->general[RSP] += exit ? exit->detail : 0;
        break;
    case EXIT_SYSCALL:
        make_syscall(t, exit);
        break;
    case EXIT_CLIENT_REQUEST:
        serve_client(t);
        break;
    case EXIT_BREAKPOINT:
        t->passing = !debug_has_breakpoint(registers->app_pc, true);
        if (!t->passing)
            debug_report(t, DEBUG_BREAKPOINT, 0);
        break;
    case EXIT_CHANGED:
        lock_acquire(&process.lock);
        block_retire(exit->block);
        lock_release(&process.lock);
        break;
    case EXIT_UNSUPPORTED:
        count_cut_short(t, exit->block, exit->at);
        t->passing = exit->detail == LEAVE_TRAP_FLAG; /* see alignment.h */
        if (!t->passing)
            process_leave(exit->detail, registers->app_pc);
        break;
    default:
        break;
    }
}

static void take_step(struct thread *t, const struct block *block)
{
    struct hidden_flag hidden;
    if (!alignment_hide(t, &hidden))
        return;
    t->passing = false;
    /* The next poll ends a step. A system call has no need of it, and would be refused. */
    if (memcmp((const void *)block->app_pc, "\x0f\x05", SYSCALL_BYTES) != 0)
        t->area->attention = 0x80;
    handle_exit(t, run(t, block));
    alignment_show(t, &hidden);
    if (t->stepping && !t->area->debug_event)
        debug_report(t, DEBUG_STEPPED, 0);
}

_Noreturn void dispatch(struct thread *t)
{
    for (;;) {
        while (t->area->attention)
            attend(t);
        if (t->wait.kind != WAIT_NONE) {
            wait_continue(t);
            continue;
        }
        if (t->root_wanted != ROOT_PRESENT) {
            frames_make_root(t);
            continue;
        }

        if (t->area->clock > t->area->deadline)
            frames_settle(t);

        bool step = t->stepping || t->passing || t->registers.flags & FLAG_ALIGNMENT;
        const struct block *block = find_block(t, step, 0);
        if (!block || t->area->attention)
            continue;
        if (step)
            take_step(t, block);
        else
            handle_exit(t, run(t, block));
    }
}
