#include "agent/runtime/ledger/rows.h"

#include <stdatomic.h>

#include "agent/runtime/cache/sequences.h"
#include "agent/runtime/sys/ask.h"
#include "agent/runtime/sys/map.h"

enum { ROWS_PER_CHARGE = PAGE_BYTES / sizeof(struct ledger_row) };

static _Atomic uint32_t *bucket_of(uint32_t head, uint32_t detail, uint64_t subject)
{
    uint64_t hash = hash_word((uint64_t)hash_word(subject + ((uint64_t)detail << 24)) << 29 ^ head);
    return (_Atomic uint32_t *)in_arena(process.layout.ledger_buckets) +
           (hash * process.layout.ledger_bucket_count >> 32);
}

uint32_t row_find(uint32_t head, uint32_t detail, uint64_t subject)
{
    uint32_t number = *bucket_of(head, detail, subject);
    for (; number; number = row_at(number)->next) {
        const struct ledger_row *row = row_at(number);
        if (row->head == head && row->detail == detail && row->subject == subject)
            break;
    }
    return number;
}

uint32_t row_add(const struct ledger_row *wanted)
{
    if (rows_exceed(8)) {
        process_leave(LEAVE_MEMORY_CAP, 0);
        return 0;
    }
    uint32_t number = atomic_fetch_add(&ledger()->last_row, 1) + 1;
    if (number == 1)
        process_charge(process.layout.ledger_bucket_count * (int64_t)sizeof number);
    if (number % ROWS_PER_CHARGE == 1)
        process_charge(PAGE_BYTES);

    struct ledger_row *row = row_at(number);
    row->detail = wanted->detail;
    row->subject = wanted->subject;
    row->flows[0] = wanted->flows[0]; /* a trail's site and anchor */
    row->blocks[0] = wanted->blocks[0];
    row->blocks[1] = wanted->blocks[1];
    atomic_store_explicit(&row->head, wanted->head, memory_order_release);
    _Atomic uint32_t *bucket = bucket_of(wanted->head, wanted->detail, wanted->subject);
    for (row->next = *bucket; !atomic_compare_exchange_weak(bucket, &row->next, number);)
        ;
    return number;
}

uint32_t row_for(uint32_t head, uint32_t detail, uint64_t subject)
{
    return row_find(head, detail, subject)
               ?: row_add(
                      &(struct ledger_row){ .head = head, .detail = detail, .subject = subject });
}

/* The thread may be inside a restartable sequence. A kernel need not take a sleep in a system call
 * for a preemption, since no sequence makes one: see x86/guard.h. */
static void disarm_sequence(void)
{
    struct thread_area *area;
    __asm__("mov %%gs:%c1, %0" : "=r"(area) : "i"(AREA(self)));
    sequences_preempt(area, &(uint64_t){ 0 });
}

/* Nobody wakes a waiter, so that a release is a plain store. One that has spun in vain sleeps: the
 * holder has lost its processor. */
__attribute__((noinline)) void ledger_await(lock_word *lock)
{
    enum { SPINS = 200, NAP_US = 20 };
    for (unsigned spins = 0; *lock || atomic_exchange(lock, true); spins++) {
        if (spins < SPINS) {
            __builtin_ia32_pause();
            continue;
        }
        sleep_while(lock, true, NAP_US, true);
        disarm_sequence();
    }
}
