/* kernel.h - the runtime's only way out. It runs under the target's seccomp filter, so every system
 * call that it makes on its own behalf is listed in agent/abi/filter.c. Results are -errno on
 * failure. */
#ifndef AGENT_RUNTIME_SYS_KERNEL_H
#define AGENT_RUNTIME_SYS_KERNEL_H

#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

static inline long kernel_call(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

#define kernel(...) KERNEL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define KERNEL_PADDED(name, a, b, c, d, e, f, ...) \
    kernel_call(SYS_##name, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

static inline bool kernel_failed(long result)
{
    return (unsigned long)result >= -4095ul;
}

/* Sleeps while *word is `expected`. Returns 0, -EAGAIN, -EINTR, -ETIMEDOUT or -EFAULT. */
long futex_wait(_Atomic uint32_t *word, uint32_t expected, long timeout_us);
void futex_wake(_Atomic uint32_t *word);
int64_t clock_ns(int clock);

/* Zeroes whole pages of shared memory, and gives them back to the kernel. */
void pages_empty(void *start, size_t size);

#endif
