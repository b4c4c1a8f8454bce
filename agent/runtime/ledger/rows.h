/* rows.h - finding and adding the rows of the ledger (see agent/abi/ledger.h). It takes no lock.
 * Two threads may add the same row at once, which does no harm. */
#ifndef AGENT_RUNTIME_LEDGER_ROWS_H
#define AGENT_RUNTIME_LEDGER_ROWS_H

#include <stdatomic.h>

#include "agent/runtime/sys/process.h"

static inline struct ledger *ledger(void)
{
    return in_arena(process.layout.ledger);
}

static inline struct ledger_thread *ledger_thread(uint32_t area_number)
{
    return &ledger()->threads[area_number];
}

static inline struct ledger_row *row_at(uint32_t number)
{
    return (struct ledger_row *)in_arena(process.layout.ledger_rows) + number;
}

/* Whether more than this many eighths of the rows are taken. */
static inline bool rows_exceed(unsigned eighths)
{
    return ledger()->last_row > process.layout.max_ledger_rows / 8 * eighths;
}

static inline uint32_t row_head(enum row_kind kind, uint32_t trail)
{
    return kind << ROW_BITS | trail;
}

/* The row with that head, detail and subject; or 0. */
uint32_t row_find(uint32_t head, uint32_t detail, uint64_t subject);
/* Adds a copy. If there is no room it returns 0, and the process leaves. */
uint32_t row_add(const struct ledger_row *row);
/* The two together, for a row that begins with zeroes. */
uint32_t row_for(uint32_t head, uint32_t detail, uint64_t subject);

void ledger_await(lock_word *lock);

/* The ledger's locks are held for a few instructions. A lone thread needs none: only it could start
 * another. */
static inline bool ledger_lock(lock_word *lock)
{
    bool taken = control.translated > 1;
    if (taken && atomic_exchange(lock, true))
        ledger_await(lock);
    return taken;
}

static inline void ledger_unlock(lock_word *lock, bool taken)
{
    if (taken)
        atomic_store_explicit(lock, false, memory_order_release);
}

#endif
