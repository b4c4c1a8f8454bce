#include "agent/tracer/seize.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/linux/process.h"

#define PATIENCE_NS (10 * NS_PER_MS)
#define IMPATIENCE_SIGNAL SIGRTMIN

/* The kernel would begin a seize again, even without SA_RESTART, so it is stepped over. A call
 * that has ended keeps its result. Any other request that is found here has yet to be made. */
static void give_up(int signal, siginfo_t *info, void *context)
{
    static const uint8_t system_call[] = { 0x0f, 0x05 };
    (void)signal, (void)info;
    greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (saved[REG_RAX] != SYS_ptrace || saved[REG_RDI] != PTRACE_SEIZE ||
        memcmp((const void *)saved[REG_RIP], system_call, sizeof system_call) != 0)
        return;
    saved[REG_RIP] += sizeof system_call;
    saved[REG_RAX] = -EAGAIN;
}

struct impatience impatience_begin(void)
{
    struct impatience impatience;
    struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID,
                              .sigev_signo = IMPATIENCE_SIGNAL,
                              ._sigev_un._tid = gettid() };
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, IMPATIENCE_SIGNAL);
    sigaction(IMPATIENCE_SIGNAL,
              &(struct sigaction){ .sa_sigaction = give_up, .sa_flags = SA_SIGINFO }, NULL);
    pthread_sigmask(SIG_UNBLOCK, &wanted, &impatience.mask_before);
    impatience.timed = timer_create(CLOCK_MONOTONIC, &event, &impatience.timer) == 0;
    const struct timespec patience = { .tv_nsec = PATIENCE_NS };
    if (impatience.timed)
        timer_settime(impatience.timer, 0, &(struct itimerspec){ patience, patience }, NULL);
    return impatience;
}

void impatience_end(const struct impatience *impatience)
{
    if (impatience->timed)
        timer_delete(impatience->timer);
    pthread_sigmask(SIG_SETMASK, &impatience->mask_before, NULL);
}

int seize_thread(pid_t tid, long ptrace_options)
{
    struct impatience impatience = impatience_begin();
    int rc = ptrace(PTRACE_SEIZE, tid, NULL, ptrace_options) == 0 ? 0 : -errno;
    impatience_end(&impatience);
    return rc < 0 ? rc : ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0 ? 0 : -ESTALE;
}

bool seize_await_stop(pid_t tid, int *status)
{
    for (int options = __WALL;;) {
        pid_t reported = waitpid(tid, status, options);
        if (reported >= 0 || errno != EINTR)
            return reported > 0 && WIFSTOPPED(*status);
        struct process_stat thread;
        if (process_stat(tid, &thread) && thread.state == 'Z')
            options |= WNOHANG;
    }
}
