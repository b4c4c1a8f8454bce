/* A target whose code changes, and that forks. It takes commands as puppet.c does. The current code
 * is a function that returns a number, which each command that makes such a function is given.
 *
 *   load N       that of ./libN.so, in place of the last library
 *   patch N      writes N into the current code, and protects it again
 *   generate N   in writable memory          map N      in a file without a name
 *   call N       calls it N times, and answers with the sum of its results
 *   fork N       N children, four at a time: the k-th makes k calls of unit_of_work()
 *   crowd N      in each of 12 threads, generates and runs N functions, with a unit_of_work() each
 *   vary N       N children, each with code of its own; answers how many ran the right code
 *   cull N       N times: patches the code, kills one child at birth, and has another run it;
 *                answers how many ran the right code
 */
#include "tests/targets/check.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/wait.h>

enum { PAGE = 4096, AT_ONCE = 4, MOV_EAX = 0xb8, RET = 0xc3 };
static uint8_t *current;

NOINLINE long unit_of_work(long value)
{
    return 3 * value;
}

static long call(long count)
{
    long sum = 0;
    while (count--)
        sum += ((int (*)(void))current)();
    return sum;
}

static long load(long number)
{
    static void *library;
    char path[32];
    snprintf(path, sizeof path, "./lib%ld.so", number);
    CHECK(!library || dlclose(library) == 0);
    CHECK((library = dlopen(path, RTLD_NOW)) != NULL);
    return (long)(current = dlsym(library, "number"));
}

static void write_code(uint8_t *code, long number)
{
    code[0] = MOV_EAX;
    memcpy(code + 1, &number, sizeof(int));
    code[1 + sizeof(int)] = RET;
}

static long patch(long number)
{
    uint8_t *page = current - (uintptr_t)current % PAGE;
    CHECK(mprotect(page, PAGE, PROT_READ | PROT_WRITE) == 0);
    write_code(current, number);
    return mprotect(page, PAGE, PROT_READ | PROT_EXEC);
}

static long generate(long number)
{
    static uint8_t *page;
    if (!page)
        page = mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                    0);
    write_code(current = page, number);
    return 0;
}

static long map(long number)
{
    static uint8_t *page;
    static int file;
    uint8_t code[8] = { 0 };
    write_code(code, number);
    file = file ?: memfd_create("code", 0);
    CHECK(pwrite(file, code, sizeof code, 0) == sizeof code);
    current = page =
        mmap(page, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | (page ? MAP_FIXED : 0), file, 0);
    return 0;
}

static void *work(void *count)
{
    static volatile long sum;
    for (long i = 0; i < (long)count; i++)
        sum += unit_of_work(i);
    return NULL;
}

/* There are several ways to end, and not all leave something to be used again. */
static bool work_and_end(long k)
{
    if (k % 5 == 0)
        join_thread(start_thread(work, k));
    else
        work((void *)k);
    if (k % 31 == 0)
        execl("/bin/true", "true", NULL);
    if (k % 37 == 0)
        raise(SIGKILL);
    return true;
}

static bool run_own_code(long k)
{
    long number = k % 2 ? 1 + k / 2 % 2 : k;
    (k % 2 ? load : k % 6 == 0 ? generate : k % 6 == 2 ? patch : map)(number);
    return call(10000) == 10000 * number;
}

static long fork_children(long count, bool (*child)(long k))
{
    long succeeded = 0;
    for (long k = 1; k < count + AT_ONCE; k++) {
        int status;
        if (k <= count && fork() == 0)
            _exit(!child(k));
        if (k >= AT_ONCE)
            succeeded += wait(&status) > 0 && (status == 0 || status == SIGKILL);
    }
    return succeeded;
}

static long fork_workers(long count)
{
    return fork_children(count, work_and_end);
}

static long vary(long count)
{
    return fork_children(count, run_own_code);
}

/* The pauses vary, so that some children die at each stage of their start. */
static long cull(long count)
{
    long succeeded = 0;
    for (long k = 1; k <= count; k++) {
        int status;
        patch(k);
        pid_t doomed = fork();
        if (doomed == 0)
            _exit(pause());
        usleep(k % 20 * 20);
        CHECK(doomed > 0 && kill(doomed, SIGKILL) == 0 && wait(NULL) == doomed);
        usleep(2000);
        if (fork() == 0)
            _exit(call(1) != k);
        succeeded += wait(&status) > 0 && status == 0;
    }
    return succeeded;
}

static void *generate_and_run(void *count)
{
    enum { BRANCHES = 40 };
    static const uint8_t branch[] = { 0xff, 0xc0, 0x74, 0x00 }; /* inc eax; jz to what follows */
    uint8_t *code =
        map_pages(PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long i = 0; i < (long)count; i++) {
        uint8_t *end = code + 1 + sizeof(int);
        write_code(code, i);
        for (int j = 0; j < BRANCHES; j++)
            end = mempcpy(end, branch, sizeof branch);
        *end = RET;
        CHECK_EQ(unit_of_work(((int (*)(void))code)()), 3 * (i + BRANCHES));
        sched_yield();
    }
    return NULL;
}

static long crowd(long count)
{
    pthread_t threads[12];
    for (int i = 0; i < COUNT(threads); i++)
        threads[i] = start_thread(generate_and_run, count);
    for (int i = 0; i < COUNT(threads); i++)
        join_thread(threads[i]);
    return COUNT(threads) * count;
}

int main(void)
{
    static const struct {
        const char *name;
        long (*run)(long);
    } commands[] = { { "load", load }, { "patch", patch }, { "generate", generate },
                     { "map", map },   { "call", call },   { "fork", fork_workers },
                     { "vary", vary }, { "crowd", crowd }, { "cull", cull } };
    for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        long answer = 0;
        for (int i = 0; i < COUNT(commands); i++)
            if (strncmp(line, commands[i].name, strlen(commands[i].name)) == 0)
                answer = commands[i].run(strtol(line + strlen(commands[i].name), NULL, 10));
        printf("%ld\n", answer);
    }
    return 0;
}
