/* A handler runs with its own action's mask, while another thread keeps exchanging two actions. */
#include "check.h"

static _Atomic int busy;

static void with_mask(int sig)
{
    CHECK(sig == SIGUSR1 && is_blocked(SIGUSR2));
}

static void without_mask(int sig)
{
    CHECK(sig == SIGUSR1 && !is_blocked(SIGUSR2));
}

static void *exchange(void *unused)
{
    struct sigaction masked = { .sa_handler = with_mask }, plain = { .sa_handler = without_mask };
    sigaddset(&masked.sa_mask, SIGUSR2);
    while (busy) {
        CHECK(sigaction(SIGUSR1, &masked, NULL) == 0);
        CHECK(sigaction(SIGUSR1, &plain, NULL) == 0);
    }
    return unused;
}

static void one_round(void)
{
    busy = 1;
    pthread_t other = start_thread(exchange, 0);
    for (int i = 0; i < 10000; i++)
        raise(SIGUSR1);
    busy = 0;
    join_thread(other);
}

int main(int argc, char **argv)
{
    signal(SIGUSR1, without_mask);
    return run(argc, argv, one_round);
}
