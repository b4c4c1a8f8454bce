/* Loops with no system call in them: a jump to itself, an indirect jump to itself, a return to
 * itself, a long "rep stosb", and loops around a call. A timer's signal still gets each thread out.
 */
#include "check.h"
#include <setjmp.h>
#include <sys/time.h>

enum { BYTES = 8 << 20 };
static sigjmp_buf escape;
static char buffer[BYTES];
static volatile sig_atomic_t ticks;

void direct_loop(char *), indirect_loop(char *), return_loop(char *), string_loop(char *);
extern char repeated[], loops_end[];

ASM("direct_loop:    jmp direct_loop\n"
    "indirect_loop:  lea 1f(%rip), %rax\n"
    "1:              jmp *%rax\n"
    "return_loop:    lea 1f(%rip), %rax\n"
    "1:              push %rax\n"
    "                ret\n"
    "string_loop:    mov %rdi, %rdx\n"
    "1:              mov %rdx, %rdi\n"
    "                mov $(8 << 20), %ecx\n"
    "repeated:       rep stosb\n"
    "                jmp 1b\n"
    "loops_end:\n");

static void leave(int sig, siginfo_t *info, void *context)
{
    char *rip = (char *)REG(context, RIP);
    ticks++;
    if (rip < (char *)direct_loop || rip >= loops_end)
        return;
    if (rip == repeated) /* its two registers move together */
        CHECK_EQ(REG(context, RDI) + REG(context, RCX), buffer + BYTES);
    siglongjmp(escape, 1);
}

static NOINLINE void leaf(void)
{
    buffer[0]++;
}

static NOINLINE void tail(void)
{
    leaf();
}

static NOINLINE void call_loops(void (*callee)(void))
{
    for (int until = ticks + 2; ticks < until;)
        leaf();
    for (int until = ticks + 2; ticks < until;)
        callee();
}

static void one_round(void)
{
    static void (*const loops[])(char *) = { direct_loop, indirect_loop, return_loop, string_loop };
    for (volatile int i = 0; i < COUNT(loops); i++)
        if (!sigsetjmp(escape, 1))
            loops[i](buffer);
    call_loops(tail);
}

int main(int argc, char **argv)
{
    handle(SIGALRM, leave, SA_RESTART);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 20000 }, { 0, 20000 } }, NULL) == 0);
    return run(argc, argv, one_round);
}
