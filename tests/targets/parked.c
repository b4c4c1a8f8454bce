/* Threads stay for 150 ms in a signal handler nested in another, one spinning and one asleep, on
 * the ordinary stack and on an alternate one. Then they return to the loop that was interrupted. */
#include "check.h"

enum { THREADS = 2, ALTERNATE_BYTES = 1 << 16 };
static __thread long sleeps;
static __thread volatile int returned;
static _Atomic int spinning;

static void park(int sig, siginfo_t *info, void *context)
{
    greg_t rip = REG(context, RIP);
    for (double end = now() + 0.15; now() < end;)
        if (sleeps)
            CHECK(usleep(50000) == 0);
    stack_t stack;
    CHECK(sigaltstack(NULL, &stack) == 0);
    CHECK_EQ(stack.ss_flags, sleeps ? SS_ONSTACK : SS_DISABLE);
    CHECK(is_blocked(SIGUSR1) && is_blocked(SIGUSR2));
    CHECK_EQ(REG(context, RIP), rip);
}

static void nest(int sig, siginfo_t *info, void *context)
{
    raise(SIGUSR2);
    returned = 1;
}

static void *spin(void *alternate)
{
    static char memory[ALTERNATE_BYTES];
    if ((sleeps = (long)alternate))
        CHECK(sigaltstack(&(stack_t){ .ss_sp = memory, .ss_size = sizeof memory }, NULL) == 0);
    uint64_t steps = 0, triple = 0;
    for (spinning++; !returned; steps++, triple += 3)
        __asm__ volatile("" : "+r"(steps), "+r"(triple));
    CHECK_EQ(triple, 3 * steps);
    CHECK(!is_blocked(SIGUSR1) && !is_blocked(SIGUSR2));
    return NULL;
}

static void one_round(void)
{
    pthread_t threads[THREADS];
    spinning = 0;
    for (int i = 0; i < THREADS; i++) {
        threads[i] = start_thread(spin, i);
        while (spinning == i)
            usleep(100);
        CHECK_EQ(pthread_kill(threads[i], SIGUSR1), 0);
    }
    for (int i = 0; i < THREADS; i++)
        join_thread(threads[i]);
}

int main(int argc, char **argv)
{
    handle(SIGUSR1, nest, SA_ONSTACK);
    handle(SIGUSR2, park, SA_ONSTACK);
    return run(argc, argv, one_round);
}
