/* kernel.c - system calls under the step engine: those that it must see, those that it must not be
 * there for, and the results that being traced would change. */
#include "agent/tracer/step/stepper.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/sched.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/model/wait.h"
#include "agent/tracer/client.h"
#include "common/clock.h"
#include "common/linux/privilege.h"
#include "common/linux/proc.h"

enum { USER_CODE_SEGMENT = 0x33 };

bool kernel_starts_ignoring_trap(const struct stepped_thread *t)
{
    void *handler;
    return t->regs.rax == SYS_rt_sigaction && (int)t->regs.rdi == SIGTRAP &&
           pread(t->process->memory_fd, &handler, sizeof(handler), (off_t)t->regs.rsi) ==
               sizeof(handler) &&
           handler == SIG_IGN;
}

/* Under an unprivileged tracer the kernel would start such a program without its privileges. */
static bool starts_privileged_program(const struct stepped_thread *t)
{
    const struct user_regs_struct *regs = &t->regs;
    bool at = (int)regs->rax == SYS_execveat;
    char path[PATH_MAX];
    if (!at && (int)regs->rax != SYS_execve)
        return false;
    client_read_text(t->process->memory_fd, at ? regs->rsi : regs->rdi, path, sizeof(path));
    return privilege_preview_exec(t->tid, at ? (int)regs->rdi : AT_FDCWD, path,
                                  at ? (int)regs->r8 : 0)
        .privilege;
}

const char *kernel_obstacle(const struct stepped_thread *t)
{
    if (t->regs.cs != USER_CODE_SEGMENT)
        return "it runs 32-bit code";
    if (t->process->memory_fd < 0)
        return "its memory cannot be read";
    if (t->insn.kind == INSTRUCTION_SET_TRAP_FLAG)
        return "it single-steps itself";
    if (t->insn.kind != INSTRUCTION_SYSTEM_CALL)
        return NULL;
    if (kernel_starts_ignoring_trap(t))
        return "it ignores SIGTRAP, which single-stepping would undo";
    if (starts_privileged_program(t))
        return "it starts a program that is setuid or setgid, or has file capabilities";
    return NULL;
}

bool kernel_clones_onto_new_stack(const struct stepped_thread *t)
{
    uint64_t stack = t->system_call == SYS_clone ? t->regs.rsi : 0;
    if (t->system_call == SYS_clone3)
        (void)!pread(t->process->memory_fd, &stack, sizeof(stack),
                     (off_t)(t->regs.rdi + offsetof(struct clone_args, stack)));
    return stack != 0;
}

static int64_t thread_cpu_ns(pid_t tid)
{
    struct buffer line = { 0 };
    proc_read(tid, "schedstat", &line);
    int64_t ns = strtoll(line.data, NULL, 10);
    buffer_free(&line);
    return ns;
}

void kernel_enter(struct stepper *s, struct stepped_thread *t)
{
    if (!t->in_flight) /* a restart */
        return;
    t->system_call = t->insn.kind == INSTRUCTION_SYSTEM_CALL ? (int64_t)t->regs.orig_rax : -1;
    count_instruction(s, t);
    step_pins_enter_call(t);
    t->entry_ns = clock_ns(CLOCK_MONOTONIC);
    if (s->options.collect_systime == SYSTIME_NSEC)
        t->entry_cpu_ns = thread_cpu_ns(t->tid);
}

static void count_system_time(const struct stepper *s, struct stepped_thread *t)
{
    static const int64_t unit_ns[] = {
        [SYSTIME_MSEC] = 1000000, [SYSTIME_USEC] = 1000, [SYSTIME_NSEC] = 1
    };
    enum systime_unit unit = s->options.collect_systime;
    if (unit == SYSTIME_OFF || !graph_is_open(&t->graph))
        return;
    int64_t cost[EVENT_COUNT] = { [EVENT_SYS_COUNT] = 1 };
    cost[EVENT_SYS_TIME] = (clock_ns(CLOCK_MONOTONIC) - t->entry_ns) / unit_ns[unit];
    if (unit == SYSTIME_NSEC)
        cost[EVENT_SYS_CPU_TIME] = thread_cpu_ns(t->tid) - t->entry_cpu_ns;
    graph_charge(&t->graph, &t->at, cost);
}

static void note_effects(struct stepped_thread *t)
{
    struct space *space = &t->process->space;
    switch (t->system_call) {
    case SYS_mmap:
        space_unmap(space, t->regs.rax, t->regs.rsi);
        break;
    case SYS_munmap:
        space_unmap(space, t->regs.rdi, t->regs.rsi);
        break;
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        space_forget(space, t->regs.rdi, t->regs.rsi);
        break;
    case SYS_mremap:
    case SYS_shmat:
    case SYS_shmdt:
        space_forget(space, 0, UINT64_MAX);
        break;
    case SYS_rt_sigreturn:
        count_handler_exit(t);
        break;
    default:
        break;
    }
}

void kernel_exit(struct stepper *s, struct stepped_thread *t)
{
    kernel_mend_result(t);
    if (t->system_call < 0 || trap_restart_pending(&t->regs))
        return;
    step_pins_exit_call(s, t);
    count_system_time(s, t);
    note_effects(t);
    t->system_call = -1;
}

static void forget_transfer(struct stepped_thread *t)
{
    transfer_free(t->transfer);
    t->transfer = NULL;
}

void kernel_end_transfer(struct stepped_thread *t)
{
    if (t->transfer)
        transfer_end(t->transfer, &t->regs);
    forget_transfer(t);
}

static bool signal_is_pending(pid_t tid)
{
    return (proc_status_number(tid, "SigPnd", 16, 0) | proc_status_number(tid, "ShdPnd", 16, 0)) &
           ~proc_status_number(tid, "SigBlk", 16, 0);
}

/* Under a tracer, a signal that the program ignores ends a wait too, and by now another thread may
 * have taken it. */
static bool may_be_cut_short(const struct stepped_thread *t)
{
    long number = (long)t->regs.orig_rax, result = (long)t->regs.rax;
    if (t->interrupted || (result == -EINTR && wait_fails_when_stopped(number)))
        return true;
    return result > 0 && wait_fails_when_stopped(number) && signal_is_pending(t->tid);
}

void kernel_mend_result(struct stepped_thread *t)
{
    bool stopped = may_be_cut_short(t);
    if (!t->transfer && stopped)
        t->transfer = transfer_begin(t->tid, &t->regs);
    else if (t->transfer && !transfer_continue(t->transfer, &t->regs, stopped))
        forget_transfer(t);
    if (t->transfer)
        ptrace(PTRACE_INTERRUPT, t->tid, NULL, NULL);
    t->interrupted = false;
}
