/* How a thread comes into the code cache, and how it goes back to native code. All of this runs
 * with every signal blocked. */
#include <asm/prctl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "agent/runtime/frames.h"
#include "agent/runtime/signals.h"
#include "agent/runtime/simulate.h"

enum { RENDEZVOUS_US = 100000 };

_Noreturn void thread_enter_announcing(struct arrival *arrival,
                                       void (*announce)(int fd, void *context), void *context);

static struct thread *thread_in_block(uint32_t block)
{
    struct thread *t = (struct thread *)(control.blocks[block] + BLOCK_THREAD);
    memset(t, 0, offsetof(struct thread, own_actions));
    t->self = t;
    t->block = block;
    t->actions = process_actions;
    t->masked = true;
    t->app_altstack.ss_flags = SS_DISABLE;
    return t;
}

void thread_choose_variant(struct thread *t)
{
    if (process.header->mode == MODE_STANDBY)
        t->variant = VARIANT_STANDBY;
    else
        t->variant = t->collecting ? VARIANT_COUNT : VARIANT_MUTED;
}

/* Under the lock. */
static bool claim_area(struct thread *t)
{
    struct thread_area *area = area_claim(&t->area_number);
    if (!area) {
        process_leave(
            process.header->area_count == RUNTIME_MAX_THREADS ? LEAVE_THREADS : LEAVE_NO_MEMORY, 0);
        return false;
    }
    t->area = area;
    t->collecting = process.config.collect_atstart;
    t->generation = process.generation;
    thread_choose_variant(t);
    area->thread = t;
    area->address = (uint64_t)area;
    area->tid = area->vfork_child = 0;
    area->attention_word = (process.header->owner & FUTEX_TID_MASK) | FUTEX_WAITERS;
    thread_set_state(t, THREAD_RUNNING);
    frames_open(t);
    simulate_open(t);
    return true;
}

static void release_area(struct thread *t)
{
    struct thread_area *area = t->area;
    frames_close_all(t);
    thread_set_state(t, THREAD_GONE);
    /* Threads that are kept apart wait for the agent to read them. */
    if (!process.config.separate_threads)
        area->reusable = true;
}

static _Noreturn void resume_native(struct thread *t)
{
    kernel(arch_prctl, ARCH_SET_GS, 0);
    signals_anticipate(t);
    struct resume *resume = wait_hand_over(t);
    if (!resume)
        signals_resume_native(t);
    kernel(sigaltstack, &t->app_altstack, 0);
    gate_resume_directly(resume, t->registers.general[RSP], t->registers.flags);
}

/* The last one out closes the stay. Returns whether others remain. */
static bool count_out(void)
{
    lock_acquire(&process.lock);
    bool last = control.translated == 1;
    if (last)
        process_close();
    control.translated--;
    lock_release(&process.lock);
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
            waited_us += thread_sleep(t, &control.translated, remaining, RENDEZVOUS_US);
    resume_native(t);
}

_Noreturn void thread_leave(struct thread *t, bool wait_for_all)
{
    if (process.header->killed)
        kernel(exit_group, 0);
    signals_block(t);
    signals_deliver(t, false);
    if (t->area->vfork_child) { /* its parent gives the area back */
        thread_set_state(t, THREAD_PARKED);
        signals_hand_back(t->actions);
        resume_native(t);
    }
    release_area(t);
    depart(t, wait_for_all);
}

_Noreturn void thread_exit(struct thread *t, long status)
{
    if (control.translated == 1 && process.header->mode != MODE_LEAVE)
        agent_announce_exit(t, (uint8_t)status << 8);
    release_area(t);
    count_out();
    gate_exit_thread(&process.block_taken[t->block], status);
}

static _Noreturn void settle(struct thread *t)
{
    stack_t own = signals_own_stack(t);
    kernel(sigaltstack, &own, 0);
    kernel(arch_prctl, ARCH_SET_GS, t->area);
    kernel(arch_prctl, ARCH_GET_FS, &t->area->fs_base);
    t->area->registers = t->registers;
    t->area->tid = kernel(gettid);
    dispatch(t);
}

/* The first thread of a stay opens it, for all that are on their way. */
static _Noreturn void join(struct thread *t, const struct arrival *arrival,
                           void (*announce)(int fd, void *context), void *context)
{
    lock_acquire(&control.opening);
    if (control.stay != arrival->stay) {
        control.stay = arrival->stay;
        process.lock = 0; /* a fork may have copied it while it was held */
        for (uint32_t block = 0; block < control.block_count; block++)
            process.block_taken[block] = block < arrival->thread_count;
        process.header = NULL;
        int result = process_open(t, announce, context);
        control.failure = -result;
        control.translated = result == 0 ? arrival->thread_count : 0;
        if (announce)
            t->registers.general[RAX] = result;
    }
    lock_release(&control.opening);

    lock_acquire(&process.lock);
    bool open = process.header != NULL;
    bool joined = open && claim_area(t);
    lock_release(&process.lock);
    if (joined)
        settle(t);
    if (open)
        depart(t, true);
    resume_native(t);
}

_Noreturn void thread_enter_announcing(struct arrival *arrival,
                                       void (*announce)(int fd, void *context), void *context)
{
    struct thread *t = thread_in_block(arrival->block);
    t->registers = arrival->registers;
    t->app_mask = arrival->signal_mask;
    signals_block(t); /* in case the tracer died before it could */
    kernel(sigaltstack, 0, &t->app_altstack);

    if (t->registers.app_pc == (uint64_t)resume_done)
        wait_adopt(t);
    else if (arrival->syscall >= 0)
        wait_interrupted(t, arrival->syscall, (long)t->registers.general[RAX]);
    if (arrival->stay == 0)
        resume_native(t);
    join(t, arrival, announce, context);
}

_Noreturn void thread_enter(struct arrival *arrival)
{
    thread_enter_announcing(arrival, NULL, NULL);
}

static uint32_t claim_block(void)
{
    uint32_t block = 0;
    while (block < control.block_count && process.block_taken[block])
        block++;
    if (block == control.block_count && block < RUNTIME_MAX_THREADS) {
        long memory = kernel(mmap, 0, BLOCK_BYTES, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (kernel_failed(memory))
            return RUNTIME_MAX_THREADS;
        control.blocks[control.block_count++] = memory;
        process_charge(8ul * PAGE_BYTES);
    }
    return block;
}

struct thread *thread_prepare(const struct thread *parent)
{
    uint32_t block = claim_block();
    if (block == RUNTIME_MAX_THREADS) {
        process_leave(control.block_count == block ? LEAVE_THREADS : LEAVE_NO_MEMORY, 0);
        return NULL;
    }
    struct thread *t = thread_in_block(block);
    t->registers = parent->registers;
    t->registers.general[RAX] = 0;
    t->app_mask = parent->app_mask;
    if (!claim_area(t))
        return NULL;
    process.block_taken[block] = true;
    return t;
}

void thread_discard(struct thread *t)
{
    thread_set_state(t, THREAD_RUNNING);
    release_area(t);
    process.block_taken[t->block] = false;
}

/* A new process does not inherit the exception that its parent made to Yama's rules. */
static void admit_agent(void)
{
    if (!control.extras_denied && process.config.ptracer)
        kernel(prctl, PR_SET_PTRACER, process.config.ptracer);
}

_Noreturn void thread_begin(struct thread *t)
{
    /* A new thread has no callers to look for. A vfork child borrows its parent's. */
    if (t->area->vfork_child)
        admit_agent();
    else
        t->root_wanted = ROOT_HERE;
    settle(t);
}

_Noreturn void thread_begin_process(struct thread *forked)
{
    struct registers registers = forked->registers;
    stack_t altstack = forked->app_altstack;
    uint64_t mask = forked->app_mask;
    if (forked->actions != process_actions)
        memcpy(process_actions, forked->actions, sizeof process_actions);
    signals_hand_back(process_actions); /* in case no agent comes */
    admit_agent();

    /* Only this thread was copied, and none of the arena. It takes the first block's place. */
    uint64_t own_block = control.blocks[forked->block];
    control.blocks[forked->block] = control.blocks[0];
    control.blocks[0] = own_block;
    control.translated = control.opening = 0;

    struct thread *t = thread_in_block(0);
    t->registers = registers;
    t->registers.general[RAX] = 0;
    t->app_altstack = altstack;
    t->app_mask = mask;
    join(t, &(struct arrival){ .stay = control.stay + 1, .thread_count = 1 }, NULL, NULL);
}
