/* clone3 and clone without the C library: a thread on a stack of its own, a process on a copy of
 * ours, and a vfork child. Each starts with the parent's registers, and its id is cleared at exit.
 */
#include "check.h"
#include <linux/futex.h>
#include <linux/sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    THREAD = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_CLEARTID
};
static char stack[32768] __attribute__((aligned(16)));
static volatile int alive;
volatile uint64_t child_rsp, child_r12;

/* The child notes its rsp and r12, and exits with status 9. */
long raw_clone(long first, long second, long number, volatile int *child_tid, uint64_t r12);

ASM("raw_clone:\n"
    "        push %r12\n"
    "        mov %r8, %r12\n"
    "        mov %rdx, %rax\n"
    "        mov %rcx, %r10\n"
    "        syscall\n"
    "        test %rax, %rax\n"
    "        jz 1f\n"
    "        pop %r12\n"
    "        ret\n"
    "1:      mov %rsp, child_rsp(%rip)\n"
    "        mov %r12, child_r12(%rip)\n"
    "        mov $9, %edi\n"
    "        mov $60, %eax\n"
    "        syscall\n");

static long start(int new_call, uint64_t flags, int signal, uint64_t r12)
{
    char *base = flags & CLONE_VM ? stack : NULL;
    size_t size = base ? sizeof stack : 0;
    struct clone_args args = { .flags = flags,
                               .child_tid = (uintptr_t)&alive,
                               .exit_signal = signal,
                               .stack = (uintptr_t)base,
                               .stack_size = size };
    child_rsp = child_r12 = 0;
    alive = 1;
    long id = new_call ? raw_clone((long)&args, sizeof args, SYS_clone3, NULL, r12)
                       : raw_clone(flags | signal, (long)base + size, SYS_clone, &alive, r12);
    CHECK(id > 0);
    return id;
}

static void reap(pid_t pid)
{
    int status;
    CHECK_EQ(waitpid(pid, &status, __WALL), pid);
    CHECK_EQ(status, W_EXITCODE(9, 0));
}

static void one_round(void)
{
    static uint64_t seed;
    for (int new_call = 0; new_call < 2; new_call++) {
        uint64_t r12 = next_pattern(&seed);
        start(new_call, THREAD, 0, r12);
        while (alive)
            syscall(SYS_futex, &alive, FUTEX_WAIT, 1, NULL);
        CHECK_EQ(child_rsp, stack + sizeof stack);
        CHECK_EQ(child_r12, r12);

        reap(start(new_call, 0, SIGCHLD, r12));
        CHECK_EQ(child_r12, 0);

        pid_t pid = start(new_call, CLONE_VM | CLONE_VFORK, SIGCHLD, r12);
        CHECK_EQ(child_r12, r12);
        reap(pid);
    }
    CHECK_EQ(raw_clone(8, sizeof(struct clone_args), SYS_clone3, NULL, 0), -EFAULT);
}

int main(int argc, char **argv)
{
    if (syscall(SYS_clone3, NULL, 0) == -1 && errno == ENOSYS)
        return skip();
    return run(argc, argv, one_round);
}
