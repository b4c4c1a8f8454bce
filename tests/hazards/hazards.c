/* hazards NAME does one thing that a translator must survive or step aside for, and prints what it
 * saw. Most of them call before() and after() around it, which shows how far counting went. */
#include "tests/targets/check.h"

#include <asm/prctl.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <ucontext.h>

enum { THREADS = 200, SIGNAL_STACK_BYTES = 1 << 17, GETPID_OF_I386 = 20 };

static volatile long sink;

#define MARKER(name)                \
    static NOINLINE void name(void) \
    {                               \
        sink++;                     \
    }
MARKER(before)
MARKER(after)
MARKER(leaf)

static void await_file(const char *name)
{
    while (access(name, F_OK) != 0)
        usleep(1000);
}

static void create_file(const char *name)
{
    CHECK(symlink(".", name) == 0);
}

static void use_gs(void)
{
    static const long word = 42;
    long seen;
    CHECK(syscall(SYS_arch_prctl, ARCH_SET_GS, &word) == 0);
    __asm__ volatile("mov %%gs:0, %0" : "=r"(seen));
    printf("%ld\n", seen);
}

static void lock_memory(void)
{
    printf("%d\n", mlockall(MCL_CURRENT));
}

static void call_as_i386(void)
{
    long pid = GETPID_OF_I386;
    __asm__ volatile("int $0x80" : "+a"(pid) : : "r8", "r9", "r10", "r11", "memory");
    printf("%d\n", pid == getpid());
}

/* NOLINTBEGIN(clang-analyzer-*vfork,clang-analyzer-unix.Vfork): as posix_spawn's child does */
static void kill_vfork_children(void)
{
    for (int i = 0; i < 20; i++) {
        int status;
        if (vfork() == 0) {
            setitimer(ITIMER_REAL, &(struct itimerval){ .it_value.tv_usec = 500 + 300 * i }, NULL);
            for (;;)
                signal(SIGUSR1, SIG_DFL);
        }
        CHECK(wait(&status) > 0);
        printf("%d\n", WTERMSIG(status));
    }
}

static void *idle(void *unused)
{
    while (access("end", F_OK) != 0)
        usleep(1000);
    return unused;
}

/* The parent of a vfork child cannot be stopped. */
static void wait_uninterruptibly(void)
{
    pthread_t other = start_thread(idle, 0);
    create_file("ready");
    await_file("go");
    if (vfork() == 0) {
        create_file("waiting");
        await_file("end");
        _exit(0);
    }
    CHECK(wait(NULL) > 0);
    join_thread(other);
}
/* NOLINTEND(clang-analyzer-*vfork,clang-analyzer-unix.Vfork) */

static NOINLINE void crash(void)
{
    __asm__ volatile("movb $0, 0");
}

static void trace_child(void)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        crash();
    }
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        long pc = ptrace(PTRACE_PEEKUSER, child, offsetof(struct user, regs.rip), NULL);
        printf("stop %d at %+ld\n", WSTOPSIG(status), pc - (long)crash);
        ptrace(PTRACE_CONT, child, NULL, (long)WSTOPSIG(status));
    }
    printf("died of %d\n", WTERMSIG(status));
}

static pthread_barrier_t all;

static void *call_leaf(void *unused)
{
    pthread_barrier_wait(&all);
    for (int i = 0; i < 100; i++)
        leaf();
    pthread_barrier_wait(&all);
    return unused;
}

static void run_crowd(void)
{
    pthread_t threads[THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    pthread_barrier_init(&all, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], &small, call_leaf, NULL), 0);
    for (int i = 0; i < THREADS; i++)
        join_thread(threads[i]);
}

static char signal_stacks[2][SIGNAL_STACK_BYTES];
static _Atomic int handled_on = -1;
static int wake[2];

static void note_stack(int sig, siginfo_t *info, void *context)
{
    (void)sig, (void)info, (void)context;
    uintptr_t offset = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)signal_stacks;
    handled_on = offset < sizeof signal_stacks ? 1 + (int)(offset / SIGNAL_STACK_BYTES) : 0;
}

static void *block_in_read(void *unused)
{
    char byte;
    sigaltstack(&(stack_t){ signal_stacks[1], 0, SIGNAL_STACK_BYTES }, NULL);
    create_file("ready");
    CHECK(read(wake[0], &byte, 1) == 1);
    return unused;
}

static void show_signal_stacks(void)
{
    CHECK(pipe(wake) == 0);
    sigaltstack(&(stack_t){ signal_stacks[0], 0, SIGNAL_STACK_BYTES }, NULL);
    handle(SIGUSR1, note_stack, 0);
    pthread_t other = start_thread(block_in_read, 0);
    await_file("go");
    raise(SIGUSR1);
    printf("without SA_ONSTACK: %d\n", atomic_exchange(&handled_on, -1));
    handle(SIGUSR2, note_stack, SA_ONSTACK | SA_RESTART);
    pthread_kill(other, SIGUSR2);
    while (handled_on < 0)
        usleep(1000);
    printf("with it: %d\n", handled_on);
    CHECK(write(wake[1], "", 1) == 1);
    join_thread(other);
}

static NOINLINE void ping(long depth);

static NOINLINE void pong(long depth)
{
    ping(depth - 1);
    sink++;
}

static NOINLINE void ping(long depth)
{
    if (depth)
        pong(depth);
    sink++;
}

static void *descend(void *depth)
{
    ping((long)depth);
    return NULL;
}

static void recurse(void)
{
    pthread_t thread;
    pthread_attr_t large;
    pthread_attr_init(&large);
    pthread_attr_setstacksize(&large, 1 << 27);
    CHECK_EQ(pthread_create(&thread, &large, descend, (void *)atol(getenv("DEPTH") ?: "0")), 0);
    join_thread(thread);
}

static void recurse_often(void)
{
    for (int i = 0; i < THREADS; i++)
        recurse();
}

static void *call_leaf_once(void *unused)
{
    leaf();
    return unused;
}

static void start_thread_after_thread(void)
{
    for (int i = 0; i < 5000; i++)
        join_thread(start_thread(call_leaf_once, 0));
}

/* Nothing tells that such a fiber has ended, since no other ever has its stack. */
static void recurse_after_fibers(void)
{
    enum { FIBERS = 10000, STACK_BYTES = 1 << 14 };
    char *stacks = map_pages((size_t)FIBERS * STACK_BYTES, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (size_t i = 0; i < FIBERS; i++) {
        ucontext_t fiber, back;
        getcontext(&fiber);
        fiber.uc_stack = (stack_t){ .ss_sp = stacks + i * STACK_BYTES, .ss_size = STACK_BYTES };
        fiber.uc_link = &back;
        makecontext(&fiber, leaf, 0);
        swapcontext(&back, &fiber);
    }
    ping(1000);
}

/* Each function is 20 instructions at a new address. The odd ones call the one before. */
static void generate_without_end(void)
{
    enum { FUNCTIONS = 60000, BYTES = 32, NOPS = 18, NOP = 0x90, RET = 0xc3, CALL = 0xe8 };
    const uint8_t ends[2][6] = { { NOP, RET },
                                 { CALL, 256 - BYTES - NOPS - 5, 255, 255, 255, RET } };
    uint8_t *code = map_pages((size_t)FUNCTIONS * BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < FUNCTIONS; i++) {
        uint8_t *function = memset(code + i * BYTES, NOP, NOPS);
        memcpy(function + NOPS, ends[i % 2], sizeof *ends);
        ((void (*)(void))function)();
        ((void (*)(void))code)();
    }
}

/* Runs functions at ever new addresses, and takes each batch away again by cutting its file short.
 * Prints the most memory that it has had, in megabytes. */
static void generate_and_forsake(void)
{
    enum { BATCHES = 100, FUNCTIONS = 2048, BYTES = 32, NOP = 0x90, RET = 0xc3 };
    static uint8_t batch[FUNCTIONS][BYTES];
    memset(batch, NOP, sizeof batch);
    for (int i = 0; i < FUNCTIONS; i++)
        batch[i][BYTES - 1] = RET;
    for (int round = 0; round < BATCHES; round++) {
        int file = memfd_create("code", 0);
        CHECK_EQ(write(file, batch, sizeof batch), sizeof batch);
        uint8_t *code = map_pages(sizeof batch, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
        for (size_t i = 0; i < FUNCTIONS; i++)
            ((void (*)(void))(code + i * BYTES))();
        CHECK(ftruncate(file, 0) == 0 && close(file) == 0);
    }
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    printf("%ld\n", usage.ru_maxrss / 1024);
}

/* The mapping is longer than its file, whose last byte is first a return and then a nop. */
static void run_to_end_of_file(void)
{
    enum { PAGE = 4096, NOP = 0x90, RET = 0xc3 };
    int file = memfd_create("code", 0);
    CHECK(ftruncate(file, PAGE) == 0);
    uint8_t *code = map_pages(2ul * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_SHARED, file, 0);
    code[PAGE - 1] = RET;
    ((void (*)(void))(code + PAGE - 1))();
    after();
    code[PAGE - 1] = NOP;
    ((void (*)(void))(code + PAGE - 1))();
}

/* A function has a branch to its second page, which is then cut off its file. */
static void run_rest_of_file(void)
{
    enum { PAGE = 4096, CALLS = 100000, RET = 0xc3 };
    const uint8_t head[] = { 0x85, 0xff, 0x0f, 0x85, 0xf8, 0x0f, 0, 0, RET }; /* test edi; jnz */
    const int kinds[] = { MAP_SHARED, MAP_PRIVATE };
    for (int i = 0; i < COUNT(kinds); i++) {
        int file = memfd_create("code", 0);
        CHECK(write(file, head, sizeof head) > 0 && pwrite(file, &(uint8_t){ RET }, 1, PAGE) > 0);
        void (*function)(int) = map_pages(2ul * PAGE, PROT_READ | PROT_EXEC, kinds[i], file, 0);
        for (int call = 0; call < CALLS; call++)
            function(call % 2);
        CHECK(ftruncate(file, PAGE) == 0);
        function(0);
        CHECK(mprotect(function, 2ul * PAGE, PROT_READ | PROT_EXEC) == 0);
        function(0);
    }
}

static void *sleep_for_ever(void *unused)
{
    for (;;)
        pause();
    return NULL;
}

static void *exec_once_traced(void *unused)
{
    char status[1024] = "";
    int first_thread = open("/proc/self/status", O_RDONLY);
    create_file("ready");
    do
        CHECK(pread(first_thread, status, sizeof status - 1, 0) > 0);
    while (strstr(status, "TracerPid:\t0\n"));
    execl("/proc/self/exe", "hazards", "await-end", NULL);
    fail("exec failed: %s", strerror(errno));
}

/* The last thread execs when the first has been seized, with many between them still to go. */
static void exec_while_seized(void)
{
    for (int i = 0; i < 5 * THREADS; i++)
        start_thread(sleep_for_ever, 0);
    start_thread(exec_once_traced, 0);
    sleep_for_ever(NULL);
}

static void *exec_again(void *unused)
{
    if (access("end", F_OK) == 0)
        exit(puts("ok") < 0);
    /* Not by /proc: looking up a thread during its exec can leave its entry there wrong for good.
     */
    execl("./hazards", "hazards", "exec-on-and-on", NULL);
    fail("exec failed: %s", strerror(errno));
}

/* Each exec gives its thread the id of the first, which has ended. */
static void exec_on_and_on(void)
{
    start_thread(exec_again, 0);
    pthread_exit(NULL);
}

static int linger(void *unused)
{
    return usleep(30000) + !!unused;
}

/* A child keeps each program's memory alive for a while after the exec. */
static void exec_and_linger(void)
{
    static char stack[1 << 16] __attribute__((aligned(16)));
    if (access("end", F_OK) == 0)
        return;
    signal(SIGCHLD, SIG_IGN);
    CHECK(clone(linger, stack + sizeof stack, CLONE_VM | SIGCHLD, NULL) > 0);
    usleep(3000);
    execl("./hazards", "hazards", "exec-and-linger", NULL);
    fail("exec failed: %s", strerror(errno));
}

static void *exec_script(void *unused)
{
    execl("./script", "script", NULL);
    fail("exec failed: %s", strerror(errno));
}

/* A child's lease on the script's interpreter holds up the exec, which keeps tracers waiting. */
static void exec_slowly(void)
{
    if (fork() == 0) {
        signal(SIGIO, SIG_IGN);
        int file = open("interpreter", O_RDONLY);
        CHECK(fcntl(file, F_SETLEASE, F_WRLCK) == 0);
        create_file("leased");
        while (fcntl(file, F_GETLEASE) == F_WRLCK)
            usleep(1000);
        create_file("ready");
        await_file("go");
        _exit(0);
    }
    await_file("leased");
    start_thread(exec_script, 0);
    pthread_exit(NULL);
}

static void await_end(void)
{
    create_file("waiting");
    await_file("end");
}

static void spin(void)
{
    create_file("ready");
    for (;;)
        leaf();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } hazards[] = {
        { "gs", use_gs },
        { "mlockall", lock_memory },
        { "int80", call_as_i386 },
        { "vfork-killed", kill_vfork_children },
        { "uninterruptible", wait_uninterruptibly },
        { "traced-child", trace_child },
        { "crowd", run_crowd },
        { "signal-stacks", show_signal_stacks },
        { "recurse", recurse },
        { "recurse-after-fibers", recurse_after_fibers },
        { "thread-after-thread", start_thread_after_thread },
        { "recurse-often", recurse_often },
        { "exec-while-seized", exec_while_seized },
        { "exec-on-and-on", exec_on_and_on },
        { "exec-and-linger", exec_and_linger },
        { "exec-slowly", exec_slowly },
        { "generate", generate_without_end },
        { "forsake", generate_and_forsake },
        { "end-of-file", run_to_end_of_file },
        { "rest-of-file", run_rest_of_file },
        { "await-end", await_end },
        { "spin", spin },
    };
    for (int i = 0; argc == 2 && i < COUNT(hazards); i++) {
        if (strcmp(argv[1], hazards[i].name) != 0)
            continue;
        before();
        hazards[i].run();
        after();
        return ok();
    }
    return 2;
}
