/* requests SCENARIO [N] makes calls whose costs, waits and keys are known, for --each-call. */
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noinline, noclone, optimize("no-optimize-sibling-calls")))

enum { SLOW_US = 60000, TABLE_BYTES = 64 << 20, FIBERS = 3, STACK_BYTES = 64 << 10 };

void handle(long n, const char *text, long c, long d, long e, long f, long seventh);
static void (*work)(long n);
static volatile long sink;
static volatile int stopped;

/* 2n + 1 instructions. */
void spin(long n);
__asm__(".text\n.globl spin\n.type spin, @function\nspin: .cfi_startproc\n"
        "1: dec %rdi\njnz 1b\nret\n.cfi_endproc\n.size spin, . - spin");

KEEP void handle(long n, const char *text, long c, long d, long e, long f, long seventh)
{
    (void)text, (void)c, (void)d, (void)e, (void)f, (void)seventh;
    work(n);
}

static void request(long n, const char *text)
{
    handle(n, text, 0, 0, 0, 0, -n);
}

static void spread(long count)
{
    for (long n = 1; n <= count; n++)
        spin(n * 100);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t turn;
static char *table;

static KEEP void take_cache_lock(void)
{
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
}

static KEEP void refresh_config(void)
{
    usleep(SLOW_US);
}

static KEEP void clear_table(void)
{
    for (int round = 0; round < 4; round++)
        memset(table, round + (int)sink, TABLE_BYTES);
}

static void *hold_lock(void *unused)
{
    for (;;) {
        pthread_barrier_wait(&turn);
        pthread_mutex_lock(&lock);
        pthread_barrier_wait(&turn);
        usleep(SLOW_US);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static KEEP void serve(long cause)
{
    spin(20000);
    take_cache_lock();
    if (cause == 's')
        refresh_config();
    if (cause == 'm')
        clear_table();
}

/* One request in 50 is slow. It says so after each, until it is killed. */
static void tail(long cause)
{
    pthread_t holder;
    table = malloc(TABLE_BYTES);
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&holder, NULL, hold_lock, NULL);
    work = serve;
    for (long n = 1;; n++) {
        usleep(200);
        for (int i = 0; i < 2 && cause == 'l' && n % 50 == 0; i++)
            pthread_barrier_wait(&turn);
        request(n % 50 ? 0 : cause, "");
        if (n % 50 == 0)
            puts("slow"), fflush(stdout);
    }
}

static void *hog(void *unused)
{
    while (!stopped)
        spin(1000);
    return unused;
}

static void share_processor(int rivals)
{
    cpu_set_t one = { 0 };
    pthread_t rival;
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    while (rivals--)
        pthread_create(&rival, NULL, hog, NULL);
    work = spin;
}

/* A short call may always fit between two preemptions. Every hundredth outlasts any time slice. */
static void starved(long count)
{
    share_processor(7);
    for (long n = 0; n < count; n++)
        request(n % 100 == 99 ? 40000000 : 50000, "");
    stopped = 1;
}

/* Work of varying length comes first, so that some time slices are used up as a call begins. */
static void starved_early(long count)
{
    share_processor(3);
    for (long n = 0; n < count; n++) {
        spin((n + 1) * 300000);
        request(60000000, "");
    }
    stopped = 1;
}

static jmp_buf way_out;

// NOLINTNEXTLINE(misc-no-recursion)
static KEEP void descend(long depth)
{
    spin(10);
    if (depth > 0)
        descend(depth - 1);
}

static KEEP void wander(long n)
{
    if (n == 0)
        longjmp(way_out, 1);
    if (n < 4)
        request(n - 1, ""); /* which is not outermost */
    else if (n == 4)
        descend(5000);
    else
        for (long i = 0; i < n; i++)
            spin(5);
}

static void shapes(long count)
{
    work = wander;
    if (!setjmp(way_out))
        request(3, "thrown");
    request(4, "deep");
    for (long i = 0; i < count; i++)
        request(100000, "long");
    request(5, "short");
}

/* The note of a static probe, as <sys/sdt.h> writes it. */
#define PROBE(name, semaphore, arguments, ...)                                           \
    __asm__ volatile("990: nop\n.pushsection .note.stapsdt, \"\", \"note\"\n.balign 4\n" \
                     ".4byte 992f - 991f, 994f - 993f, 3\n991: .asciz \"stapsdt\"\n"     \
                     "992: .balign 4\n993: .8byte 990b, 0, " semaphore                   \
                     "\n.asciz \"shop\", \"" name "\", \"" arguments                     \
                     "\"\n994: .balign 4\n.popsection" ::__VA_ARGS__)

static volatile unsigned short wanted __attribute__((used, section(".probes")));

static KEEP void announce(long n)
{
    static int negative;
    negative = -(int)n;
    PROBE("inside", "0", "8@%0 -4@%1", "r"("probed"), "m"(negative));
    spin(n);
}

static void keys(long count)
{
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(pages + 4096, 4096);
    memset(pages, 'x', 4096);
    const char *texts[] = { NULL, pages + 4096, pages + 4093, pages, "<b>\x1b[31m\xff" };
    work = announce;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        request(1, texts[i]);
    for (long n = 0; n < count; n++) {
        char query[64];
        snprintf(query, sizeof query, n % 4 ? "SELECT %ld" : "DELETE 'x%ld'", n);
        if (wanted)
            PROBE("before", "wanted", "8@%0", "r"(query) : "memory");
        request(n % 4 ? 2 : 1000, query);
    }
}

static ucontext_t fibers[FIBERS], schedulers[2], *scheduler;
static long current;

static KEEP void spin_and_yield(long n)
{
    for (int round = 0; round < 4; round++) {
        spin(n);
        swapcontext(&fibers[current], scheduler);
    }
}

static void run_fiber(void)
{
    for (long n = 1000 * (current + 1);;)
        request(n, "");
}

static void run_round(int thread)
{
    scheduler = &schedulers[thread];
    for (current = 0; current < FIBERS; current++)
        swapcontext(scheduler, &fibers[current]);
}

static void *run_rounds(void *count)
{
    for (long n = 0; n < *(long *)count; n++) {
        pthread_barrier_wait(&turn);
        run_round(1);
        pthread_barrier_wait(&turn);
    }
    pause();
    return NULL;
}

/* Two threads take turns to run them, and each fiber ends so many calls. */
static void run_fibers(long count)
{
    static char stacks[FIBERS][STACK_BYTES];
    long rounds = 2 * count;
    pthread_t other;
    work = spin_and_yield;
    for (int i = 0; i < FIBERS; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = STACK_BYTES };
        makecontext(&fibers[i], run_fiber, 0);
    }
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&other, NULL, run_rounds, &rounds);
    for (long n = 0; n < rounds; n++) {
        run_round(0);
        pthread_barrier_wait(&turn);
        pthread_barrier_wait(&turn);
    }
    run_round(0);
}

static void forbid_clock(long n)
{
    prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
    work = spin;
    request(n, "");
}

/* A hundred calls inside each. */
static void flat(long count)
{
    work = wander;
    for (long n = 0; n < count; n++)
        request(100, "");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(long n);
    } scenarios[] = { { "spread", spread },
                      { "tail", tail },
                      { "starved", starved },
                      { "starved-early", starved_early },
                      { "shapes", shapes },
                      { "fibers", run_fibers },
                      { "keys", keys },
                      { "flat", flat },
                      { "forbid-clock", forbid_clock } };
    for (size_t i = 0; argc == 3 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) == 0) {
            scenarios[i].run(strtol(argv[2], NULL, 10) ?: argv[2][0]);
            return 0;
        }
    }
    return 2;
}
