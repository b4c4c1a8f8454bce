/* shares SECONDS [PERIOD-US] spends 60, 30 and 10% of that much processor time in three functions.
 * With a period, each turn starts on a multiple of it by the clock, as a timer's work would.
 * A second thread sleeps throughout. */
#include "tests/targets/check.h"

#define OWN_FRAME __attribute__((noinline, aligned(64)))

static double period;

static inline __attribute__((always_inline)) void work(int tenths, double until)
{
    do
        for (long i = period ? 500 : 20000L * tenths; i; i--)
            __asm__ volatile("imul %%eax, %%eax" ::: "eax", "cc");
    while (period && now() < until);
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
    for (long turn = 0; turn % 16 || (double)clock() < seconds * CLOCKS_PER_SEC; turn++) {
        double start = period ? (double)(long)(now() / period) * period : 0;
        sixty(start);
        thirty(start);
        ten(start);
    }
    return 0;
}
