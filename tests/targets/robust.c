/* What the kernel keeps for a thread stays the program's: a robust mutex whose owner died says so,
 * the FS base can be changed and read back, and setuid() reaches every thread by signal. */
#include "check.h"
#include <asm/prctl.h>
#include <sys/syscall.h>

static pthread_mutex_t mutex;
static _Atomic int stop;

/* Reads %fs:8 with the FS base at `base`, and puts the base back. */
uint64_t read_through_fs(const uint64_t *base, uint64_t usual_base);

ASM("read_through_fs:\n"
    "        mov %rsi, %r8\n"
    "        mov %rdi, %rsi\n"
    "        mov $0x1002, %edi               # ARCH_SET_FS\n"
    "        mov $158, %eax\n"
    "        syscall\n"
    "        mov %fs:8, %rdx\n"
    "        mov %r8, %rsi\n"
    "        mov $158, %eax\n"
    "        syscall\n"
    "        mov %rdx, %rax\n"
    "        ret\n");

static void *die_holding(void *unused)
{
    CHECK_EQ(pthread_mutex_lock(&mutex), 0);
    return NULL;
}

static void *bystander(void *unused)
{
    while (!stop)
        usleep(200);
    return NULL;
}

static void one_round(void)
{
    static uint64_t seed;
    join_thread(start_thread(die_holding, 0));
    CHECK_EQ(pthread_mutex_lock(&mutex), EOWNERDEAD);
    CHECK(pthread_mutex_consistent(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);

    uint64_t words[2] = { 0, next_pattern(&seed) }, base = 0;
    CHECK(syscall(SYS_arch_prctl, ARCH_GET_FS, &base) == 0);
    CHECK_EQ(read_through_fs(words, base), words[1]);

    CHECK(setuid(getuid()) == 0);
}

int main(int argc, char **argv)
{
    pthread_mutexattr_t robust;
    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    CHECK_EQ(pthread_mutex_init(&mutex, &robust), 0);
    pthread_t other = start_thread(bystander, 0);
    repeat(duration(argc, argv), one_round);
    stop = 1;
    join_thread(other);
    return ok();
}
