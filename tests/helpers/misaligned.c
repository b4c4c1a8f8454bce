/* misaligned sets the alignment check flag and reads an odd address. It exits with 0 if that
 * faults. */
#include "tests/targets/check.h"

#include <sys/syscall.h>

static void on_fault(int signal)
{
    __asm__ volatile("syscall" : : "a"(SYS_exit_group), "D"(signal != SIGBUS));
}

int main(void)
{
    static uint64_t words[2];
    signal(SIGBUS, on_fault);
    __asm__ volatile("lea -128(%%rsp), %%rsp; pushfq; orq $0x40000, (%%rsp); popfq;"
                     "mov 1(%0), %%rax;"
                     "pushfq; xorq $0x40000, (%%rsp); popfq; lea 128(%%rsp), %%rsp"
                     :
                     : "r"(words)
                     : "rax", "cc", "memory");
    return 1;
}
