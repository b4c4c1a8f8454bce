/* A timer ticks while a loop keeps faulting. However closely a fault follows a tick, its handler
 * must find RIP on the faulting instruction, and each trap must be seen once. */
#include "check.h"
#include <sys/time.h>

enum { PASSES = 500 };
static volatile int faults, traps;
char filler[20000];
void provoke(void);
extern char at_load[], after_load[], after_trap[];

ASM("provoke:    mov $20000, %ecx;  lea filler(%rip), %rsi\n"
    "            rep lodsb                           # time for a tick to come\n"
    "at_load:    mov (%rcx), %eax\n"
    "after_load: mov $20000, %ecx;  lea filler(%rip), %rsi\n"
    "            rep lodsb\n"
    "            int3\n"
    "after_trap: ret\n");

static void on_fault(int sig, siginfo_t *info, void *context)
{
    CHECK_EQ(REG(context, RIP), at_load);
    REG(context, RIP) = (greg_t)after_load;
    faults++;
}

static void on_trap(int sig, siginfo_t *info, void *context)
{
    CHECK_EQ(REG(context, RIP), after_trap);
    traps++;
}

static void on_tick(int sig, siginfo_t *info, void *context)
{
}

static void one_round(void)
{
    faults = traps = 0;
    for (int i = 0; i < PASSES; i++)
        provoke();
    CHECK_EQ(faults, PASSES);
    CHECK_EQ(traps, PASSES);
}

int main(int argc, char **argv)
{
    handle(SIGSEGV, on_fault, 0);
    handle(SIGTRAP, on_trap, 0);
    handle(SIGALRM, on_tick, SA_RESTART);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 500 }, { 0, 500 } }, NULL) == 0);
    return run(argc, argv, one_round);
}
