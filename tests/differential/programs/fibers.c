/* Stacks that the C library switches: contexts that end, are abandoned and change threads, handlers
 * on a stack of their own that nest and are jumped out of, and a fork on a fiber. The arguments
 * name them. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))
enum { FIBERS = 3, STACK_BYTES = 65536 };

static ucontext_t scheduler, fibers[FIBERS];
static char stacks[FIBERS][STACK_BYTES];
static sigjmp_buf escape;
static volatile int effects;

KEPT static void work(void)
{
    effects++;
}

KEPT static void take_turn(int fiber)
{
    work();
    swapcontext(&fibers[fiber], &scheduler);
    work();
}

KEPT static void twice(int fiber)
{
    take_turn(fiber);
    take_turn(fiber);
    effects++;
}

KEPT static void for_ever(int fiber)
{
    for (;;)
        take_turn(fiber);
}

static void start(int fiber, void (*body)(int))
{
    getcontext(&fibers[fiber]);
    fibers[fiber].uc_stack = (stack_t){ .ss_sp = stacks[fiber], .ss_size = STACK_BYTES };
    fibers[fiber].uc_link = &scheduler;
    makecontext(&fibers[fiber], (void (*)(void))body, 1, fiber);
}

KEPT static void *run_all(void *unused)
{
    for (int fiber = 0; fiber < FIBERS; fiber++)
        swapcontext(&scheduler, &fibers[fiber]);
    return unused;
}

static void contexts(void)
{
    for (int round = 0; round < 6; round++) {
        for (int fiber = 0; fiber < FIBERS && round % 3 == 0; fiber++)
            start(fiber, (fiber + round) % 2 ? twice : for_ever);
        run_all(NULL);
    }
}

static void threads(void)
{
    for (int fiber = 0; fiber < FIBERS; fiber++)
        start(fiber, for_ever);
    for (int round = 0; round < 2; round++) {
        pthread_t thread;
        run_all(NULL);
        pthread_create(&thread, NULL, run_all, NULL);
        pthread_join(thread, NULL);
    }
}

KEPT static void on_inner(int number)
{
    work();
    if (number == SIGURG)
        siglongjmp(escape, 1);
}

KEPT static void on_outer(int number)
{
    raise(SIGUSR2);
    work();
    if (number == SIGHUP)
        raise(SIGURG);
}

static void handlers(void)
{
    sigaltstack(&(stack_t){ .ss_sp = stacks[0], .ss_size = sizeof(stacks) }, NULL);
    for (int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
        struct sigaction outer = { .sa_handler = on_outer, .sa_flags = flags };
        struct sigaction inner = { .sa_handler = on_inner, .sa_flags = flags };
        sigaction(SIGUSR1, &outer, NULL);
        sigaction(SIGHUP, &outer, NULL);
        sigaction(SIGUSR2, &inner, NULL);
        sigaction(SIGURG, &inner, NULL);
        raise(SIGUSR1);
        if (!sigsetjmp(escape, 1))
            raise(SIGHUP);
        work();
    }
}

KEPT static void forking(int fiber)
{
    if (fork())
        wait(NULL);
    for_ever(fiber);
}

static void forks(void)
{
    for (int fiber = 0; fiber < FIBERS; fiber++)
        start(fiber, fiber == 1 ? forking : for_ever);
    run_all(NULL);
    run_all(NULL);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = { { "contexts", contexts },
                  { "threads", threads },
                  { "handlers", handlers },
                  { "forks", forks } };
    for (int argument = 1; argument < argc; argument++)
        for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
            if (strcmp(argv[argument], cases[i].name) == 0)
                cases[i].run();
    return !effects;
}
