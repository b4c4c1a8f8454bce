/* window.c - a short run of steps that never enters the kernel, so it cannot block. */
#include "agent/tracer/step/window.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/tracer/seize.h"
#include "agent/tracer/step/simulator.h"
#include "agent/tracer/step/trap.h"

struct walk {
    struct trap trap;
    struct user_regs_struct regs;
    int outcome; /* what step_window_run() returns */
    bool over;
};

static bool can_step(const struct instruction *insn)
{
    return insn->kind != INSTRUCTION_SYSTEM_CALL && insn->kind != INSTRUCTION_INTERRUPT &&
           insn->kind != INSTRUCTION_SET_TRAP_FLAG && insn->kind != INSTRUCTION_CLIENT_REQUEST;
}

/* Returns whether the instruction ran. */
static bool step(struct walk *w)
{
    pid_t tid = w->trap.tid;
    int status = 0;
    do {
        ptrace(PTRACE_SINGLESTEP, tid, NULL, NULL);
        if (!seize_await_stop(tid, &status)) {
            w->outcome = -ESRCH;
            w->over = true;
            return false;
        }
        w->over |= status >> 16 != 0;
    } while (status >> 16 == PTRACE_EVENT_STOP && trap_is_queued(&w->trap));

    ptrace(PTRACE_GETREGS, tid, NULL, &w->regs);
    if (status >> 16)
        return false;
    enum trap_stop stop = trap_classify(&w->trap, WSTOPSIG(status));
    if (stop == TRAP_STOP_SIGNAL)
        w->outcome = WSTOPSIG(status);
    w->over |= stop != TRAP_STOP_STEPPED;
    return stop == TRAP_STOP_STEPPED;
}

int step_window_run(const struct step_window *window, pid_t tid)
{
    struct walk w = { .trap.tid = tid };
    if (ptrace(PTRACE_GETREGS, tid, NULL, &w.regs) < 0 || trap_restart_pending(&w.regs) ||
        trap_signal_is(tid, "SigIgn", SIGTRAP))
        return 0;
    /* After EINTR the mask may still be that of epoll_pwait, with a signal waiting to use it. */
    if ((int64_t)w.regs.orig_rax >= 0 && (int64_t)w.regs.rax == -EINTR)
        return 0;
    int memory_fd = instruction_open_memory(tid);
    if (memory_fd < 0)
        return 0;

    struct simulator *simulator = simulator_new(window->options);
    struct impatience impatience = impatience_begin();
    trap_arm(&w.trap);
    for (unsigned i = 0; i < window->warm_up + window->length && !w.over; i++) {
        struct instruction insn;
        instruction_read(&insn, tid, memory_fd, &w.regs);
        if (!can_step(&insn) || !step(&w))
            break;
        trap_clean_up(&insn, memory_fd, &w.regs);
        int64_t cost[EVENT_COUNT] = { 0 };
        simulator_step(simulator, &insn, &w.regs, cost);
        if (i >= window->warm_up)
            window->count(window->context, insn.app_pc, cost);
    }
    impatience_end(&impatience);
    if (w.outcome >= 0)
        trap_disarm(&w.trap, &w.regs);
    simulator_free(simulator);
    close(memory_fd);
    return w.outcome;
}
