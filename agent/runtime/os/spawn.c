#include "agent/runtime/os/spawn.h"

#include <fcntl.h>
#include <linux/sched.h>

#include "agent/runtime/cache/sequences.h"
#include "agent/runtime/os/actions.h"
#include "agent/runtime/os/signals.h"
#include "agent/runtime/os/stay.h"
#include "agent/runtime/sys/app_memory.h"
#include "agent/runtime/sys/kernel.h"

enum {
    NEW_NAMESPACES = CLONE_NEWCGROUP | CLONE_NEWIPC | CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWPID |
                     CLONE_NEWUSER | CLONE_NEWUTS,
};

static uint64_t clone_flags(long number, const uint64_t arguments[6])
{
    uint64_t flags = 0;
    if (number == SYS_clone3)
        app_read(&flags, arguments[0], sizeof flags);
    if (number == SYS_clone)
        flags = (uint32_t)arguments[0];
    return number == SYS_vfork ? CLONE_VM | CLONE_VFORK : flags;
}

static uint64_t stack_end(const struct thread *t)
{
    return (uint64_t)t - BERTH_THREAD + BERTH_STACK_END;
}

/* The child gets a copy of this thread's berth, and none of the arena. */
static long fork_process(struct thread *t, long number, const uint64_t arguments[6], uint64_t flags)
{
    struct actions *actions = t->actions;
    actions_copy(t, actions, flags & CLONE_CLEAR_SIGHAND);
    sequences_preempt(t->area, &t->registers.app_pc); /* the child has none of our descriptors */
    process.header->forking++;
    area_set_state(t->area, THREAD_IN_SYSCALL);
    long pid = gate_clone(number, arguments, &t->registers, thread_begin_process, stack_end(t));
    area_set_state(t->area, THREAD_RUNNING);
    t->actions = actions;
    process.privileges_told = false;
    if (pid > 0)
        agent_ask(t->area, ASK_FORK, pid, flags & NEW_NAMESPACES, stay_bequeath(t->area));
    process.header->forking--;
    return pid;
}

/* Under --separate-threads, the area of a thread that has ended is of no use to another before it
 * has been harvested. */
static void recycle_areas(struct thread_area *area)
{
    enum { BATCH = 16 };
    uint32_t waiting = 0;
    for (uint32_t i = 0; process.config.separate_threads && i < process.header->contents.areas; i++)
        waiting += process.areas[i]->awaits_harvest;
    if (waiting >= BATCH)
        agent_ask(area, ASK_AREAS, 0);
}

struct gate_result spawn_clone(struct thread *t, long number, const uint64_t arguments[6])
{
    uint64_t flags = clone_flags(number, arguments);
    bool is_thread = flags & CLONE_THREAD;
    bool is_vfork = (flags & (CLONE_VM | CLONE_VFORK | CLONE_SIGHAND)) == (CLONE_VM | CLONE_VFORK);
    bool is_fork = !(flags & (CLONE_VM | CLONE_FILES | CLONE_VFORK | CLONE_PARENT));
    if (t->area->vfork_child || !(is_thread || is_vfork || is_fork))
        return syscall_refuse(t, LEAVE_SYSCALL);

    signals_block(t);
    t->area->attention = ATTENTION; /* the next safe point unblocks them */
    if (t->pending_count)
        return (struct gate_result){ 0, GATE_REFUSED };
    if (is_fork)
        return syscall_result(fork_process(t, number, arguments, flags));

    recycle_areas(t->area);
    struct thread *child = thread_prepare(t);
    if (!child)
        return (struct gate_result){ 0, GATE_REFUSED };
    if (flags & CLONE_VFORK)
        child->app_altstack = t->app_altstack;
    if (is_thread) {
        control.translated++;
    } else {
        /* Its parent's wait keeps the stay open for it. */
        child->area->vfork_child = true;
        actions_copy(child, t->actions, flags & CLONE_CLEAR_SIGHAND);
    }

    area_set_state(t->area, THREAD_IN_SYSCALL);
    long tid = gate_clone(number, arguments, &child->registers, thread_begin, stack_end(child));
    area_set_state(t->area, THREAD_RUNNING);
    if (tid < 0 && is_thread)
        control.translated--;
    if (tid < 0 || !is_thread)
        thread_discard(t, child);
    return syscall_result(tid);
}

/* The kernel resets all that the runtime changed. The agent traces the thread until the new program
 * is in place, or until the gettid that tells it there will be none. */
struct gate_result spawn_exec(struct thread *t, long number, const uint64_t arguments[6])
{
    bool at = number == SYS_execveat;
    if (!agent_ask(t->area, ASK_EXEC, at ? arguments[0] : (uint64_t)AT_FDCWD, arguments[at],
                   arguments[at + 1], at ? arguments[4] : 0))
        return (struct gate_result){ 0, GATE_REFUSED };
    bool traced = t->area->result;
    bool alone = control.translated == 1 && !t->area->vfork_child;
    if (alone)
        stay_prepare_to_end(true);
    struct gate_result result = syscall_pass(t, number, arguments);
    if (alone)
        stay_prepare_to_end(false);
    if (traced)
        kernel(gettid);
    return result;
}
