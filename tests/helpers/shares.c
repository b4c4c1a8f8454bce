/* shares SECONDS [PERIOD-US] spends 60, 30 and 10% of that much processor time in three functions.
 * With a period, each turn starts on a multiple of it by the clock that the sampler uses too.
 * A second thread sleeps throughout. */
#include "tests/targets/check.h"

#define OWN_FRAME __attribute__((noinline, aligned(64)))

static double period;

static double cpu_seconds(void)
{
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static inline __attribute__((always_inline)) void work(int tenths, double until)
{
    do { /* aligned, since a loop that crosses a cache line is slower */
        long count = period ? 1000 : 20000L * tenths;
        __asm__ volatile(".p2align 6\n1: imul %%eax, %%eax; dec %0; jnz 1b"
                         : "+r"(count)
                         :
                         : "eax", "cc");
    } while (period && cpu_seconds() < until);
}

static OWN_FRAME void sixty(double start)
{
    work(6, start + 0.6 * period);
}

static OWN_FRAME void thirty(double start)
{
    work(3, start + 0.9 * period);
}

static OWN_FRAME void ten(double start)
{
    work(1, start + period);
}

static OWN_FRAME void *sleeper(void *unused)
{
    for (;;)
        pause();
    return unused;
}

int main(int argc, char **argv)
{
    CHECK(argc > 1);
    double seconds = strtod(argv[1], NULL);
    period = argc > 2 ? strtod(argv[2], NULL) * 1e-6 : 0;
    start_thread(sleeper, 0);
    for (long turn = 0; turn % 16 || cpu_seconds() < seconds; turn++) {
        double start = period ? (double)(long)(cpu_seconds() / period) * period : 0;
        sixty(start);
        thirty(start);
        ten(start);
    }
    return 0;
}
