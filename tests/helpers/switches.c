/* switches by-hand|ucontext MILLIONS: two stacks hand the thread back and forth that many million
 * times. Prints the thread's CPU nanoseconds for one switch, after a warm-up of a tenth as many. */
#include "tests/targets/check.h"

#include <ucontext.h>

enum { MAIN, FIBER, SAVED_REGISTERS = 6, STACK_WORDS = 8192 };
static _Alignas(16) void *stack[STACK_WORDS];
static void *stack_pointers[2];
static ucontext_t contexts[2];
static long turns;
static void (*leave)(int from);

void swap_stacks(void **save, void *load);
__asm__(".pushsection .text\n"
        ".type swap_stacks, @function\n"
        "swap_stacks:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rsi, %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    ret\n"
        ".size swap_stacks, . - swap_stacks\n"
        ".popsection");

static void leave_by_hand(int from)
{
    swap_stacks(&stack_pointers[from], stack_pointers[!from]);
}

static void leave_by_ucontext(int from)
{
    swapcontext(&contexts[from], &contexts[!from]);
}

static void fiber(void)
{
    for (;;) {
        turns++;
        leave(FIBER);
    }
}

static void prepare_by_hand(void)
{
    void **entry = &stack[STACK_WORDS - 2]; /* leaves the stack aligned as a call does */
    *entry = (void *)fiber;
    stack_pointers[FIBER] = entry - SAVED_REGISTERS;
    leave = leave_by_hand;
}

static void prepare_ucontext(void)
{
    CHECK(getcontext(&contexts[FIBER]) == 0);
    contexts[FIBER].uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof stack };
    makecontext(&contexts[FIBER], fiber, 0);
    leave = leave_by_ucontext;
}

static double thread_ns(void)
{
    struct timespec time;
    CHECK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time) == 0);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

NOINLINE static double ns_per_switch(long round_trips)
{
    turns = 0;
    double start = thread_ns();
    for (long i = 0; i < round_trips; i++)
        leave(MAIN);
    CHECK_EQ(turns, round_trips);
    return (thread_ns() - start) / 2 / (double)round_trips;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    if (strcmp(argv[1], "ucontext") == 0)
        prepare_ucontext();
    else
        prepare_by_hand();
    long round_trips = (long)(strtod(argv[2], NULL) * 1e6 / 2);
    ns_per_switch(round_trips / 10);
    printf("%.3f\n", ns_per_switch(round_trips));
    return 0;
}
