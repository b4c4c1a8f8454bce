/* Prints what a program can learn about its machine. With an argument it does one thing instead. */
#include <cpuid.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

static int level(void)
{
    return 1 + !!__builtin_cpu_supports("sse4.2") + !!__builtin_cpu_supports("avx2") +
           !!__builtin_cpu_supports("avx512bw");
}

/* Asks for every component, and says whether they stayed within the size that cpuid gives. */
static int xsave_fits(void)
{
    static _Alignas(64) unsigned char area[1 << 14];
    unsigned a, size, c, d, mask = ~0u;
    __cpuid_count(0xd, 0, a, size, c, d);
    memset(area + size, 0xa5, sizeof area - size);
    __asm__ volatile("xsave (%1); xrstor (%1)" : "+a"(mask) : "r"(area), "d"(0) : "memory");
    for (size_t i = size; i < sizeof area; i++)
        if (area[i] != 0xa5)
            return 0;
    return mask == ~0u;
}

static void describe(void)
{
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    printf("level %d\n", level());
    printf("extras %d\n", __builtin_cpu_supports("aes") || __builtin_cpu_supports("avx512vbmi"));
    printf("processors %d %ld %d\n", CPU_COUNT(&set), sysconf(_SC_NPROCESSORS_ONLN),
           sched_getcpu());
    printf("binding %d\n", sched_setaffinity(0, sizeof set, &set));
    printf("caches %ld,%ld %ld,%ld\n", sysconf(_SC_LEVEL1_DCACHE_SIZE),
           sysconf(_SC_LEVEL1_DCACHE_ASSOC), sysconf(_SC_LEVEL3_CACHE_SIZE),
           sysconf(_SC_LEVEL3_CACHE_ASSOC));
    printf("xsave %d\n", level() < 3 || xsave_fits());
    printf("signal stack %lu\n", getauxval(AT_MINSIGSTKSZ));
    printf("mapping %p\n", mmap(NULL, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static void *do_nothing(void *argument)
{
    return argument;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    const char *task = argc > 1 ? argv[1] : "";
    if (strcmp(task, "clock") == 0)
        return time(NULL) < 0;
    if (strcmp(task, "thread") == 0)
        return pthread_create(&thread, NULL, do_nothing, NULL) || pthread_join(thread, NULL);
    if (strcmp(task, "insist") == 0)
        return level() < 3 ? 9 : 0;
    if (strcmp(task, "rdtsc") == 0)
        __asm__ volatile("rdtsc" : : : "rax", "rdx");
    else if (strcmp(task, "avx2") == 0 || (strcmp(task, "guarded") == 0 && level() >= 3))
        __asm__ volatile("vpaddd %%ymm0, %%ymm0, %%ymm0; vzeroupper" : : : "xmm0");
    else if (!*task)
        describe();
}
