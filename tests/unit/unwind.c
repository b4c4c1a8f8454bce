/* The unwinder against glibc's backtrace(), which uses GCC's, on this very thread. */
#include "tests/lib/unit.h"

#include <alloca.h>
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "agent/symbols/unwind.h"
#include "tests/lib/own_process.h"

enum { MAX_DEPTH = 64 };

static struct unwinder *unwinder;
static struct unwound_frame frames[MAX_DEPTH];
static void *expected[MAX_DEPTH];
static size_t depth, expected_depth;
static bool complete, only_rip_and_rsp;

static __attribute__((noinline)) void walk_here(UNUSED int signal)
{
    ucontext_t context;
    getcontext(&context);
    const greg_t *r = context.uc_mcontext.gregs;
    struct user_regs_struct regs = { .rip = r[REG_RIP],
                                     .rsp = r[REG_RSP],
                                     .rbp = r[REG_RBP],
                                     .rbx = r[REG_RBX],
                                     .r12 = r[REG_R12],
                                     .r13 = r[REG_R13],
                                     .r14 = r[REG_R14],
                                     .r15 = r[REG_R15] };
    struct thread_snapshot snapshot = { &regs, .only_rip_and_rsp = only_rip_and_rsp };
    depth = unwinder_walk_snapshot(unwinder, &snapshot, frames, MAX_DEPTH, &complete);
    expected_depth = backtrace(expected, MAX_DEPTH);
}

/* Compares from the outside in, but for walk_here() itself. Returns how many were interrupted. */
static int compare_with_backtrace(void)
{
    int interrupted = 0;
    only_rip_and_rsp = false;
    assert_true(complete);
    for (size_t i = depth; i-- > 1;) {
        assert_int_equal(frames[i].pc, (uintptr_t)expected[--expected_depth]);
        interrupted += frames[i].interrupted;
        expected_depth -= frames[i].interrupted; /* the trampoline */
    }
    assert_in_range(expected_depth, 1, 2); /* a sanitizer adds one */
    return interrupted;
}

static __attribute__((noinline)) int with_frame_pointer(size_t size)
{
    volatile char *room = memset(alloca(size), 0, size);
    walk_here(0);
    return room[0];
}

static __attribute__((noinline)) int with_realigned_stack(size_t size)
{
    volatile __attribute__((aligned(256))) char aligned[8] = { 0 };
    volatile char *room = memset(alloca(size), 0, size);
    return with_frame_pointer(size) + aligned[0] + room[0];
}

static int compare_inside_libc(UNUSED const void *a, UNUSED const void *b)
{
    return with_realigned_stack(40 + depth);
}

static void follows_every_kind_of_frame(UNUSED void **state)
{
    int pair[2] = { 0 };
    for (int partial = 0; partial < 2; partial++) {
        only_rip_and_rsp = partial;
        qsort(pair, 2, sizeof *pair, compare_inside_libc);
        assert_int_equal(compare_with_backtrace(), 0);
        for (size_t i = 1; i + 1 < depth; i++)
            assert_true(frames[i].cfa > frames[i - 1].cfa);
    }
}

static void follows_a_handler_from_another_stack_to_any_instruction(UNUSED void **state)
{
    static char stack[1 << 18];
    stack_t before;
    sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof stack }, &before);
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = walk_here, .sa_flags = SA_ONSTACK },
              NULL);
    for (int round = 0; round < 300; round++) {
        depth = 0;
        setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 50 }, NULL);
        /* Through stubs, libc and the vDSO, but not malloc, which the handler calls. */
        for (char text[32]; !*(volatile size_t *)&depth;)
            snprintf(text, sizeof text, "%ld", (long)time(NULL));
        assert_int_equal(compare_with_backtrace(), 1);
    }
    sigaltstack(&before, NULL);
}

static void ends_on_any_stack(UNUSED void **state)
{
    uint64_t stack[256], seed = 1;
    walk_here(0);
    for (int round = 0; round < 2000; round++) {
        for (size_t i = 0; i < COUNT_OF(stack); i++)
            stack[i] = random_below(&seed, 2)
                           ? (uintptr_t)&stack[random_below(&seed, COUNT_OF(stack))]
                           : (uintptr_t)expected[random_below(&seed, expected_depth)] +
                                 random_below(&seed, 200);
        struct user_regs_struct regs = { .rip = stack[0],
                                         .rsp = (uintptr_t)stack,
                                         .rbp = stack[1] };
        assert_in_range(unwinder_walk(unwinder, &regs, frames, MAX_DEPTH), 1, MAX_DEPTH);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_every_kind_of_frame),
        cmocka_unit_test(follows_a_handler_from_another_stack_to_any_instruction),
        cmocka_unit_test(ends_on_any_stack),
    };
    backtrace(expected, 1); /* loads libgcc, which a handler must not do */
    struct symbols *symbols = own_symbols(NULL);
    struct maps maps;
    maps_read(getpid(), &maps, NULL);
    unwinder = unwinder_new(symbols, getpid(), &maps);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    unwinder_free(unwinder);
    maps_free(&maps);
    symbols_free(symbols);
    return failures;
}
