/* tick.c - a look at every thread. A sample of a running thread stands for all the processor time
 * that it has used since its last, so each thread's total is right however rarely it is caught. */
#include "agent/tracer/sample/sampler.h"

#include <errno.h>
#include <sys/uio.h>

#include "common/linux/proc.h"

enum {
    HALT_COST_NS = 25000, /* what a stop costs the thread besides the time that we work on it */
    DORMANT_TICKS = 16,   /* a thread that has not run for this many is looked at only so often */
};

static int on_stopped(void *context, pid_t tid, const struct user_regs_struct *regs, bool may_step)
{
    struct sampler *s = context;
    struct sampled_thread *t = family_find_thread(&s->family, tid);
    if (!t || !s->on)
        return 0;
    struct capture *c = &s->capture;
    struct iovec local = { c->stack, sizeof c->stack },
                 remote = { (void *)regs->rsp, local.iov_len };
    ssize_t copied = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    int64_t cpu_ns = s->perf ? 0 : thread_cpu_ns(tid);
    c->thread = t;
    c->regs = *regs;
    family_read_heap_frames(&s->family, t, &c->heap);
    c->stack_size = copied < 0 ? 0 : copied;
    c->cpu_ns = cpu_ns > t->charged_ns ? cpu_ns - t->charged_ns : 0;
    t->charged_ns = cpu_ns;
    s->ticks.spent_ns += HALT_COST_NS;
    s->ticks.target_cpu_ns += s->perf ? 0 : c->cpu_ns;
    if (s->options.engine != ENGINE_STEP || !may_step)
        return 0;

    int outcome = estimate_by_stepping(s, t);
    if (outcome >= 0) { /* the steps are our cost, not the program's */
        t->charged_ns = thread_cpu_ns(tid);
        s->ticks.spent_ns += t->charged_ns - cpu_ns;
    }
    return outcome;
}

static void on_resumed(void *context)
{
    struct sampler *s = context;
    struct capture *c = &s->capture;
    struct sampled_thread *t = c->thread;
    c->thread = NULL;
    if (!t)
        return;
    struct thread_snapshot snapshot = { &c->regs, .stack = c->stack, .stack_size = c->stack_size,
                                        .moved_on = true };
    family_unwind(&s->family, t->process, &snapshot, &c->heap, &t->stack);
    if (s->perf)
        sampler_record_halt(s, t, stratum_of(&c->regs));
    struct sample_cost cost = { .wall_ns = t->owed_ns, .cpu_ns = c->cpu_ns, .samples = 1 };
    if (!s->perf || s->options.wall)
        sampler_record(s, t, &t->stack, &cost);
    t->owed_ns = 0;
}

static void on_released(void *context, pid_t tid)
{
    struct sampler *s = context;
    struct sampled_thread *t = family_find_thread(&s->family, tid);
    if (t)
        t->halting = false;
}

void tick_prepare(struct sampler *s)
{
    s->halts.context = s;
    s->halts.stopped = on_stopped;
    s->halts.resumed = on_resumed;
    s->halts.released = on_released;
    for (uint32_t row = 0; row < s->family.threads.count; row++) {
        struct sampled_thread *t = family_thread_at(&s->family, row);
        t->charged_ns = s->perf ? 0 : thread_cpu_ns(t->tid);
        t->owed_ns = 0;
    }
}

static bool is_dormant(struct sampled_thread *t)
{
    if (++t->idle_ticks % DORMANT_TICKS == 0) {
        int64_t cpu_ns = thread_cpu_ns(t->tid);
        t->dormant = cpu_ns == t->idle_cpu_ns;
        t->idle_cpu_ns = cpu_ns;
    }
    return t->dormant;
}

static void record_elapsed(struct sampler *s, struct sampled_thread *t, const struct stack *stack)
{
    if (!stack->frames.count)
        return;
    sampler_record(s, t, stack, &(struct sample_cost){ .wall_ns = t->owed_ns, .samples = 1 });
    t->owed_ns = 0;
}

static void sample_running(struct sampler *s, struct sampled_thread *t)
{
    t->idle_ticks = 0;
    if (s->perf && !t->process->needs_halts) { /* its latest sample is as good as a new one */
        record_elapsed(s, t, &t->stack);
        return;
    }
    int rc = t->halting ? 0 : halts_request(&s->halts, t->process->pid, t->tid);
    t->halting = rc == 0;
    s->missed_threads |= rc == -EPERM && proc_status_number(t->tid, "TracerPid", 10, 0) > 0;
}

void tick_run(struct sampler *s, int64_t elapsed_ns)
{
    bool wall = s->options.wall;
    for (uint32_t row = 0; row < s->family.processes.count; row++)
        if (family_process_at(&s->family, row)->needs_halts) /* a thread may serve one request */
            family_list_threads(&s->family, family_process_at(&s->family, row));
    for (uint32_t row = 0; row < s->family.threads.count; row++) {
        struct sampled_thread *t = family_thread_at(&s->family, row);
        if (!wall && ((s->perf && !t->process->needs_halts) || is_dormant(t)))
            continue;
        t->owed_ns += elapsed_ns;
        enum thread_state state = thread_observe(&s->family, t, wall);
        if (state == THREAD_WAITING && wall)
            record_elapsed(s, t, &t->asleep);
        if (state == THREAD_RUNNING)
            sample_running(s, t);
        halts_serve(&s->halts); /* none stands still while the others are looked at */
    }
}
