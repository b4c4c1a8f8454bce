/* Children die of each kind of fault, and their parent sees the right signal: with the default
 * action, with the signal blocked or ignored, and with no stack left for the handler. */
#include "check.h"
#include <sys/resource.h>
#include <sys/wait.h>

enum { DEFAULT, BLOCKED, IGNORED, WAYS };

static void never_runs(int sig, siginfo_t *info, void *context)
{
    _exit(1);
}

static void store_to_null(void)
{
    __asm__ volatile("movb $0, 0");
}

static void jump_to_data(void)
{
    static uint8_t data[] = { 0xc3 };
    ((void (*)(void))data)();
}

static void divide_by_zero(void)
{
    __asm__ volatile("xor %%ecx, %%ecx; div %%ecx" ::: "rax", "rcx", "rdx");
}

static void undefined_opcode(void)
{
    __asm__ volatile(".byte 0x06");
}

static void breakpoint(void)
{
    __asm__ volatile("int3");
}

static void lose_the_stack(void)
{
    handle(SIGSEGV, never_runs, 0);
    __asm__ volatile("mov $4096, %esp; push %rax");
}

static const struct {
    void (*die)(void);
    int signal;
} deaths[] = {
    { store_to_null, SIGSEGV },   { jump_to_data, SIGSEGV }, { divide_by_zero, SIGFPE },
    { undefined_opcode, SIGILL }, { breakpoint, SIGTRAP },   { lose_the_stack, SIGSEGV },
    { abort, SIGABRT },
};

static void one_round(void)
{
    static int next;
    int i = next % COUNT(deaths), way = next / COUNT(deaths) % WAYS, status;
    next++;
    pid_t pid = fork();
    if (pid == 0) {
        if (way == BLOCKED) {
            handle(deaths[i].signal, never_runs, SA_RESETHAND);
            if (deaths[i].signal == SIGABRT)
                signal(SIGABRT, SIG_DFL);
            sigset_t all;
            sigfillset(&all);
            sigprocmask(SIG_BLOCK, &all, NULL);
        } else if (way == IGNORED) {
            signal(deaths[i].signal, SIG_IGN);
        }
        deaths[i].die();
        _exit(0);
    }
    CHECK_EQ(waitpid(pid, &status, 0), pid);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != deaths[i].signal)
        fail("death %d, way %d: status %#x, expected signal %d", i, way, status, deaths[i].signal);
}

int main(int argc, char **argv)
{
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) == 0);
    for (int i = 0; i < WAYS * COUNT(deaths); i++)
        one_round();
    return run(argc, argv, one_round);
}
