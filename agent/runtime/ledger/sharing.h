/* sharing.h - --sharing: which thread has each cache line, as a coherent cache would know it.
 *
 * A line moves when a thread uses it for the first time since another has written it. The sharing
 * is true if the two have used a byte in common, and one of them has written that byte.
 *
 * Each thread has a table of the lines that it may read or write without telling anybody (struct
 * held_line), where translated code only marks the bytes. Everything else comes here, to a
 * directory of all lines, which takes them out of the others' tables. */
#ifndef AGENT_RUNTIME_LEDGER_SHARING_H
#define AGENT_RUNTIME_LEDGER_SHARING_H

#include "agent/runtime/ledger/rows.h"

/* On the heap. */
struct shared_access {
    arena_place instruction;
    uint8_t size;
    bool writes, counts;
};

static inline bool process_sees_sharing(void)
{
    return process.config.events & EVENTS_SHARING;
}

/* Runs on the thread itself, while area->top points at its top frame. The clock is not used. */
void sharing_access(struct thread_area *area, const struct shared_access *access, uint64_t clock,
                    uint64_t address);

#endif
