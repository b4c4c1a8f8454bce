/* What single-stepping could do to a program's signals. "hazards CASE" prints "ok" or what
 * differed. */
#include "../check.h"

#include <asm/processor-flags.h>
#include <sched.h>
#include <sys/syscall.h>

static volatile int handled, spinning;

static void on_signal(int sig, siginfo_t *info, void *context)
{
    handled++;
}

static void (*handler_of(int sig))(int)
{
    struct sigaction action;
    CHECK(sigaction(sig, NULL, &action) == 0);
    return action.sa_handler;
}

static int flip(void *unused)
{
    struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO };
    sigfillset(&action.sa_mask);
    for (;;) {
        sigaction(SIGURG, &action, NULL);
        signal(SIGURG, SIG_DFL);
    }
    return 0;
}

/* The thread that flips is not traced, so it does so many times during each of the other's stops.
 */
static void changing_action(void)
{
    enum { SIGNALS = 200 };
    static char stack[1 << 16] __attribute__((aligned(16)));
    sigset_t trap;
    sigemptyset(&trap);
    sigaddset(&trap, SIGTRAP);
    handle(SIGTRAP, on_signal, 0);
    CHECK(sigprocmask(SIG_BLOCK, &trap, NULL) == 0);
    CHECK(clone(flip, stack + sizeof stack,
                CLONE_VM | CLONE_SIGHAND | CLONE_THREAD | CLONE_UNTRACED, NULL) > 0);
    for (int i = 0; i < SIGNALS || !handled; i++)
        CHECK(raise(SIGURG) == 0);
    CHECK(is_blocked(SIGTRAP));
    CHECK(handler_of(SIGTRAP) != SIG_DFL);
}

static void on_ud2(int sig, siginfo_t *info, void *context)
{
    CHECK_EQ(REG(context, EFL) & X86_EFLAGS_TF, 0);
    REG(context, RIP) += 2;
}

static void fault_after_popf(void)
{
    handle(SIGILL, on_ud2, 0);
    __asm__ volatile("pushf; popf; nop; ud2; ud2; pushf; popf" ::: "cc", "memory");
}

/* At the lowest priority, it is slow to take a step that it has been given. */
static void *spin(void *unused)
{
    CHECK(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){ 0 }) == 0);
    __sync_fetch_and_add(&spinning, 1);
    while (spinning)
        ;
    return NULL;
}

static void ignoring_trap(void)
{
    pthread_t threads[16];
    for (int i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(spin, 0);
    while (spinning < COUNT(threads))
        usleep(1000);
    signal(SIGTRAP, SIG_IGN);
    spinning = 0;
    for (int i = 0; i < COUNT(threads); i++)
        join_thread(threads[i]);
    CHECK(handler_of(SIGTRAP) == SIG_IGN);
}

enum { PIECE_BYTES = 1 << 16, WRITTEN_BYTES = 16 * PIECE_BYTES };

static void *write_and_close(void *fd)
{
    static char bytes[WRITTEN_BYTES];
    long written = write((long)fd, bytes, sizeof bytes);
    close((long)fd);
    return (void *)written;
}

/* What a long write to a pipe returns if it meets two ignored signals, and then this one. */
static long write_amid_signals(int last)
{
    static char piece[PIECE_BYTES];
    const int signals[] = { SIGURG, SIGUSR2, last };
    int ends[2];
    CHECK(pipe(ends) == 0);
    pthread_t writer = start_thread(write_and_close, ends[1]);
    for (int i = 0; i < COUNT(signals); i++) {
        CHECK(read(ends[0], piece, sizeof piece) > 0);
        CHECK_EQ(pthread_kill(writer, signals[i]), 0);
    }
    while (last == SIGUSR1 && !handled)
        usleep(1000);
    while (read(ends[0], piece, sizeof piece) > 0)
        ;
    return join_thread(writer);
}

static void signals_in_write(void)
{
    signal(SIGUSR2, SIG_IGN);
    handle(SIGUSR1, on_signal, 0);
    CHECK_EQ(write_amid_signals(SIGCHLD), WRITTEN_BYTES);
    long written = write_amid_signals(SIGUSR1);
    CHECK(written > 0 && written < WRITTEN_BYTES);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {
        { "changing-action", changing_action },
        { "fault-after-popf", fault_after_popf },
        { "ignoring-trap", ignoring_trap },
        { "signals-in-write", signals_in_write },
    };
    for (int i = 0; argc == 2 && i < COUNT(cases); i++)
        if (strcmp(argv[1], cases[i].name) == 0) {
            cases[i].run();
            return ok();
        }
    fail("no such case");
}
