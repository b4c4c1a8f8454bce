#include "agent/tracer/sample/halt.h"

#include <errno.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "agent/tracer/seize.h"
#include "agent/tracer/step/trap.h"
#include "common/clock.h"

enum { SYSTEM_CALL_STOP = SIGTRAP | 0x80, USER_CODE_SEGMENT = 0x33 };

int halts_request(struct halts *h, pid_t pid, pid_t tid)
{
    int rc = seize_thread(tid, PTRACE_O_TRACESYSGOOD);
    if (rc == -ESTALE) /* it is let go when it reports under that id */
        rc = ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) == 0 ? 0 : -errno;
    if (rc == 0)
        vector_push(&h->pending, (struct halt){ .tid = tid });
    return rc;
}

static void forget(struct halts *h, struct halt *halt)
{
    pid_t tid = halt->tid;
    transfer_free(halt->transfer);
    *halt = h->pending.items[--h->pending.count];
    h->released(h->context, tid);
}

/* The detach fails if the thread has been killed, and then its end is still to be waited for. */
static void release(struct halts *h, struct halt *halt, int signal)
{
    if (ptrace(PTRACE_DETACH, halt->tid, NULL, (long)signal) == 0)
        forget(h, halt);
}

/* A first thread reports its end only after the others', and its parent hears of it after us. */
static void forget_if_collected(struct halts *h, struct halt *halt)
{
    siginfo_t info;
    if (waitid(P_PID, halt->tid, &info, WEXITED | __WALL | __WNOTHREAD | WNOHANG | WNOWAIT) < 0)
        forget(h, halt);
}

static bool is_group_stop(int status)
{
    return status >> 16 == PTRACE_EVENT_STOP && WSTOPSIG(status) != SIGTRAP;
}

/* The signal that the thread was about to take, or 0. */
static int signal_of(int status)
{
    return status >> 16 || WSTOPSIG(status) == SYSTEM_CALL_STOP ? 0 : WSTOPSIG(status);
}

/* Whether the program's own signal would have ended its transfer anyway. */
static bool ends_transfer(pid_t tid, int status)
{
    return is_group_stop(status) ||
           (signal_of(status) && trap_signal_is(tid, "SigCgt", signal_of(status)));
}

static void end_transfer(struct halts *h, struct halt *halt, int signal)
{
    struct user_regs_struct regs;
    transfer_end(halt->transfer, &regs);
    release(h, halt, signal);
}

static void run_piece(struct halts *h, struct halt *halt, int status)
{
    if (h->giving_up) {
        end_transfer(h, halt, signal_of(status));
        return;
    }
    if (WSTOPSIG(status) == SYSTEM_CALL_STOP)
        ptrace(PTRACE_INTERRUPT, halt->tid, NULL, NULL);
    ptrace(PTRACE_SYSCALL, halt->tid, NULL, (long)signal_of(status));
}

static void serve_transfer(struct halts *h, struct halt *halt, int status)
{
    struct user_regs_struct regs;
    if (ptrace(PTRACE_GETREGS, halt->tid, NULL, &regs) < 0)
        return;
    if (WSTOPSIG(status) != SYSTEM_CALL_STOP) {
        if (h->giving_up || ends_transfer(halt->tid, status))
            end_transfer(h, halt, signal_of(status));
        else
            ptrace(PTRACE_SYSCALL, halt->tid, NULL, (long)signal_of(status));
    } else if ((halt->in_piece = !halt->in_piece)) {
        if (h->giving_up)
            ptrace(PTRACE_INTERRUPT, halt->tid, NULL, NULL);
        ptrace(PTRACE_SYSCALL, halt->tid, NULL, NULL);
    } else if (transfer_continue(halt->transfer, &regs, true)) {
        run_piece(h, halt, status);
    } else {
        release(h, halt, 0);
    }
}

static void serve_first_stop(struct halts *h, struct halt *halt, int status)
{
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    struct user_regs_struct regs;
    int signal = signal_of(status);
    if (ptrace(PTRACE_GETREGS, halt->tid, NULL, &regs) < 0 || is_group_stop(status) ||
        regs.cs != USER_CODE_SEGMENT) {
        release(h, halt, signal);
        return;
    }
    struct user_regs_struct mended = regs;
    if (!ends_transfer(halt->tid, status))
        halt->transfer = transfer_begin(halt->tid, &mended);
    int outcome = h->stopped(h->context, halt->tid, &regs, !signal && (int64_t)regs.orig_rax < 0);
    if (outcome < 0)
        forget_if_collected(h, halt);
    else if (halt->transfer)
        run_piece(h, halt, status);
    else
        release(h, halt, signal ? signal : outcome);
    int64_t pause_ns = clock_ns(CLOCK_MONOTONIC) - start_ns;
    h->longest_pause_ns = pause_ns > h->longest_pause_ns ? pause_ns : h->longest_pause_ns;
    h->resumed(h->context);
}

static struct halt *find_halt(const struct halts *h, pid_t tid)
{
    for (size_t i = 0; i < h->pending.count; i++)
        if (h->pending.items[i].tid == tid)
            return &h->pending.items[i];
    return NULL;
}

bool halts_serve(struct halts *h)
{
    bool served = false;
    while (h->pending.count) {
        int status;
        pid_t tid = waitpid(-1, &status, __WALL | __WNOTHREAD | WNOHANG);
        if (tid == 0)
            break;
        served = true;
        /* A thread that calls exec takes its leader's id, and its own never reports. */
        struct halt *halt = tid < 0 ? h->pending.items : find_halt(h, tid);
        if (!halt)
            ptrace(PTRACE_DETACH, tid, NULL, WIFSTOPPED(status) ? (long)signal_of(status) : 0);
        else if (tid < 0 || !WIFSTOPPED(status))
            forget(h, halt);
        else if (halt->transfer)
            serve_transfer(h, halt, status);
        else
            serve_first_stop(h, halt, status);
    }
    return served;
}

void halts_give_up(struct halts *h)
{
    for (size_t i = 0; !h->giving_up && i < h->pending.count; i++)
        if (h->pending.items[i].transfer)
            ptrace(PTRACE_INTERRUPT, h->pending.items[i].tid, NULL, NULL);
    h->giving_up = true;
}

void halts_free(struct halts *h)
{
    for (size_t i = 0; i < h->pending.count; i++)
        transfer_free(h->pending.items[i].transfer);
    vector_free(&h->pending);
}
