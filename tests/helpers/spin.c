/* spin THREADS MILLIONS: each thread makes that many million calls. Prints the seconds taken. */
#include "tests/targets/check.h"

NOINLINE static uint64_t step(uint64_t *state)
{
    return next_pattern(state);
}

static void *spin(void *calls)
{
    uint64_t state = 1, sum = 0;
    for (long i = 0; i < (long)calls; i++)
        sum += step(&state);
    return (void *)sum;
}

int main(int argc, char **argv)
{
    static pthread_t threads[4096];
    CHECK(argc == 3);
    long count = strtol(argv[1], NULL, 10);
    CHECK(count <= COUNT(threads));
    double start = now();
    for (long i = 0; i < count; i++)
        threads[i] = start_thread(spin, (long)(strtod(argv[2], NULL) * 1e6));
    for (long i = 0; i < count; i++)
        join_thread(threads[i]);
    printf("%.6f\n", now() - start);
    return 0;
}
