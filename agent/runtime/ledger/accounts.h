/* accounts.h - the bytes that each path has live, and had when the whole process had most.
 *
 * That moment is exact, yet threads share no total. What lies between the live bytes and their peak
 * is held as credit by the threads whose blocks were freed. A thread spends its own, then calls in
 * the others'; only when there is none left anywhere is there a new peak. */
#ifndef AGENT_RUNTIME_LEDGER_ACCOUNTS_H
#define AGENT_RUNTIME_LEDGER_ACCOUNTS_H

#include "agent/runtime/ledger/blocks.h"

/* Any thread may call these, without the process's lock. A block that is not `new` had been freed
 * by a resize that then failed. */
void account_allocate(const struct block *block, bool new);
void account_free(const struct block *block);

#endif
