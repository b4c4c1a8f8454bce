/* A translated thread's main loop: come to a safe point, find the code, run it, see why it left. */
#include <time.h>

#include "agent/model/client.h"
#include "agent/runtime/attend.h"
#include "agent/runtime/cache/sequences.h"
#include "agent/runtime/count/caches.h"
#include "agent/runtime/count/landing.h"
#include "agent/runtime/count/links.h"
#include "agent/runtime/count/progress.h"
#include "agent/runtime/count/refined.h"
#include "agent/runtime/count/scripts.h"
#include "agent/runtime/count/stale.h"
#include "agent/runtime/os/alignment.h"
#include "agent/runtime/os/debug.h"
#include "agent/runtime/os/pinning.h"
#include "agent/runtime/os/signals.h"
#include "agent/runtime/os/syscalls.h"
#include "agent/runtime/reach.h"
#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/string.h"
#include "agent/runtime/transfer.h"
#include "agent/runtime/watch/each_call.h"
#include "agent/runtime/watch/locks.h"
#include "agent/runtime/watch/watch.h"
#include "agent/runtime/x86/decode.h"

enum { SYSCALL_BYTES = 2, ABORTS_WITHOUT_END = 100000, PREEMPTION_NS = 1000 };

static void leave_at(struct thread *t, struct point point)
{
    t->registers.app_pc = progress_leave_at(t->area, point);
    caches_cut_short(t->area, point);
}

/* A comparison that faults means that the code has gone in some way that we have not seen. */
static void notice_change(struct thread *t, struct point point, bool gone)
{
    struct thread_area *area = t->area;
    struct function *function = unit_of_block(point.block)->function;
    leave_at(t, point);
    process_lock(area);
    if (gone)
        functions_suspend(
            area, regions_forget((struct span){ function->region->start, function->region->end }));
    function_suspend(area, function);
    process_unlock();
    area->attention = ATTENTION;
}

static void recover_from_fault(struct thread *t, struct point point)
{
    uint64_t cache_pc = process.code + point.cache_offset;
    /* A signal that came first is delivered before the instruction, which then faults again. Else
     * the fault's handler would find the other handler's entry in its context. */
    bool overtaken = t->pending_count > 1;
    if (overtaken || point.checking)
        t->pending_count--;
    if (point.checking) {
        notice_change(t, point, true);
        return;
    }
    if (overtaken && point.completed == block_record(point.block)->insn_count)
        point.completed--; /* a trap, which is reported after its instruction */
    leave_at(t, point);
    if (point.repeats)
        progress_add_runs(t->area, point.block, point.completed,
                          -(int64_t)t->registers.general[RCX]);
    if (overtaken)
        return;
    siginfo_t *info = &t->pending[0].info;
    if ((uint64_t)info->si_addr == cache_pc)
        info->si_addr = (void *)t->registers.app_pc;
    debug_report(t, DEBUG_FAULT, info->si_signo);
}

/* If the code cache is flushed while the thread waits, its block is no longer there to be charged.
 */
static void make_syscall(struct thread *t, uint32_t block)
{
    struct thread_area *area = t->area;
    bool timed = process_counts(EVENT_SYS_COUNT), cpu_timed = process_counts(EVENT_SYS_CPU_TIME);
    bool returns = (int32_t)t->registers.general[RAX] == SYS_rt_sigreturn;
    int64_t start_ns = timed ? clock_ns(CLOCK_MONOTONIC) : 0;
    int64_t start_cpu_ns = cpu_timed ? clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    if (!process_has_agent())
        process_leave(LEAVE_AGENT, 0);
    long number = (int32_t)t->registers.general[RAX];
    bool waits = locks_before_syscall(area);
    each_call_going_on(area);
    bool made = syscall_make(t);
    if (waits)
        locks_after_wait(area);
    if (made && area->stack)
        each_call_after_syscall(area, number);
    if (!made)
        t->registers.app_pc -= SYSCALL_BYTES;
    if (!attend_holds_code(area))
        return;

    if (!made) { /* it will be come to, and counted, again */
        progress_add_runs(area, block, block_record(block)->insn_count - 1, -1);
    } else if (timed) {
        progress_add_event(area, block, EVENT_SYS_COUNT, 1);
        progress_add_event(area, block, EVENT_SYS_TIME,
                           (clock_ns(CLOCK_MONOTONIC) - start_ns) / process.config.systime_unit_ns);
        if (cpu_timed)
            progress_add_event(area, block, EVENT_SYS_CPU_TIME,
                               clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_cpu_ns);
    }
    if (made && returns)
        landing_after_handler(area);
}

/* rax points to the request and its arguments. rdx holds the default result, and gets the real. */
static void serve_client(struct thread *t)
{
    uint64_t *general = t->registers.general, request;
    if (!app_read(&request, general[RAX], sizeof request))
        return;
    if (request == CLIENT_DUMP || request == CLIENT_DUMP_WITH_TEXT || request == CLIENT_ZERO)
        refined_settle(t->area);
    if (request == CLIENT_RUNNING_ON_VALGRIND) {
        general[RDX] = process.config.drop_in ? 1 : general[RDX];
    } else if (request == CLIENT_TOGGLE_COLLECT) {
        t->area->toggled = !t->area->toggled;
        t->area->attention = ATTENTION;
        general[RDX] = 0;
    } else if (client_request_is_known(request) &&
               agent_ask(t->area, ASK_CLIENT, general[RAX], general[RDX])) {
        general[RDX] = t->area->result;
    }
}

static void abort_sequence(struct thread *t, struct point point)
{
    struct thread_area *area = t->area;
    leave_at(t, point);
    if (++area->rseq_aborts % ABORTS_WITHOUT_END == 0) { /* no scheduler preempts so often */
        int64_t now_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        if (now_ns - area->rseq_aborts_ns < (int64_t)ABORTS_WITHOUT_END * PREEMPTION_NS)
            process_leave(LEAVE_RSEQ, t->registers.app_pc);
        area->rseq_aborts_ns = now_ns;
    }
    sequences_preempt(area, &t->registers.app_pc);
}

/* Returns the label where the thread is then likely to stand, or NULL. */
static struct label *handle_exit(struct thread *t, const struct exit *exit)
{
    struct label *next = NULL;
    if (exit->kind >= EXIT_DOOR && exit->kind <= EXIT_EMULATED) {
        next = door_label(exit->subject);
        t->registers.app_pc = next->app_pc;
        if (next->function->size && next->app_pc == next->function->app_pc + next->function->size)
            next = NULL; /* the thread has run on into whatever follows */
    }
    switch (exit->kind) {
    case EXIT_FAULT:
        recover_from_fault(t, exit->point);
        break;
    case EXIT_POLL:
        leave_at(t, exit->point);
        break;
    case EXIT_CHANGED:
        notice_change(t, exit->point, false);
        break;
    case EXIT_TRAP_FLAG:
        leave_at(t, exit->point);
        t->passing = true; /* see alignment.h */
        break;
    case EXIT_ABORT:
        abort_sequence(t, exit->point);
        break;
    case EXIT_DOOR:
        return next;
    case EXIT_SYSCALL:
        make_syscall(t, exit->target);
        return next;
    case EXIT_CLIENT_REQUEST:
        serve_client(t);
        break;
    case EXIT_INTERPRETER:
    case EXIT_SCRIPT:
        scripts_follow(t->area, exit->kind == EXIT_INTERPRETER);
        return next;
    case EXIT_KEY_PROBE:
        each_call_at_probe(t->area);
        break;
    case EXIT_EMULATED:
        pinning_emulate(t, exit->target);
        break;
    default:
        return transfer_finish(t, exit);
    }
    return NULL;
}

static void simulate_dynamic(struct thread *t, uint32_t block)
{
    struct model_touch touches[MODEL_MAX_DYNAMIC_ACCESSES];
    const struct probe *whole = (*probes_of(block))->probes;
    signals_save_fp(t->xsave);
    caches_dynamic(t->area, whole, touches,
                   decode_dynamic(t->area, whole->address, t->xsave, touches));
}

static struct label *run(struct thread *t, uint64_t cache_pc)
{
    each_call_going_on(t->area);
    struct exit exit = run_code(t->area, cache_pc, 0);
    while (exit.kind == EXIT_DYNAMIC) {
        simulate_dynamic(t, exit.point.block);
        exit = run_code(t->area, process.code + exit.point.cache_offset, exit.point.swapped);
    }
    each_call_after_code(t->area);
    if (sequences_notice(t->area))
        stale_await_others(t->area);
    return handle_exit(t, &exit);
}

static void take_step(struct thread *t, struct label *label)
{
    struct hidden_flag hidden;
    uint64_t cache_pc = reach_step(t, label);
    if (!cache_pc || !alignment_hide(t, &hidden))
        return;
    t->passing = true;
    run(t, cache_pc);
    t->passing = false;
    alignment_show(t, &hidden);
    if (t->stepping && !t->area->debug_event)
        debug_report(t, DEBUG_STEPPED, 0);
}

/* The runtime may have slept, so a restartable sequence that it has interrupted begins again. The
 * code that it came for is linked by then. */
static bool restart_sequence(struct thread *t)
{
    const struct sequence *sequence = sequence_at(t->registers.app_pc);
    uint64_t app_pc = t->registers.app_pc;
    if (sequence && app_pc != sequence->start)
        sequences_preempt(t->area, &t->registers.app_pc);
    return t->registers.app_pc != app_pc;
}

static void dispatch(struct thread *t)
{
    struct thread_area *area = t->area;
    call_hooks = &watch_hooks;
    each_call_open(area);
    for (struct label *label = NULL;;) {
        for (; area->attention; label = NULL)
            attend(t);
        if (t->wait.kind != WAIT_NONE) {
            bool waits = locks_before_syscall(area);
            each_call_going_on(area);
            wait_continue(t);
            if (waits)
                locks_after_wait(area);
            each_call_after_syscall(area, t->wait.call.number);
            continue;
        }
        area->restarting = false;
        if (!landing_is_at(area, label) && !(label = landing_here(area))) {
            reach_nothing(t, t->registers.app_pc);
        } else if (t->stepping || t->passing || t->registers.flags & FLAG_ALIGNMENT) {
            if (!area->attention)
                take_step(t, label);
            label = NULL;
        } else {
            uint64_t cache_pc = reach_label(t, label);
            label = cache_pc && !area->attention && !restart_sequence(t) ? run(t, cache_pc) : NULL;
        }
    }
}

/* The two entry points, which gates.S lists: from the preloaded library, and from a tracer. */
_Noreturn void runtime_enter_announcing(struct thread_arrival *arrival,
                                        void (*announce)(int fd, void *context), void *context);
_Noreturn void runtime_enter(struct thread_arrival *arrival);

__attribute__((used)) _Noreturn void
runtime_enter_announcing(struct thread_arrival *arrival, void (*announce)(int fd, void *context),
                         void *context)
{
    thread_arrive(arrival, (struct announcement){ announce, context }, dispatch);
}

__attribute__((used)) _Noreturn void runtime_enter(struct thread_arrival *arrival)
{
    thread_arrive(arrival, (struct announcement){ 0 }, dispatch);
}
