/* Each release takes the blame for what all the lock's waiters have waited since the one before. So
 * a queue that has built up behind a slow holder is that holder's, and not that of the quick ones
 * that then hand the lock on. What a waiter spends after the last release goes to that one too. */
#include "agent/runtime/watch/locks.h"

#include <linux/futex.h>
#include <time.h>

#include "agent/runtime/count/landing.h"
#include "agent/runtime/ledger/blocks.h"
#include "agent/runtime/ledger/trails.h"
#include "agent/runtime/sys/kernel.h"
#include "agent/runtime/sys/map.h"

enum { SYSCALL_BYTES = 2, MUTEX_CONTENDED = 2, LOCK_PI2 = 13 }; /* older headers lack the last */

static struct futex_bucket *bucket_of(uint64_t futex)
{
    return &ledger()->futexes[hash_word(futex) % FUTEX_BUCKETS];
}

/* A thread that was blocked when it arrived has yet to find its frames. */
static uint32_t trail_here(struct thread_area *area)
{
    if (!landing_here(area) || calls_function(area)->variant == VARIANT_STANDBY)
        return 0;
    return trail_to(area, frame_top(area),
                    function_place(calls_function(area), area->live->app_pc - SYSCALL_BYTES));
}

/* When rows run short, new locks are no longer told apart. */
static uint32_t row_of_wait(const struct ledger_thread *waiter, uint32_t release)
{
    uint32_t head = row_head(ROW_WAIT, waiter->wait_trail), detail = release | waiter->wait_flags;
    uint32_t row = row_find(head, detail, waiter->futex);
    if (row || rows_exceed(4))
        return row ?: row_for(head, detail, 0);
    return row_add(&(struct ledger_row){ .head = head,
                                         .detail = detail,
                                         .subject = waiter->futex,
                                         .blocks = { blocks_locate(waiter->futex) } });
}

static void charge(struct ledger_thread *waiter, int64_t now_ns, int64_t next_ns)
{
    int64_t *flows = row_at(waiter->wait_row)->flows;
    int64_t waited_ns = now_ns - atomic_exchange(&waiter->since_ns, next_ns);
    __atomic_fetch_add(&flows[FLOW_WAIT_NS], waited_ns > 0 ? waited_ns : 0, __ATOMIC_RELAXED);
    __atomic_fetch_add(&flows[FLOW_BLAME_NS], now_ns - waiter->unblamed_since_ns, __ATOMIC_RELAXED);
    waiter->unblamed_since_ns = now_ns;
}

static void release(struct thread_area *area, uint64_t futex, uint32_t flags)
{
    struct futex_bucket *bucket = bucket_of(futex);
    if (!bucket->waiters)
        return;
    uint32_t releaser = trail_here(area) | flags;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    bool locked = ledger_lock(&bucket->lock);
    for (struct ledger_thread *waiter = bucket->waiters; waiter; waiter = waiter->next_waiter) {
        if (waiter->futex != futex || waiter->unblamed_since_ns > now_ns)
            continue;
        if (!waiter->wait_row ||
            row_at(waiter->wait_row)->detail != (releaser | waiter->wait_flags))
            waiter->wait_row = row_of_wait(waiter, releaser);
        charge(waiter, now_ns, now_ns);
    }
    ledger_unlock(&bucket->lock, locked);
}

static bool begin_wait(struct thread_area *area, uint64_t futex, uint32_t flags)
{
    struct ledger_thread *self = ledger_thread(area->number);
    struct futex_bucket *bucket = bucket_of(futex);
    uint32_t trail = trail_here(area);
    if (!trail || row_at(trail)->idle || calls_function(area)->variant != VARIANT_COUNT)
        return false;
    self->futex = futex;
    self->wait_trail = trail;
    self->wait_flags = flags;
    self->wait_row = 0;
    self->since_ns = self->unblamed_since_ns = clock_ns(CLOCK_MONOTONIC);

    bool locked = ledger_lock(&bucket->lock);
    if ((self->next_waiter = bucket->waiters))
        self->next_waiter->waiter_link = &self->next_waiter;
    self->waiter_link = (struct ledger_thread **)&bucket->waiters;
    bucket->waiters = self;
    ledger_unlock(&bucket->lock, locked);
    return true;
}

/* A call that fails with EAGAIN found the lock free again, and never slept. */
void locks_after_wait(struct thread_area *area)
{
    struct ledger_thread *self = ledger_thread(area->number);
    struct futex_bucket *bucket = bucket_of(self->futex);
    bool locked = ledger_lock(&bucket->lock);
    if ((*self->waiter_link = self->next_waiter))
        self->next_waiter->waiter_link = self->waiter_link;
    ledger_unlock(&bucket->lock, locked);
    if (self->wait_row || (int64_t)area->live->general[RAX] != -EAGAIN) {
        int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
        self->wait_row = self->wait_row ?: row_of_wait(self, 0);
        charge(self, now_ns, 0);
    }
    self->since_ns = 0;
}

bool locks_before_syscall(struct thread_area *area)
{
    const uint64_t *general = area->live->general;
    uint32_t value = general[RDX];
    if ((int32_t)general[RAX] != SYS_futex || !(process.config.events & EVENTS_LOCKS) ||
        area->vfork_child)
        return false;
    switch ((int)general[RSI] & FUTEX_CMD_MASK) {
    case FUTEX_WAIT:
        return begin_wait(area, general[RDI], value == MUTEX_CONTENDED ? WAIT_LIKE_MUTEX : 0);
    case FUTEX_WAIT_BITSET:
    case FUTEX_LOCK_PI:
    case LOCK_PI2:
        return begin_wait(area, general[RDI], 0);
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
        release(area, general[RDI], value > 1 ? WAIT_ALL_WOKEN : 0);
        return false;
    case FUTEX_UNLOCK_PI:
        release(area, general[RDI], 0);
        return false;
    default:
        return false;
    }
}
