/* Waits that swap the signal mask: the handler runs once, under the temporary mask, the call fails
 * with EINTR, and the old mask is back afterwards. Unblocking delivers before it returns. */
#include "check.h"
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

static sigset_t usual, waiting;
static volatile int calls, other_was_blocked;
static int epoll_fd;
static pthread_t main_thread;

static void note(int sig, siginfo_t *info, void *context)
{
    calls++;
    other_was_blocked = is_blocked(SIGUSR2);
}

static void *send_later(void *unused)
{
    usleep(3000);
    pthread_kill(main_thread, SIGUSR1);
    return NULL;
}

static int wait_in(int way)
{
    if (way == 0)
        return sigsuspend(&waiting);
    if (way == 1)
        return ppoll(NULL, 0, NULL, &waiting);
    if (way == 2)
        return pselect(0, NULL, NULL, NULL, NULL, &waiting);
    return epoll_pwait(epoll_fd, &(struct epoll_event){ 0 }, 1, -1, &waiting);
}

static void one_round(void)
{
    for (int way = 0; way < 4; way++) {
        calls = 0;
        raise(SIGUSR1);
        CHECK_EQ(calls, 0);
        CHECK(wait_in(way) == -1 && errno == EINTR && calls == 1 && other_was_blocked);

        pthread_t sender = start_thread(send_later, 0);
        CHECK(wait_in(way) == -1 && errno == EINTR && calls == 2 && other_was_blocked);
        CHECK(is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
        join_thread(sender);
    }
    raise(SIGUSR1);
    CHECK(sigprocmask(SIG_UNBLOCK, &usual, NULL) == 0 && calls == 3 && !other_was_blocked);
    CHECK(sigprocmask(SIG_BLOCK, &usual, NULL) == 0);
}

int main(int argc, char **argv)
{
    main_thread = pthread_self();
    sigaddset(&usual, SIGUSR1);
    sigaddset(&waiting, SIGUSR2);
    CHECK(sigprocmask(SIG_SETMASK, &usual, NULL) == 0 && (epoll_fd = epoll_create1(0)) >= 0);
    handle(SIGUSR1, note, SA_RESTART);
    return run(argc, argv, one_round);
}
