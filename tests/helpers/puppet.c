/* A target that does as it is told: a command a line on stdin, one line of answer on stdout.
 * Two threads check their own arithmetic all the while, under a timer's signal on an alternate
 * stack, so that a switch at any instant has something to break. Any difference ends the process.
 *
 *   work N       calls unit_of_work() N times       state      what the kernel holds for us
 *   generate N   runs N functions of new code       exhaust    takes all the address space left
 *   scribble N   overwrites shared memory, seed N   crash      dereferences null
 *   threads N    starts N threads that sleep        quit */
#include "tests/targets/check.h"

#include <sys/resource.h>
#include <sys/time.h>

enum { PAGE = 4096, CHECKERS = 2 };
static _Atomic long laps[CHECKERS], ticks;
static _Atomic uint64_t checker_state[CHECKERS];

NOINLINE long unit_of_work(long value)
{
    return 3 * value;
}

static void tick(int sig, siginfo_t *info, void *context)
{
    (void)sig, (void)info, (void)context;
    ticks++;
}

static uint64_t digest(uint64_t sum, uint64_t value)
{
    sum ^= value;
    return next_pattern(&sum);
}

/* The calling thread's signal mask and alternate stack. */
static uint64_t thread_state(void)
{
    stack_t stack;
    CHECK(sigaltstack(NULL, &stack) == 0);
    uint64_t sum = digest(digest((uintptr_t)stack.ss_sp, stack.ss_size), stack.ss_flags);
    for (int sig = 1; sig <= SIGRTMAX; sig++)
        sum = digest(sum, is_blocked(sig));
    return sum;
}

static void *checker(void *argument)
{
    static char stacks[CHECKERS][1 << 16];
    long index = (long)argument;
    sigset_t mask;
    sigfillset(&mask);
    if (index == 0) {
        sigdelset(&mask, SIGALRM);
        CHECK(sigaltstack(&(stack_t){ .ss_sp = stacks[0], .ss_size = 1 << 16 }, NULL) == 0);
    }
    CHECK_EQ(pthread_sigmask(SIG_SETMASK, &mask, NULL), 0);
    for (;; laps[index]++) {
        volatile double half = 0;
        long whole = 0;
        for (long i = 1; i <= 4000; i++, half += 0.5)
            whole += i;
        CHECK(whole == 8002000 && half == 2000);
        checker_state[index] = thread_state();
        usleep(2000);
    }
    return NULL;
}

/* Also proves that the other threads and the timer are alive. */
static long state(long unused)
{
    long first_tick = ticks;
    uint64_t sum = thread_state() + unused;
    for (int i = 0; i < CHECKERS; i++) {
        for (long lap = laps[i]; laps[i] < lap + 2 || ticks == first_tick;)
            usleep(500);
        sum = digest(sum, checker_state[i]);
    }
    for (int sig = 1; sig <= SIGRTMAX; sig++) {
        struct sigaction action = { 0 };
        sigaction(sig, NULL, &action);
        sum = digest(digest(sum, (uintptr_t)action.sa_handler), action.sa_flags);
        sum = digest(digest(sum, (uintptr_t)action.sa_restorer), action.sa_mask.__val[0]);
    }
    return (long)sum;
}

static long work(long count)
{
    long sum = 0;
    for (long i = 0; i < count; i++)
        sum += unit_of_work(i);
    CHECK_EQ(sum, 3 * count * (count - 1) / 2);
    return count;
}

static long generate(long count)
{
    enum { SIZE = 8 };
    uint8_t *code =
        map_pages(count * SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; i < count; i++) {
        uint64_t return_i = 0xc300000000b8 | (uint64_t)i << 8; /* mov $i, %eax; ret */
        memcpy(code + (long)i * SIZE, &return_i, SIZE);
    }
    CHECK(mprotect(code, count * SIZE, PROT_READ | PROT_EXEC) == 0);
    for (long i = 0; i < count; i++)
        CHECK_EQ(((int (*)(void))(code + i * SIZE))(), i);
    return count;
}

static long exhaust(long unused)
{
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){ PAGE, PAGE }) == 0);
    return unused;
}

/* The program maps nothing shared, so whatever is shared and writable is the profiler's. */
static long scribble(long seed)
{
    char line[512], permissions[5];
    uint64_t random = seed, start, end;
    long hits = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps);
    while (fgets(line, sizeof line, maps)) {
        CHECK_EQ(sscanf(line, "%lx-%lx %4s", &start, &end, permissions), 3);
        if (strcmp(permissions, "rw-s") != 0)
            continue;
        unsigned char *resident = calloc((end - start) / PAGE, 1);
        CHECK(resident && mincore((void *)start, end - start, resident) == 0);
        for (uint64_t page = 0; page < (end - start) / PAGE; page++) {
            for (int i = 0; i < 8 && resident[page] & 1; i++, hits++) {
                uint64_t *words = (uint64_t *)(start + page * PAGE);
                uint64_t value = next_pattern(&random);
                words[next_pattern(&random) % (PAGE / 8)] = value >> next_pattern(&random) % 64;
            }
        }
        free(resident);
    }
    fclose(maps);
    return hits;
}

static void *sleeper(void *unused)
{
    work(100);
    for (;;)
        pause();
    return unused;
}

static long threads(long count)
{
    for (long i = 0; i < count; i++)
        start_thread(sleeper, 0);
    return count;
}

static long crash(long address)
{
    return *(volatile long *)address;
}

static long quit(long status)
{
    exit((int)status);
}

static const struct {
    const char *name;
    long (*run)(long argument);
} commands[] = {
    { "work", work },         { "state", state }, { "generate", generate }, { "exhaust", exhaust },
    { "scribble", scribble }, { "crash", crash }, { "threads", threads },   { "quit", quit },
};

int main(void)
{
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    CHECK(sigprocmask(SIG_BLOCK, &alarm_only, NULL) == 0);
    CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 }) == 0);
    signal(SIGPIPE, SIG_IGN);
    handle(SIGALRM, tick, SA_ONSTACK | SA_RESTART);
    for (int i = 0; i < CHECKERS; i++)
        start_thread(checker, i);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 2000 }, { 0, 2000 } }, NULL) == 0);

    for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        size_t length = strcspn(line, " \n");
        for (int i = 0; i < COUNT(commands); i++)
            if (strncmp(commands[i].name, line, length) == 0)
                printf("%ld\n", commands[i].run(strtol(line + length, NULL, 10)));
    }
    fail("reading a command failed: %s", strerror(errno));
}
