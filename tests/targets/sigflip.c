/* One thread sets and resets the handler of a harmless signal that another keeps receiving. */
#include "check.h"

enum { SIGNALS = 2000 };
static volatile int flipping;

static void on_signal(int sig)
{
}

static void *flip(void *unused)
{
    while (flipping) {
        CHECK(signal(SIGURG, on_signal) == SIG_DFL);
        CHECK(signal(SIGURG, SIG_DFL) == on_signal);
    }
    return NULL;
}

static void one_round(void)
{
    flipping = 1;
    pthread_t thread = start_thread(flip, 0);
    for (int i = 0; i < SIGNALS; i++)
        CHECK(raise(SIGURG) == 0);
    flipping = 0;
    join_thread(thread);
}

int main(int argc, char **argv)
{
    return run(argc, argv, one_round);
}
