#include "agent/tracer/translate/tracee.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/model/wait.h"
#include "agent/tracer/seize.h"
#include "common/clock.h"
#include "common/fault.h"
#include "common/memory.h"

#define SLOW_STOP_NS (10 * NS_PER_MS)

enum {
    SHIELD_STACK_BYTES = 256 * 1024,
    SYSCALL_BYTES = 2,
};

struct shielded {
    int (*work)(void *context);
    void *context;
    int result;
};

static pid_t agent_pid;

static int shield_main(void *argument)
{
    struct shielded *job = argument;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &(uint64_t){ UINT64_MAX }, NULL, sizeof(uint64_t));
    setpgid(0, 0);
    prctl(PR_SET_NAME, "lg-switch");
    job->result = job->work(job->context);
    return 0;
}

int tracee_shielded(int (*work)(void *context), void *context)
{
    struct shielded job = { work, context, -EINTR };
    char *stack = xrealloc(NULL, SHIELD_STACK_BYTES, 1);
    agent_pid = getpid();
    pid_t shield =
        clone(shield_main, stack + SHIELD_STACK_BYTES, CLONE_VM | CLONE_VFORK | CLONE_FILES, &job);
    if (shield < 0)
        job.result = -errno;
    else
        TEMP_FAILURE_RETRY(waitpid(shield, NULL, __WALL));
    free(stack);
    return job.result;
}

void tracee_fault_point(const char *name)
{
    if (fault_is_chosen(name))
        kill(agent_pid > 1 ? agent_pid : getpid(), SIGKILL);
}

bool tracee_is_orphan(void)
{
    return getppid() != agent_pid;
}

int tracee_seize(struct tracee *t, pid_t tid)
{
    *t = (struct tracee){ .tid = tid, .state = TRACEE_GONE };
    /* A leader that exits while its threads live on is not reported, except by this event. */
    int rc = seize_thread(tid, PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXIT);
    if (rc == 0)
        t->state = TRACEE_RUNNING;
    return rc == -ESTALE ? -EAGAIN : rc; /* the tracer's end lets go of that one */
}

void tracee_take(struct tracee *t, pid_t tid)
{
    t->tid = tid;
    bool alive = ptrace(PTRACE_GETREGS, tid, NULL, &t->regs) == 0 &&
                 ptrace(PTRACE_GETSIGMASK, tid, sizeof t->signal_mask, &t->signal_mask) == 0;
    t->state = alive ? TRACEE_STOPPED : TRACEE_GONE;
}

static void resume_and_interrupt(struct tracee *t, int signal)
{
    t->state = TRACEE_RUNNING;
    ptrace(PTRACE_INTERRUPT, t->tid, NULL, NULL);
    ptrace(PTRACE_CONT, t->tid, NULL, (long)signal);
}

void tracee_nudge(struct tracee *t)
{
    t->state = TRACEE_RUNNING;
    ptrace(PTRACE_CONT, t->tid, NULL, NULL);
    nanosleep(&(struct timespec){ .tv_nsec = 20000 }, NULL);
    ptrace(PTRACE_INTERRUPT, t->tid, NULL, NULL);
}

/* The stop can come between a fault and its signal, which must be delivered where it arose. */
static bool has_pending_fault(const struct tracee *t)
{
    siginfo_t pending[8];
    struct __ptrace_peeksiginfo_args range = { .nr = COUNT_OF(pending) };
    for (long i = ptrace(PTRACE_PEEKSIGINFO, t->tid, &range, pending); i-- > 0;) {
        uint64_t bit = SIGNAL_BIT(pending[i].si_signo);
        if (pending[i].si_code > 0 && bit & FAULT_SIGNALS & ~t->signal_mask)
            return true;
    }
    return false;
}

/* The threads that io_uring adds to a process never run its code, and have no place in it. */
static bool is_kernel_worker(const struct tracee *t)
{
    return t->regs.rip == 0 && t->regs.rsp == 0;
}

static void notice(struct tracee *t, int status)
{
    int event = status >> 16;
    if (WIFSTOPPED(status) && event == PTRACE_EVENT_STOP) {
        tracee_take(t, t->tid);
        if (t->state == TRACEE_STOPPED && is_kernel_worker(t)) {
            tracee_release(t);
        } else if (t->state == TRACEE_STOPPED && has_pending_fault(t)) {
            t->state = TRACEE_RUNNING;
            ptrace(PTRACE_CONT, t->tid, NULL, NULL);
        }
    } else if (WIFSTOPPED(status) && event == 0) {
        resume_and_interrupt(t, WSTOPSIG(status)); /* a signal of the program's came first */
    } else {
        ptrace(PTRACE_DETACH, t->tid, NULL, NULL);
        t->state = TRACEE_GONE;
    }
}

/* A thread that is slow to stop may be in an exec. That kills the stopped ones, which stop again on
 * their way out, and it waits for them: so now and then they are looked at too. */
bool tracee_await(struct tracee *threads, size_t count, int64_t deadline_ns)
{
    const uint64_t child_signal = SIGNAL_BIT(SIGCHLD);
    for (int64_t all_seen_ns = clock_ns(CLOCK_MONOTONIC);;) {
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        bool waiting = false, see_all = now_ns - all_seen_ns > SLOW_STOP_NS;
        all_seen_ns = see_all ? now_ns : all_seen_ns;
        for (struct tracee *t = threads; t < threads + count; t++) {
            int status;
            bool may_report = see_all ? t->state != TRACEE_GONE : t->state == TRACEE_RUNNING;
            pid_t reported = may_report ? waitpid(t->tid, &status, __WALL | WNOHANG) : 0;
            if (reported > 0)
                notice(t, status);
            else if (reported < 0)
                t->state = TRACEE_GONE;
            waiting |= t->state == TRACEE_RUNNING;
        }
        if (!waiting || clock_ns(CLOCK_MONOTONIC) > deadline_ns)
            return !waiting;
        syscall(SYS_rt_sigtimedwait, &child_signal, NULL, &(struct timespec){ .tv_nsec = 500000 },
                sizeof child_signal);
    }
}

static bool is_restarting(const struct user_regs_struct *regs)
{
    return (int64_t)regs->orig_rax >= 0 && wait_is_restart_code((long)regs->rax);
}

static struct user_regs_struct repaired(const struct user_regs_struct *found)
{
    struct user_regs_struct regs = *found;
    if ((int64_t)regs.orig_rax >= 0 && wait_has_failed((long)regs.orig_rax, (long)regs.rax))
        regs.rax = -RESTART_UNLESS_HANDLED;
    return regs;
}

void tracee_release(struct tracee *t)
{
    struct user_regs_struct regs = repaired(&t->regs);
    tracee_send(t, &regs, false);
}

void tracee_send(struct tracee *t, const struct user_regs_struct *regs, bool masked)
{
    if (t->state != TRACEE_STOPPED)
        return;
    ptrace(PTRACE_SETREGS, t->tid, NULL, regs);
    ptrace(PTRACE_SETSIGMASK, t->tid, sizeof(uint64_t),
           &(uint64_t){ masked ? UINT64_MAX : t->signal_mask });
    ptrace(PTRACE_DETACH, t->tid, NULL, NULL);
    t->state = TRACEE_GONE;
}

static bool shows_same_word(const struct tracee *t, int memory_fd, uint64_t address, bool required)
{
    long ours, theirs;
    if (syscall(SYS_ptrace, PTRACE_PEEKDATA, t->tid, address, &theirs) < 0)
        return !required;
    return memory_read(memory_fd, address, &ours, sizeof ours) && ours == theirs;
}

/* Each program has a stack protector's value of its own, even where its addresses are not random.
 */
bool tracee_has_memory(const struct tracee *t, int memory_fd, uint64_t code_address)
{
    enum { CANARY_OFFSET = 0x28 };
    return shows_same_word(t, memory_fd, code_address, true) &&
           shows_same_word(t, memory_fd, t->regs.fs_base + CANARY_OFFSET, false);
}

bool tracee_in_syscall(const struct tracee *t, int memory_fd)
{
    char before[SYSCALL_BYTES];
    return (int64_t)t->regs.orig_rax >= 0 &&
           memory_read(memory_fd, t->regs.rip - SYSCALL_BYTES, before, sizeof before) &&
           memcmp(before, "\x0f\x05", SYSCALL_BYTES) == 0;
}

struct user_regs_struct tracee_restarted(const struct tracee *t)
{
    struct user_regs_struct regs = repaired(&t->regs);
    if (is_restarting(&regs)) {
        regs.rax = (int64_t)regs.rax == -RESTART_BY_RECORD ? SYS_restart_syscall : regs.orig_rax;
        regs.rip -= SYSCALL_BYTES;
    }
    regs.orig_rax = -1;
    return regs;
}

static uint8_t *put(uint8_t *at, const void *bytes, size_t size)
{
    return mempcpy(at, bytes, size);
}

static uint8_t *put_move(uint8_t *at, enum reg to, uint64_t value)
{
    at = put(at, (uint8_t[]){ 0x48 | to >> 3, 0xb8 | (to & 7) }, 2);
    return put(at, &value, sizeof value);
}

bool tracee_borrow(struct tracee *t, int memory_fd, uint64_t code_address)
{
    static const uint8_t clobbered[] = { RAX, RCX, RDX, RSI, RDI, R8, R9, R10, R11 };
    enum { MASK_AT = SCRATCH_CODE_BYTES - sizeof(uint64_t) };
    struct user_regs_struct regs = tracee_restarted(t);
    struct registers back;
    registers_from_kernel(&back, &regs);

    uint8_t code[SCRATCH_CODE_BYTES] = { 0 }, *at = put(code, "\x0f\x05", SYSCALL_BYTES);
    at = put(at, "\xb8\x0e\0\0\0\xbf\x02\0\0\0", 10);   /* rt_sigprocmask(SIG_SETMASK, */
    at = put_move(at, RSI, code_address + MASK_AT);     /*                &mask, */
    at = put(at, "\xba\0\0\0\0\x41\xba\x08\0\0\0", 11); /*                NULL, 8) */
    at = put(at, "\x0f\x05", SYSCALL_BYTES);
    for (size_t i = 0; i < sizeof clobbered; i++)
        at = put_move(at, clobbered[i], back.general[clobbered[i]]);
    at = put(at, "\xff\x25\0\0\0\0", 6); /* jmp [rip] */
    put(at, &back.app_pc, sizeof back.app_pc);
    put(code + MASK_AT, &t->signal_mask, sizeof t->signal_mask);
    if (!tracee_write(t, memory_fd, code_address, code, sizeof code))
        return false;

    regs.rip = code_address + SYSCALL_BYTES;
    ptrace(PTRACE_SETREGS, t->tid, NULL, &regs);
    ptrace(PTRACE_SETSIGMASK, t->tid, sizeof(uint64_t), &(uint64_t){ UINT64_MAX });
    return true;
}

/* SIGSTOP cannot be blocked. It is passed on, and takes effect again when the thread is let go. */
static bool run_to_syscall_stop(struct tracee *t)
{
    for (int signal = 0, status;;) {
        if (ptrace(PTRACE_SYSCALL, t->tid, NULL, (long)signal) < 0 ||
            !seize_await_stop(t->tid, &status) || status >> 16 == PTRACE_EVENT_EXIT)
            return false;
        if (WSTOPSIG(status) == (SIGTRAP | 0x80))
            return true;
        signal = status >> 16 ? 0 : WSTOPSIG(status);
    }
}

long tracee_syscall(struct tracee *t, uint64_t code_address, long number,
                    const uint64_t arguments[6])
{
    struct user_regs_struct regs = t->regs;
    regs.rip = code_address;
    regs.orig_rax = -1;
    regs.rax = number;
    regs.rdi = arguments[0], regs.rsi = arguments[1], regs.rdx = arguments[2];
    regs.r10 = arguments[3], regs.r8 = arguments[4], regs.r9 = arguments[5];
    if (ptrace(PTRACE_SETREGS, t->tid, NULL, &regs) < 0)
        return -ESRCH;
    struct impatience impatience = impatience_begin();
    bool entered = run_to_syscall_stop(t), left = entered && run_to_syscall_stop(t);
    impatience_end(&impatience);
    if (!left || ptrace(PTRACE_GETREGS, t->tid, NULL, &regs) < 0)
        return -ESRCH;
    return (long)regs.rax;
}

void tracee_give_back(struct tracee *t)
{
    struct user_regs_struct regs = tracee_restarted(t);
    ptrace(PTRACE_SETSIGMASK, t->tid, sizeof t->signal_mask, &t->signal_mask);
    ptrace(PTRACE_SETREGS, t->tid, NULL, &regs);
}

/* Since Linux 6.12, /proc/PID/mem may be set to heed protections. ptrace, which is slower, does
 * not. */
bool tracee_write(const struct tracee *t, int memory_fd, uint64_t address, const void *bytes,
                  size_t size)
{
    if (!fault_is_chosen("no-forced-writes") && memory_write(memory_fd, address, bytes, size))
        return true;
    for (size_t at = 0; at < size; at += sizeof(long)) {
        long word;
        memcpy(&word, (const char *)bytes + at, sizeof word);
        if (ptrace(PTRACE_POKEDATA, t->tid, address + at, word) < 0)
            return false;
    }
    return true;
}

bool memory_read(int memory_fd, uint64_t address, void *bytes, size_t size)
{
    return pread(memory_fd, bytes, size, (off_t)address) == (ssize_t)size;
}

bool memory_write(int memory_fd, uint64_t address, const void *bytes, size_t size)
{
    return pwrite(memory_fd, bytes, size, (off_t)address) == (ssize_t)size;
}

int memory_open(pid_t tid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", tid);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

#define KERNEL_REGISTERS(X) \
    X(rax, RAX)             \
    X(rcx, RCX)             \
    X(rdx, RDX)             \
    X(rbx, RBX)             \
    X(rsp, RSP)             \
    X(rbp, RBP)             \
    X(rsi, RSI)             \
    X(rdi, RDI)             \
    X(r8, R8) X(r9, R9) X(r10, R10) X(r11, R11) X(r12, R12) X(r13, R13) X(r14, R14) X(r15, R15)

void registers_from_kernel(struct registers *registers, const struct user_regs_struct *regs)
{
#define FROM_KERNEL(field, number) registers->general[number] = regs->field;
    KERNEL_REGISTERS(FROM_KERNEL)
    registers->flags = regs->eflags;
    registers->app_pc = regs->rip;
}

void registers_to_kernel(struct user_regs_struct *regs, const struct registers *registers)
{
#define TO_KERNEL(field, number) regs->field = registers->general[number];
    KERNEL_REGISTERS(TO_KERNEL)
    regs->eflags = registers->flags;
    regs->rip = registers->app_pc;
}
