/* A thread other than the first execs, while a third spins. The new program inherits the mask, the
 * pending and the ignored signals, and the environment; handlers and the alternate stack are gone.
 */
#include "check.h"

static char *arguments[4];

static void nothing(int sig, siginfo_t *info, void *context)
{
}

static void *spin(void *unused)
{
    for (;;)
        __asm__ volatile("");
    return NULL;
}

static void *replace_process(void *unused)
{
    static char memory[1 << 16];
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    CHECK_EQ(pthread_sigmask(SIG_SETMASK, &mask, NULL), 0);
    CHECK(sigaltstack(&(stack_t){ .ss_sp = memory, .ss_size = sizeof memory }, NULL) == 0);
    raise(SIGUSR1);
    for (double end = now() + 0.05; now() < end;)
        ;
    execve("/proc/self/exe", arguments, (char *[]){ "ONLY=this", NULL });
    fail("exec failed: %s", strerror(errno));
}

static void check_inheritance(void)
{
    sigset_t pending;
    stack_t stack;
    CHECK(sigpending(&pending) == 0);
    for (int sig = 1; sig < 32; sig++) {
        struct sigaction action;
        CHECK(sigaction(sig, NULL, &action) == 0);
        CHECK_EQ(action.sa_handler, sig == SIGPIPE || sig == SIGBUS ? SIG_IGN : SIG_DFL);
        CHECK_EQ(is_blocked(sig), sig == SIGUSR1);
        CHECK_EQ(sigismember(&pending, sig), sig == SIGUSR1);
    }
    CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);
    CHECK(strcmp(environ[0], "ONLY=this") == 0 && !environ[1]);
    CHECK_EQ(gettid(), getpid());
}

int main(int argc, char **argv)
{
    char deadline[32];
    if (argc > 2)
        check_inheritance();
    double end = argc > 2 ? strtod(argv[2], NULL) : now() + duration(argc, argv);
    if (argc > 2 && !goes_on(end))
        return ok();

    for (int sig = 1; sig < 32; sig++)
        signal(sig, sig == SIGPIPE || sig == SIGBUS ? SIG_IGN : SIG_DFL);
    handle(SIGSEGV, nothing, 0);
    snprintf(deadline, sizeof deadline, "%f", end);
    memcpy(arguments, (char *[]){ argv[0], "0", deadline, NULL }, sizeof arguments);
    start_thread(spin, 0);
    return (int)join_thread(start_thread(replace_process, 0));
}
