/* System calls that no table knows, and known ones with bad arguments, get the kernel's own
 * answer. "syscall" leaves the return address in rcx and the flags in r11. */
#include "check.h"
#include <sys/mman.h>
#include <sys/syscall.h>

long call_and_note(long number, uint64_t rcx_r11_flags[3]);
extern char after_syscall[];

ASM("call_and_note:\n"
    "        mov %rdi, %rax\n"
    "        stc\n"
    "        pushf\n"
    "        pop 16(%rsi)\n"
    "        syscall\n"
    "after_syscall:\n"
    "        mov %rcx, (%rsi)\n"
    "        mov %r11, 8(%rsi)\n"
    "        ret\n");

#define CHECK_FAILS(error, ...) CHECK(syscall(__VA_ARGS__) == -1 && errno == (error))

static void one_round(void)
{
    const long unknown[] = { 400, 1000, 0x3fffffff, -2 };
    uint64_t noted[3];
    for (int i = 0; i < COUNT(unknown); i++) {
        CHECK_EQ(call_and_note(unknown[i], noted), -ENOSYS);
        CHECK_EQ(noted[0], after_syscall);
        CHECK_EQ(noted[1], noted[2]);
    }
    CHECK_EQ(call_and_note(SYS_getpid, noted), getpid());
    CHECK_EQ(noted[0], after_syscall);

    uint64_t action[4] = { 0 };
    void *nowhere = (void *)8;
    CHECK_FAILS(EFAULT, SYS_rt_sigaction, SIGUSR1, nowhere, NULL, 8);
    CHECK_FAILS(EFAULT, SYS_rt_sigaction, SIGUSR1, NULL, nowhere, 8);
    CHECK_FAILS(EINVAL, SYS_rt_sigaction, SIGUSR1, action, NULL, 4);
    CHECK_FAILS(EINVAL, SYS_rt_sigaction, SIGKILL, action, NULL, 8);
    CHECK_FAILS(EINVAL, SYS_rt_sigaction, 65, action, NULL, 8);
    CHECK_FAILS(EINVAL, SYS_rt_sigaction, 0, action, NULL, 8);
    CHECK_FAILS(EFAULT, SYS_rt_sigprocmask, SIG_BLOCK, nowhere, NULL, 8);
    CHECK_FAILS(EFAULT, SYS_rt_sigprocmask, SIG_BLOCK, NULL, nowhere, 8);
    CHECK_FAILS(EINVAL, SYS_rt_sigprocmask, 77, action, NULL, 8);
    CHECK_FAILS(EFAULT, SYS_rt_sigsuspend, nowhere, 8);
    CHECK_FAILS(EFAULT, SYS_sigaltstack, nowhere, NULL);
    CHECK_FAILS(ENOMEM, SYS_sigaltstack, &(stack_t){ .ss_sp = action, .ss_size = 32 }, NULL);
    CHECK_FAILS(EFAULT, SYS_execve, nowhere, NULL, NULL);
    CHECK_FAILS(ENOENT, SYS_execve, "/proc/self/none", NULL, NULL);
    CHECK_FAILS(EINVAL, SYS_munmap, nowhere, 4096);
    CHECK_FAILS(EINVAL, SYS_mprotect, nowhere, 4096, PROT_EXEC);
}

int main(int argc, char **argv)
{
    return run(argc, argv, one_round);
}
