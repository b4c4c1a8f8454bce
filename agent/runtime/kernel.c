/* What the runtime has in place of a C library. */
#include "agent/runtime/kernel.h"

#include <linux/futex.h>
#include <signal.h>
#include <time.h>

#include "agent/runtime/control.h"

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

enum { UNLOCKED, LOCKED, CONTENDED };

void lock_acquire(_Atomic uint32_t *lock)
{
    for (int spins = 0; spins < 100; spins++) {
        uint32_t expected = UNLOCKED;
        if (*lock == UNLOCKED && atomic_compare_exchange_strong(lock, &expected, LOCKED))
            return;
        __builtin_ia32_pause();
    }
    /* No timeout: one would replace the state that restart_syscall needs for the program. */
    while (atomic_exchange(lock, CONTENDED) != UNLOCKED)
        kernel(futex, lock, FUTEX_WAIT_PRIVATE, CONTENDED);
}

void lock_release(_Atomic uint32_t *lock)
{
    if (atomic_exchange(lock, UNLOCKED) == CONTENDED)
        kernel(futex, lock, FUTEX_WAKE_PRIVATE, 1);
}

/* rt_sigprocmask copies its argument in before it rejects an unknown operation. */
static bool word_is_readable(uint64_t address)
{
    return kernel(rt_sigprocmask, -1, address & -8ull, 0, 8) == -EINVAL;
}

static bool word_is_writable(uint64_t address)
{
    return kernel(rt_sigprocmask, SIG_BLOCK, 0, address, 8) == 0;
}

bool app_readable(uint64_t address, size_t size)
{
    if (address < PAGE_BYTES || address + size < address)
        return false;
    for (uint64_t at = address; at < address + size; at = (at | (PAGE_BYTES - 1)) + 1)
        if (!word_is_readable(at))
            return false;
    return true;
}

bool app_writable(uint64_t address, size_t size)
{
    if (address < PAGE_BYTES || address + size < address || size < 8)
        return false;
    uint64_t last = address + size - 8;
    for (uint64_t at = address; at < last; at += PAGE_BYTES)
        if (!word_is_writable(at))
            return false;
    return word_is_writable(last);
}

bool app_read(void *into, uint64_t address, size_t size)
{
    return app_readable(address, size) && memcpy(into, (const void *)address, size);
}

bool app_write(uint64_t address, const void *from, size_t size)
{
    return app_writable(address, size) && memcpy((void *)address, from, size);
}

/* Most copies are of an instruction or a small structure, for which `rep` starts too slowly. */
enum { REP_THRESHOLD = 256 };
typedef uint64_t __attribute__((may_alias, aligned(1))) any_word;

void *memcpy(void *restrict into, const void *restrict from, size_t size)
{
    uint8_t *to = into;
    const uint8_t *source = from;
    if (size >= REP_THRESHOLD) {
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(source), "+c"(size) : : "memory");
        return into;
    }
    for (; size >= 8; size -= 8, to += 8, source += 8)
        *(any_word *)to = *(const any_word *)source;
    while (size--)
        *to++ = *source++;
    return into;
}

void *memmove(void *into, const void *from, size_t size)
{
    uint8_t *to = into;
    const uint8_t *source = from;
    for (size_t i = 0; i < size; i++) {
        size_t at = to < source ? i : size - 1 - i;
        to[at] = source[at];
    }
    return into;
}

void *memset(void *into, int byte, size_t size)
{
    uint8_t *to = into;
    if (size >= 4ul * REP_THRESHOLD) {
        __asm__ volatile("rep stosb" : "+D"(to), "+c"(size) : "a"(byte) : "memory");
        return into;
    }
    for (; size >= 8; size -= 8, to += 8)
        *(any_word *)to = (uint8_t)byte * 0x0101010101010101ull;
    while (size--)
        *to++ = byte;
    return into;
}

int memcmp(const void *a, const void *b, size_t size)
{
    const uint8_t *left = a, *right = b;
    for (size_t i = 0; i < size; i++)
        if (left[i] != right[i])
            return left[i] - right[i];
    return 0;
}
