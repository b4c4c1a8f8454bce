/* trap.c - hides the trap flag and SIGTRAP from a thread that is being stepped. */
#include "agent/tracer/step/trap.h"

#include <asm/processor-flags.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/model/wait.h"
#include "common/linux/proc.h"

#define SIGNAL_BIT(signal) (1ULL << ((signal)-1))

bool trap_signal_is(pid_t tid, const char *field, int signal)
{
    return (uint64_t)proc_status_number(tid, field, 16, 0) & SIGNAL_BIT(signal);
}

bool trap_signal_is_ignored(pid_t tid, int signal)
{
    bool by_default =
        signal == SIGCHLD || signal == SIGCONT || signal == SIGURG || signal == SIGWINCH;
    return by_default ? !trap_signal_is(tid, "SigCgt", signal)
                      : trap_signal_is(tid, "SigIgn", signal);
}

static uint64_t get_mask(pid_t tid)
{
    uint64_t mask = 0;
    ptrace(PTRACE_GETSIGMASK, tid, sizeof(mask), &mask);
    return mask;
}

static void set_mask(pid_t tid, uint64_t mask)
{
    ptrace(PTRACE_SETSIGMASK, tid, sizeof(mask), &mask);
}

void trap_arm(struct trap *t)
{
    if (t->armed)
        return;
    uint64_t mask = get_mask(t->tid);
    t->armed = true;
    t->blocked = mask & SIGNAL_BIT(SIGTRAP);
    if (t->blocked)
        set_mask(t->tid, mask & ~SIGNAL_BIT(SIGTRAP));
}

void trap_disarm(struct trap *t, struct user_regs_struct *regs)
{
    if (!t->armed)
        return;
    if (regs->eflags & X86_EFLAGS_TF) {
        regs->eflags &= ~X86_EFLAGS_TF;
        ptrace(PTRACE_SETREGS, t->tid, NULL, regs);
    }
    if (t->blocked)
        set_mask(t->tid, get_mask(t->tid) | SIGNAL_BIT(SIGTRAP));
    if (t->owed)
        syscall(SYS_tkill, t->tid, SIGTRAP);
    *t = (struct trap){ .tid = t->tid };
}

static bool ends_a_step(const siginfo_t *info)
{
    return info->si_signo == SIGTRAP && info->si_code == TRAP_TRACE;
}

enum trap_stop trap_classify(struct trap *t, int signal)
{
    siginfo_t info;
    if (signal != SIGTRAP || ptrace(PTRACE_GETSIGINFO, t->tid, NULL, &info) < 0)
        return TRAP_STOP_SIGNAL;
    if (t->armed && ends_a_step(&info))
        return TRAP_STOP_STEPPED;
    if (!t->blocked)
        return TRAP_STOP_SIGNAL;
    t->owed = true;
    return TRAP_STOP_HELD;
}

void trap_clean_up(const struct instruction *insn, int memory_fd,
                   const struct user_regs_struct *after)
{
    uint16_t flags;
    if (insn->kind != INSTRUCTION_PUSH_FLAGS ||
        pread(memory_fd, &flags, sizeof(flags), (off_t)after->rsp) != sizeof(flags))
        return;
    flags &= ~X86_EFLAGS_TF;
    (void)!pwrite(memory_fd, &flags, sizeof(flags), (off_t)after->rsp);
}

bool trap_is_queued(const struct trap *t)
{
    siginfo_t info;
    struct __ptrace_peeksiginfo_args one = { .nr = 1 };
    for (; t->armed && ptrace(PTRACE_PEEKSIGINFO, t->tid, &one, &info) == 1; one.off++)
        if (ends_a_step(&info))
            return true;
    return false;
}

bool trap_restart_pending(const struct user_regs_struct *regs)
{
    return (int64_t)regs->orig_rax >= 0 && wait_is_restart_code((long)regs->rax);
}
