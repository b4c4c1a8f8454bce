#include "agent/runtime/os/thread.h"

#include <asm/prctl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "agent/runtime/cache/sequences.h"
#include "agent/runtime/count/caches.h"
#include "agent/runtime/count/refined.h"
#include "agent/runtime/count/scripts.h"
#include "agent/runtime/count/stacks.h"
#include "agent/runtime/os/actions.h"
#include "agent/runtime/os/signals.h"
#include "agent/runtime/os/stay.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/string.h"

enum { RENDEZVOUS_US = 100000, EXIT_PATIENCE_US = 20000, EXIT_POLL_US = 200 };

static struct thread *thread_in_berth(uint32_t berth, void (*main)(struct thread *t))
{
    struct thread *t = (struct thread *)(control.berths[berth] + BERTH_THREAD);
    memset(t, 0, offsetof(struct thread, own_actions));
    t->self = t;
    t->main = main;
    t->berth = berth;
    t->actions = &process_actions;
    t->masked = true;
    t->app_altstack.ss_flags = SS_DISABLE;
    return t;
}

static bool is_restarting(const struct thread *t)
{
    return t->wait.kind == WAIT_RESTART;
}

uint8_t thread_variant(bool toggled)
{
    if (process.header->mode == MODE_STANDBY)
        return VARIANT_STANDBY;
    return process.config.collect_atstart != toggled ? VARIANT_COUNT : VARIANT_MUTED;
}

/* Under the lock. The thread makes its tree and its call stack at its first safe point. */
static bool claim_area(struct thread *t)
{
    struct thread_area *area = t->area = stay_claim_area();
    if (!area) {
        bool many = process.header->contents.areas == RUNTIME_MAX_THREADS;
        process_leave(many ? LEAVE_THREADS : LEAVE_NO_MEMORY, 0);
        return false;
    }
    area->live = &t->registers;
    area->tid = area->vfork_child = 0;
    area->toggled = area->is_new_thread = false;
    area->unfenced = true;
    scripts_begin(area);
    area->restarting = is_restarting(t);
    area->attention_word = (process.header->owner & FUTEX_TID_MASK) | FUTEX_WAITERS;
    sequences_register(area, t->rseq_address);
    area_set_state(area, THREAD_RUNNING);
    caches_open(area);
    return true;
}

static void release_area(struct thread_area *area)
{
    stacks_close_all(area);
    refined_settle(area);
    area_set_state(area, THREAD_GONE);
    if (process.config.separate_threads)
        area->awaits_harvest = true;
    else
        area->reusable = true;
}

/* A tracer that finds the berth free still waits until the thread is out of the runtime. */
static _Noreturn void resume_native(struct thread *t, bool frees_berth)
{
    kernel(arch_prctl, ARCH_SET_GS, 0);
    signals_anticipate(t);
    struct resume_state *resume = wait_hand_over(t);
    if (frees_berth)
        control.berth_taken[t->berth] = false;
    if (!resume)
        signals_resume_native(t);
    kernel(sigaltstack, &t->app_altstack, 0);
    gate_resume_directly(resume, t->registers.general[RSP], t->registers.flags);
}

/* The last one out closes the stay. Returns whether others remain. */
static bool count_out(void)
{
    process_lock(NULL);
    bool last = control.translated == 1;
    if (last)
        stay_close();
    control.translated--;
    process_unlock();
    if (last)
        futex_wake(&control.translated);
    return !last;
}

/* A native thread that asked for a disposition would be told ours, so it waits for the others. */
static _Noreturn void depart(struct thread *t, bool wait_for_all)
{
    uint32_t stay = control.stay, remaining;
    if (count_out() && wait_for_all)
        for (long waited_us = 0; waited_us < RENDEZVOUS_US && control.stay == stay &&
                                 (remaining = control.translated) > 0;)
            waited_us +=
                sleep_while(&control.translated, remaining, RENDEZVOUS_US, is_restarting(t));
    resume_native(t, true);
}

_Noreturn void thread_leave(struct thread *t, bool wait_for_all)
{
    if (process.header->killed)
        kernel(exit_group, 0);
    signals_block(t);
    sequences_preempt(t->area, &t->registers.app_pc);
    signals_deliver(t, false);
    if (t->area->vfork_child) { /* its parent gives the area and the berth back */
        area_set_state(t->area, THREAD_PARKED);
        actions_hand_back(t->actions);
        resume_native(t, false);
    }
    release_area(t->area);
    depart(t, wait_for_all);
}

void thread_announce_exit(struct thread *t, int wait_status)
{
    struct arena_header *header = process.header;
    refined_settle(t->area);
    header->exiting = true;
    process_call_attention();
    long waited_us = 0;
    for (uint32_t i = 0; i < header->contents.areas; i++) {
        struct thread_area *area = process.areas[i];
        while (area != t->area && area->state == THREAD_RUNNING && waited_us < EXIT_PATIENCE_US)
            waited_us += sleep_while(&area->state, THREAD_RUNNING, EXIT_POLL_US, false);
    }
    if (process.config.drop_in || header->debugging)
        agent_ask(t->area, ASK_EXIT, wait_status);
    stay_prepare_to_end(control.translated == 1);
    area_set_state(t->area, THREAD_PARKED);
}

_Noreturn void thread_exit(struct thread *t, long status)
{
    if (control.translated == 1 && !process_is_leaving())
        thread_announce_exit(t, (uint8_t)status << 8);
    sequences_preempt(t->area, &t->registers.app_pc);
    area_set_state(t->area, THREAD_RUNNING);
    release_area(t->area);
    count_out();
    gate_exit_thread(&control.berth_taken[t->berth], status);
}

static _Noreturn void settle(struct thread *t)
{
    stack_t own = signals_own_stack(t);
    if (kernel(sigaltstack, &own, 0) != 0 || kernel(arch_prctl, ARCH_SET_GS, t->area) != 0 ||
        kernel(arch_prctl, ARCH_GET_FS, &t->area->fs_base) != 0)
        process_leave(LEAVE_SYSCALL, t->registers.app_pc);
    t->area->registers = t->registers;
    t->area->tid = kernel(gettid);
    t->main(t);
    __builtin_unreachable();
}

/* The first thread of a stay opens it, for all that are on their way. */
static _Noreturn void join(struct thread *t, uint32_t stay, uint32_t thread_count,
                           struct announcement announcement)
{
    lock_acquire(&control.opening, HOLDER_WITHOUT_AREA);
    if (control.stay != stay) {
        control.stay = stay;
        process.lock = 0; /* a fork may have copied it while it was held */
        process.header = NULL;
        int result = stay_open(announcement, is_restarting(t));
        control.failure = -result;
        control.translated = result == 0 ? thread_count : 0;
        if (announcement.announce)
            t->registers.general[RAX] = result;
    }
    lock_release(&control.opening);

    process_lock(NULL);
    bool open = process.header != NULL;
    bool joined = open && claim_area(t);
    process_unlock();
    if (joined)
        settle(t);
    if (open)
        depart(t, true);
    resume_native(t, true);
}

_Noreturn void thread_arrive(const struct thread_arrival *arrival, struct announcement announcement,
                             void (*main)(struct thread *t))
{
    struct thread *t = thread_in_berth(arrival->berth, main);
    t->registers = arrival->registers;
    t->app_mask = arrival->signal_mask;
    t->rseq_address = arrival->rseq_address;
    signals_block(t); /* in case the tracer died before it could */
    kernel(sigaltstack, 0, &t->app_altstack);

    if (t->registers.app_pc == (uint64_t)resume_done)
        wait_adopt(t);
    else if (arrival->syscall >= 0)
        wait_interrupted(t, arrival->syscall, (long)t->registers.general[RAX]);
    if (arrival->stay == 0)
        resume_native(t, true);
    join(t, arrival->stay, arrival->thread_count, announcement);
}

static uint32_t claim_berth(void)
{
    uint32_t berth = 0;
    while (berth < control.berth_count && control.berth_taken[berth])
        berth++;
    if (berth == control.berth_count && berth < RUNTIME_MAX_THREADS) {
        long memory = kernel(mmap, 0, BERTH_BYTES, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (kernel_failed(memory))
            return RUNTIME_MAX_THREADS;
        control.berths[control.berth_count++] = memory;
        process_charge(8ul * PAGE_BYTES);
    }
    return berth;
}

static struct thread *prepare(const struct thread *parent)
{
    uint32_t berth = claim_berth();
    if (berth == RUNTIME_MAX_THREADS) {
        process_leave(control.berth_count == berth ? LEAVE_THREADS : LEAVE_NO_MEMORY, 0);
        return NULL;
    }
    struct thread *t = thread_in_berth(berth, parent->main);
    t->registers = parent->registers;
    t->registers.general[RAX] = 0;
    t->app_mask = parent->app_mask;
    control.berth_taken[berth] = claim_area(t);
    return t->area ? t : NULL;
}

/* A thread that is leaving gives its berth up while it still uses it. */
struct thread *thread_prepare(const struct thread *parent)
{
    process_lock(parent->area);
    struct thread *t = process_is_leaving() ? NULL : prepare(parent);
    process_unlock();
    return t;
}

/* A child that was killed may have been anywhere. If it had the lock, nothing that the lock guards
 * can be trusted; else its own tree cannot, and its area is not used again. */
void thread_discard(const struct thread *parent, struct thread *t)
{
    struct thread_area *area = t->area;
    if (area->vfork_child && lock_inherit(&process.lock, area->number + 1)) {
        process_leave(LEAVE_KILLED, parent->registers.app_pc);
        stacks_forget();
        process_unlock();
    } else if (!area->tid || area->state != THREAD_RUNNING) {
        area_set_state(area, THREAD_RUNNING);
        release_area(area);
    }
    area->spoiled = area->state == THREAD_RUNNING;
    area->stack = 0;
    area_set_state(area, THREAD_GONE);
    control.berth_taken[t->berth] = false;
}

/* A new process does not inherit the exception that its parent made to Yama's rules. */
static void admit_agent(void)
{
    if (!control.extras_denied && process.config.ptracer)
        kernel(prctl, PR_SET_PTRACER, process.config.ptracer);
}

/* A new thread has no callers to look for. A vfork child borrows its parent's. */
_Noreturn void thread_begin(struct registers *registers)
{
    struct thread *t = (struct thread *)registers;
    if (t->area->vfork_child)
        admit_agent();
    t->area->is_new_thread = !t->area->vfork_child;
    settle(t);
}

/* Only this thread was copied, and none of the arena. */
_Noreturn void thread_begin_process(struct registers *registers)
{
    struct thread *t = (struct thread *)registers;
    if (t->actions != &process_actions)
        memcpy(process_actions.of, t->actions->of, sizeof process_actions.of);
    process_actions.version = 0;
    t->actions = &process_actions;
    t->area = NULL;
    t->registers.general[RAX] = 0;
    actions_hand_back(&process_actions); /* in case no agent comes */
    admit_agent();
    for (uint32_t berth = 0; berth < control.berth_count; berth++)
        control.berth_taken[berth] = berth == t->berth;
    control.translated = control.opening = 0;
    join(t, control.stay + 1 ?: 1, 1, (struct announcement){ 0 });
}
