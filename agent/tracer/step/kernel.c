/* kernel.c - system calls under the step engine: those that it must see, those that it must not be
 * there for, and the results that being traced would change. */
#include "agent/tracer/step/stepper.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/linux/proc.h"

enum { RESTART_UNLESS_HANDLED = 514 }; /* the kernel's ERESTARTNOHAND */
enum { USER_CODE_SEGMENT = 0x33 };

static bool starts_ignoring_trap(const struct stepped_thread *t)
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
    char name[PATH_MAX] = "", path[PATH_MAX + 32];
    if (t->regs.rax != SYS_execve ||
        pread(t->process->memory_fd, name, sizeof(name) - 1, (off_t)t->regs.rdi) <= 0)
        return false;
    snprintf(path, sizeof(path), "/proc/%d/%s/%s", t->tid, name[0] == '/' ? "root" : "cwd", name);
    struct stat info;
    return stat(path, &info) == 0 && ((info.st_mode & (S_ISUID | S_ISGID)) ||
                                      getxattr(path, "security.capability", NULL, 0) > 0);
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
    if (starts_ignoring_trap(t))
        return "it ignores SIGTRAP, which single-stepping would undo";
    if (starts_privileged_program(t))
        return "it starts a program that is setuid or has capabilities";
    return NULL;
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
    if (unit == SYSTIME_OFF || !t->graph.frames.count)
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
        space_forget(space, t->regs.rax, t->regs.rsi);
        break;
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
        space_forget(space, t->regs.rdi, t->regs.rsi);
        break;
    case SYS_mremap:
    case SYS_shmat:
    case SYS_shmdt:
        space_clear(space);
        break;
    case SYS_rt_sigreturn:
        if (t->graph.frames.count) {
            struct location to = count_locate(t, t->regs.rip);
            graph_leave_handler(&t->graph, &to, t->regs.rsp);
        }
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
    count_system_time(s, t);
    note_effects(t);
    t->system_call = -1;
}

/* The waits that signal(7) lists as failing with EINTR after a mere stop. Under a tracer they also
 * fail for a signal that the program ignores. */
static bool fails_when_stopped(uint64_t number)
{
    static const uint16_t waits[] = {
        SYS_epoll_wait, SYS_epoll_pwait,  SYS_epoll_pwait2,   SYS_rt_sigtimedwait, SYS_semop,
        SYS_semtimedop, SYS_io_getevents, SYS_io_uring_enter, SYS_accept,          SYS_accept4,
        SYS_connect,    SYS_read,         SYS_readv,          SYS_recvfrom,        SYS_recvmsg,
        SYS_recvmmsg,   SYS_write,        SYS_writev,         SYS_sendto,          SYS_sendmsg,
        SYS_sendmmsg,
    };
    for (size_t i = 0; i < COUNT_OF(waits); i++)
        if (waits[i] == number)
            return true;
    return false;
}

/* Calls that take (fd, buffer, size), and by themselves return only when all of it is done. */
static bool is_whole_transfer(const struct user_regs_struct *regs)
{
    return regs->orig_rax == SYS_write || regs->orig_rax == SYS_sendto ||
           (regs->orig_rax == SYS_recvfrom && (regs->r10 & MSG_WAITALL) && !(regs->r10 & MSG_PEEK));
}

static bool is_stream(const struct stepped_thread *t)
{
    if (t->regs.orig_rax != SYS_recvfrom)
        return true;
    int type = 0, fd = (int)syscall(SYS_pidfd_getfd, t->process->pidfd, (int)t->regs.rdi, 0);
    if (fd < 0)
        return false;
    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) });
    close(fd);
    return type == SOCK_STREAM;
}

static void continue_transfer(struct stepped_thread *t)
{
    if (!t->transfer.done)
        t->transfer = (struct transfer){ .buffer = t->regs.rsi, .size = t->regs.rdx };
    t->transfer.done += t->regs.rax;
    t->regs.rsi += t->regs.rax;
    t->regs.rdx -= t->regs.rax;
    t->regs.rax = (uint64_t)-RESTART_UNLESS_HANDLED;
    ptrace(PTRACE_SETREGS, t->tid, NULL, &t->regs);
}

void kernel_end_transfer(struct stepped_thread *t)
{
    if (!t->transfer.done)
        return;
    t->regs.rax = t->transfer.done + ((int64_t)t->regs.rax > 0 ? t->regs.rax : 0);
    t->regs.rsi = t->transfer.buffer;
    t->regs.rdx = t->transfer.size;
    t->transfer.done = 0;
    ptrace(PTRACE_SETREGS, t->tid, NULL, &t->regs);
}

static bool signal_is_pending(pid_t tid)
{
    return (proc_status_number(tid, "SigPnd", 16, 0) | proc_status_number(tid, "ShdPnd", 16, 0)) &
           ~proc_status_number(tid, "SigBlk", 16, 0);
}

/* Both mends ask the kernel for a restart that a handler cancels, so a signal that the program
 * catches has the effect that it would have had. */
void kernel_mend_result(struct stepped_thread *t)
{
    int64_t result = (int64_t)t->regs.rax;
    bool fell_short = is_whole_transfer(&t->regs) && result > 0 && t->regs.rax < t->regs.rdx;
    if (fell_short && (t->interrupted || signal_is_pending(t->tid)) && is_stream(t)) {
        continue_transfer(t);
    } else if (result == -EINTR && fails_when_stopped(t->regs.orig_rax)) {
        t->regs.rax = (uint64_t)-RESTART_UNLESS_HANDLED;
        ptrace(PTRACE_SETREGS, t->tid, NULL, &t->regs);
    } else if (!trap_restart_pending(&t->regs)) {
        kernel_end_transfer(t);
    }
    t->interrupted = false;
}
