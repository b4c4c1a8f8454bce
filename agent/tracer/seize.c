#include "agent/tracer/seize.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/ptrace.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"

#define PATIENCE_NS (10 * NS_PER_MS)
#define IMPATIENCE_SIGNAL SIGRTMIN

static _Thread_local sigjmp_buf *volatile way_out;

/* The kernel would begin the call again if this returned, even without SA_RESTART. */
static void give_up(int signal)
{
    (void)signal;
    if (way_out)
        siglongjmp(*way_out, 1);
}

static int seize_in_time(pid_t tid, long options, const timer_t *timer)
{
    sigjmp_buf here;
    if (sigsetjmp(here, false)) {
        way_out = NULL;
        return -EAGAIN;
    }
    way_out = &here;
    if (timer)
        timer_settime(*timer, 0, &(struct itimerspec){ .it_value.tv_nsec = PATIENCE_NS }, NULL);
    int rc = ptrace(PTRACE_SEIZE, tid, NULL, options) == 0 ? 0 : -errno;
    way_out = NULL;
    return rc;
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
    sigaction(IMPATIENCE_SIGNAL, &(struct sigaction){ .sa_handler = give_up }, NULL);
    pthread_sigmask(SIG_UNBLOCK, &wanted, &before);
    bool timed = timer_create(CLOCK_MONOTONIC, &event, &timer) == 0;
    int rc = seize_in_time(tid, ptrace_options, timed ? &timer : NULL);
    if (timed)
        timer_delete(timer);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    /* The time may have run out just after the call had succeeded. */
    if (rc == 0 || rc == -EAGAIN)
        return ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0 ? 0 : rc;
    return rc;
}
