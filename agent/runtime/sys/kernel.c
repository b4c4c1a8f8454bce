#include "agent/runtime/sys/kernel.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <time.h>

#include "agent/runtime/sys/string.h"

long futex_wait(_Atomic uint32_t *word, uint32_t expected, long timeout_us)
{
    struct timespec timeout = { timeout_us / 1000000, timeout_us % 1000000 * 1000 };
    return kernel(futex, word, FUTEX_WAIT, expected, &timeout);
}

void futex_wake(_Atomic uint32_t *word)
{
    kernel(futex, word, FUTEX_WAKE, INT32_MAX);
}

int64_t clock_ns(int clock)
{
    struct timespec now = { 0 };
    kernel(clock_gettime, clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

void pages_empty(void *start, size_t size)
{
    if (kernel(madvise, start, size, MADV_REMOVE) != 0)
        memset(start, 0, size);
}
