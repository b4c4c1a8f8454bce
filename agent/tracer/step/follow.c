/* follow.c - the tracer thread's loop: at each stop, count what has run and set the thread going.
 * Every handler ends by resuming, holding, detaching or forgetting its thread. A ptrace request
 * fails only if the thread has been killed, and that is reported as a stop of its own. */
#include "agent/tracer/step/stepper.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "common/linux/proc.h"

#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)
#define OWN_TRACEES (__WALL | __WNOTHREAD)

static void resume(struct stepped_thread *t, enum thread_mode mode, int signal)
{
    t->mode = mode;
    ptrace(mode == THREAD_STEPPING ? PTRACE_SINGLESTEP : PTRACE_SYSCALL, t->tid, NULL,
           (long)signal);
}

static void detach(struct stepper *s, struct stepped_thread *t, int signal)
{
    kernel_end_transfer(t);
    trap_disarm(&t->trap, &t->regs);
    ptrace(PTRACE_DETACH, t->tid, NULL, (long)signal);
    stepper_remove_thread(s, t);
}

/* Whether the thread is to be detached as soon as it can be. */
static bool must_go(const struct stepper *s, const struct stepped_thread *t)
{
    return t->process->leaving && (!t->transfer || s->hurried);
}

static void interrupt(struct stepped_thread *t)
{
    t->interrupted = true;
    ptrace(PTRACE_INTERRUPT, t->tid, NULL, NULL);
}

/* Reads the next instruction that the processor is to run, and serves all that comes before it. */
static void prepare(struct stepper *s, struct stepped_thread *t)
{
    step_pins_begin(t);
    for (;;) {
        request_serve_triggers(s, t);
        count_prepare(s, t);
        if (step_pins_prepare(s, t))
            continue;
        if (t->insn.kind != INSTRUCTION_CLIENT_REQUEST)
            break;
        request_serve_client(s, t);
    }
    const char *obstacle = kernel_obstacle(t);
    if (obstacle)
        stepper_leave(s, t->process, obstacle);
}

/* A step that ends after SIGTRAP has been ignored would bring back its default action. */
static bool must_wait(const struct stepper *s, const struct stepped_thread *t)
{
    if (!kernel_starts_ignoring_trap(t))
        return false;
    for (size_t i = 0; i < s->threads.count; i++) {
        const struct stepped_thread *other = s->threads.items[i];
        if (other != t && other->process == t->process && other->trap.armed)
            return true;
    }
    return false;
}

/* Lets a thread that stands between instructions go on. */
static void advance(struct stepper *s, struct stepped_thread *t)
{
    bool restarts = trap_restart_pending(&t->regs);
    t->suspended &= t->regs.rip == t->insn.app_pc;
    if (!restarts && !t->suspended && !t->process->leaving)
        prepare(s, t);
    t->in_flight = !restarts && !t->suspended;
    if (must_go(s, t) && must_wait(s, t)) {
        trap_disarm(&t->trap, &t->regs);
        t->mode = THREAD_HELD;
    } else if (must_go(s, t)) {
        detach(s, t, 0);
    } else if (restarts || t->insn.kind == INSTRUCTION_SYSTEM_CALL ||
               t->insn.kind == INSTRUCTION_INTERRUPT) {
        trap_disarm(&t->trap, &t->regs);
        resume(t, THREAD_ENTERING, 0);
    } else {
        t->interrupted = false;
        trap_arm(&t->trap);
        resume(t, THREAD_STEPPING, 0);
    }
}

/* Only the kernel can send an ordinary instruction elsewhere, by aborting a restartable sequence.
 * Every step aborts it again, so the thread would never get through. */
static void finish_step(struct stepper *s, struct stepped_thread *t)
{
    const struct instruction *insn = &t->insn;
    trap_clean_up(insn, t->process->memory_fd, &t->regs);
    count_instruction(s, t);
    /* A gather or scatter that meets a page fault after its first lane traps where it stands. */
    t->suspended = insn->model.dynamic && t->regs.rip == insn->app_pc;
    if (insn->kind == INSTRUCTION_PLAIN && t->regs.rip != insn->next_pc &&
        t->regs.rip != insn->app_pc)
        stepper_leave(s, t->process, "it uses restartable sequences, which a step aborts");
}

/* Another thread can change the signal's action at any moment, so there is no telling whether a
 * handler will run. The thread takes the signal in the program's own state, and is interrupted
 * before its next instruction, wherever that is. */
static void deliver(struct stepper *s, struct stepped_thread *t, int signal)
{
    /* int3 is over by the time of its signal, and a SIGTRAP sent by another hides a step's own. */
    if (t->in_flight && t->regs.rip != t->insn.app_pc)
        finish_step(s, t);
    t->in_flight = false;
    /* A handler must never find the registers of a transfer, so this one is dropped here. */
    if (t->transfer && trap_signal_is_ignored(t->tid, signal)) {
        advance(s, t);
        return;
    }
    kernel_end_transfer(t);
    if (t->process->leaving) {
        detach(s, t, signal);
        return;
    }
    trap_disarm(&t->trap, &t->regs);
    ptrace(PTRACE_INTERRUPT, t->tid, NULL, NULL);
    resume(t, THREAD_SIGNALLED, signal);
}

/* The stack pointer has moved only if the kernel has built the frame of a handler. */
static void finish_delivery(struct stepper *s, struct stepped_thread *t, uint64_t former_rsp)
{
    t->mode = THREAD_ENTERING;
    if (t->regs.rsp == former_rsp)
        return;
    if (t->system_call >= 0)
        kernel_exit(s, t);
    count_handler_entry(t);
}

static void on_signal(struct stepper *s, struct stepped_thread *t, int signal)
{
    switch (trap_classify(&t->trap, signal)) {
    case TRAP_STOP_SIGNAL:
        deliver(s, t, signal);
        return;
    case TRAP_STOP_STEPPED:
        if (t->in_flight)
            finish_step(s, t);
        break;
    case TRAP_STOP_HELD:
        if (t->in_flight && t->regs.rip != t->insn.app_pc)
            finish_step(s, t);
        break;
    }
    advance(s, t);
}

/* A thread is never detached at the entry: that would make the call fail with EINTR. */
static void on_system_call(struct stepper *s, struct stepped_thread *t)
{
    if (t->mode == THREAD_IN_KERNEL) {
        kernel_exit(s, t);
        advance(s, t);
        return;
    }
    kernel_enter(s, t);
    if (must_go(s, t))
        interrupt(t);
    resume(t, THREAD_IN_KERNEL, 0);
}

/* A first stop, one that we asked for, or the beginning or end of a stop of the whole process. */
static void on_event_stop(struct stepper *s, struct stepped_thread *t, int signal)
{
    if (signal != SIGTRAP && !must_go(s, t))
        ptrace(PTRACE_LISTEN, t->tid, NULL, NULL);
    else if (trap_is_queued(&t->trap))
        resume(t, THREAD_STEPPING, 0);
    else
        advance(s, t);
}

static void on_new_task(struct stepper *s, struct stepped_thread *parent)
{
    unsigned long message = 0;
    ptrace(PTRACE_GETEVENTMSG, parent->tid, NULL, &message);
    pid_t tid = (pid_t)message, pid = (pid_t)proc_status_number(tid, "Tgid", 10, 0);
    if (pid) {
        struct stepped_process *process = stepper_add_process(s, pid);
        process->leaving = parent->process->leaving;
        struct stepped_thread *child = stepper_add_thread(s, process, tid);
        child->graph.stack->whole = true;
        if (process != parent->process) {
            space_inherit(&process->space, &parent->process->space);
            stack_pool_inherit(&process->pool, &parent->process->pool);
            if (!kernel_clones_onto_new_stack(parent))
                graph_inherit(&child->graph, &parent->graph);
            step_pins_fork(parent, process);
            request_ask(s, REQUEST_FORK, child, NULL);
        }
    }
    resume(parent, THREAD_IN_KERNEL, 0);
}

static void on_exec(struct stepper *s, struct stepped_thread *t)
{
    struct stepped_process *process = t->process;
    bool launched = process->before_exec;
    process->before_exec = false;
    step_pins_exec(s, process, launched);
    t->system_call = -1;
    stepper_reset_thread(s, t);
    stepper_refresh_process(process);
    if (!launched && !s->options.follow_exec)
        stepper_leave(s, process, NULL);
    if (!launched)
        request_ask(s, REQUEST_EXEC, t, NULL);
    resume(t, THREAD_IN_KERNEL, 0);
}

/* While there are threads to seize, the last that is traced need not be the last. */
static void on_exit_of(struct stepper *s, struct stepped_thread *t)
{
    struct stepped_process *process = t->process;
    if (process->thread_count == 1 && !process->leaving && !s->must_seize) {
        if (s->options.hold_exit)
            request_ask(s, REQUEST_EXIT, t, NULL);
        process->exiting = true;
    }
    /* Detached, a leader that ends first is not ours to wait for while the others run on. */
    ptrace(PTRACE_DETACH, t->tid, NULL, NULL);
    stepper_remove_thread(s, t);
    stepper_prune_processes(s, false);
}

static void handle(struct stepper *s, struct stepped_thread *t, int status)
{
    int event = status >> 16;
    if (!WIFSTOPPED(status) || event == PTRACE_EVENT_EXIT) {
        on_exit_of(s, t);
        return;
    }
    uint64_t former_rsp = t->regs.rsp;
    if (ptrace(PTRACE_GETREGS, t->tid, NULL, &t->regs) < 0)
        return;
    step_pins_stopped(t);
    if (t->mode == THREAD_SIGNALLED)
        finish_delivery(s, t, former_rsp);
    if (t->mode == THREAD_STOPPING && (event == 0 || event == PTRACE_EVENT_STOP)) {
        kernel_mend_result(t);
        t->mode = THREAD_ENTERING;
    }
    if (event == PTRACE_EVENT_STOP)
        on_event_stop(s, t, WSTOPSIG(status));
    else if (event == PTRACE_EVENT_EXEC)
        on_exec(s, t);
    else if (event)
        on_new_task(s, t);
    else if (WSTOPSIG(status) == SYSTEM_CALL_STOP)
        on_system_call(s, t);
    else
        on_signal(s, t, WSTOPSIG(status));
}

/* A thread that execs takes over its leader's id, and reports under that. */
static struct stepped_thread *thread_of(struct stepper *s, const struct stop *stop)
{
    unsigned long former = 0;
    struct stepped_thread *named = stepper_find_thread(s, stop->tid);
    if (stop->status >> 16 != PTRACE_EVENT_EXEC ||
        ptrace(PTRACE_GETEVENTMSG, stop->tid, NULL, &former) < 0)
        return named;
    struct stepped_thread *t = stepper_find_thread(s, (pid_t)former);
    if (!t || t == named)
        return named;
    if (named)
        stepper_remove_thread(s, named);
    t->tid = t->trap.tid = stop->tid;
    return t;
}

/* The first stop of a new task may come before its parent has told of it, and is kept till then. */
static void handle_stops(struct stepper *s)
{
    for (size_t i = 0; i < s->stops.count;) {
        struct stop stop = s->stops.items[i];
        struct stepped_thread *t = thread_of(s, &stop);
        if (!t && WIFSTOPPED(stop.status) && stop.status >> 16 != PTRACE_EVENT_EXIT) {
            i++;
            continue;
        }
        s->stops.count--;
        memmove(&s->stops.items[i], &s->stops.items[i + 1], (s->stops.count - i) * sizeof(stop));
        if (t)
            handle(s, t, stop.status);
        else
            ptrace(PTRACE_DETACH, stop.tid, NULL, NULL);
        i = 0;
    }
}

/* Takes every stop that is ready, for the kernel always offers the same threads first. Returns
 * false if there is nothing left to wait for. */
static bool wait_for_stops(struct stepper *s)
{
    bool changed = s->changed, several = s->threads.count > 1;
    s->changed = false;
    pthread_mutex_unlock(&s->lock);
    if (changed)
        s->listener.changed(s->listener.context);
    struct stop stop;
    stop.tid = waitpid(-1, &stop.status, OWN_TRACEES);
    bool more = stop.tid > 0 || errno == EINTR;
    while (stop.tid > 0) {
        vector_push(&s->stops, stop);
        stop.tid = several ? waitpid(-1, &stop.status, OWN_TRACEES | WNOHANG) : 0;
    }
    pthread_mutex_lock(&s->lock);
    return more;
}

static void interrupt_leavers(struct stepper *s)
{
    s->must_leave = false;
    for (size_t i = 0; i < s->threads.count; i++) {
        struct stepped_thread *t = s->threads.items[i];
        if (must_go(s, t))
            interrupt(t);
    }
}

/* From the end, since a thread that is detached gives its place to the last. */
static void advance_held(struct stepper *s)
{
    for (size_t i = s->threads.count; i-- > 0;)
        if (s->threads.items[i]->mode == THREAD_HELD)
            advance(s, s->threads.items[i]);
}

void stepper_follow(struct stepper *s)
{
    for (;;) {
        if (s->must_seize)
            stepper_seize(s);
        if (s->must_leave)
            interrupt_leavers(s);
        if (!s->threads.count || !wait_for_stops(s))
            break;
        if (s->must_leave) /* so that no step begins once the first thread is native */
            interrupt_leavers(s);
        handle_stops(s);
        advance_held(s);
        if (stepper_only_lingers(s))
            pthread_cond_broadcast(&s->progress);
    }
    while (s->threads.count)
        stepper_remove_thread(s, s->threads.items[0]);
    s->stops.count = 0;
}
