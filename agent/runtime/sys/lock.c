#include "agent/runtime/sys/lock.h"

#include <linux/futex.h>

#include "agent/runtime/sys/kernel.h"

enum { CONTENDED = 1, SPINS = 200 };

static bool try(lock_word *lock, uint32_t word)
{
    uint32_t free = 0;
    return *lock == free && atomic_compare_exchange_strong(lock, &free, word);
}

void lock_acquire(lock_word *lock, uint32_t holder)
{
    for (int spins = 0; spins < SPINS; spins++) {
        if (try(lock, holder << 1))
            return;
        __builtin_ia32_pause();
    }
    /* No timeout: one would replace the state that restart_syscall needs for the program. */
    while (!try(lock, holder << 1 | CONTENDED)) {
        uint32_t word = *lock;
        if (word && atomic_compare_exchange_strong(lock, &word, word | CONTENDED))
            kernel(futex, lock, FUTEX_WAIT_PRIVATE, word | CONTENDED);
    }
}

void lock_release(lock_word *lock)
{
    if (atomic_exchange(lock, 0) & CONTENDED)
        kernel(futex, lock, FUTEX_WAKE_PRIVATE, 1);
}

bool lock_inherit(lock_word *lock, uint32_t holder)
{
    if (*lock >> 1 == holder)
        return true;
    kernel(futex, lock, FUTEX_WAKE_PRIVATE, INT32_MAX);
    return false;
}
