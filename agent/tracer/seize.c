#include "agent/tracer/seize.h"

#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"

#define PATIENCE_NS (10 * NS_PER_MS)
#define IMPATIENCE_SIGNAL SIGRTMIN

/* The kernel would begin the call again, even without SA_RESTART, so it is stepped over. A call
 * that has ended keeps its result. */
static void give_up(int signal, siginfo_t *info, void *context)
{
    static const uint8_t system_call[] = { 0x0f, 0x05 };
    (void)signal, (void)info;
    greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (saved[REG_RAX] != SYS_ptrace ||
        memcmp((const void *)saved[REG_RIP], system_call, sizeof system_call) != 0)
        return;
    saved[REG_RIP] += sizeof system_call;
    saved[REG_RAX] = -EAGAIN;
}

int seize_thread(pid_t tid, long ptrace_options)
{
    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID,
                              .sigev_signo = IMPATIENCE_SIGNAL,
                              ._sigev_un._tid = gettid() };
    timer_t timer;
    sigset_t wanted, before;
    sigemptyset(&wanted);
    sigaddset(&wanted, IMPATIENCE_SIGNAL);
    sigaction(IMPATIENCE_SIGNAL,
              &(struct sigaction){ .sa_sigaction = give_up, .sa_flags = SA_SIGINFO }, NULL);
    pthread_sigmask(SIG_UNBLOCK, &wanted, &before);
    bool timed = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
    const struct timespec patience = { .tv_nsec = PATIENCE_NS };
    if (timed)
        timer_settime(timer, 0, &(struct itimerspec){ patience, patience }, NULL);
    int rc = ptrace(PTRACE_SEIZE, tid, NULL, ptrace_options) == 0 ? 0 : -errno;
    if (timed)
        timer_delete(timer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return rc < 0 ? rc : ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0 ? 0 : -ESTALE;
}
