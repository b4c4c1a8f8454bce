/* A thread's lock guards its credit and its accounts. peak_lock, which is taken first, guards the
 * list of creditors. A thread that is not on it has no credit, so whoever has emptied the list and
 * holds peak_lock knows that no account is changing. */
#include "agent/runtime/ledger/accounts.h"

#include <stdatomic.h>

static void change(struct ledger_thread *owner, struct ledger_row *account, int64_t bytes)
{
    uint32_t epoch = ledger()->peak_epoch;
    if (account->epoch != epoch) {
        account->peak_bytes = account->live_bytes;
        atomic_signal_fence(memory_order_release);
        account->epoch = epoch;
        atomic_signal_fence(memory_order_release);
    }
    account->live_bytes += bytes;
    owner->credit -= bytes;
}

static void call_in_credit(struct ledger_thread *debtor, int64_t wanted)
{
    for (struct ledger_thread **link = &ledger()->creditors; *link && debtor->credit < wanted;) {
        struct ledger_thread *other = *link;
        if (other == debtor) {
            link = &other->next_creditor;
            continue;
        }
        bool locked = ledger_lock(&other->lock);
        debtor->credit += other->credit;
        other->credit = 0;
        other->is_creditor = false;
        *link = other->next_creditor;
        ledger_unlock(&other->lock, locked);
    }
}

/* For a change that the owner cannot make alone. It comes and goes with the owner's lock. */
static __attribute__((noinline)) bool change_with_others(struct ledger_thread *owner,
                                                         struct ledger_row *account, int64_t bytes,
                                                         bool locked)
{
    struct ledger *l = ledger();
    ledger_unlock(&owner->lock, locked);
    bool peak_locked = ledger_lock(&l->peak_lock);
    locked = ledger_lock(&owner->lock);
    if (!owner->is_creditor) {
        owner->is_creditor = true;
        owner->next_creditor = l->creditors;
        l->creditors = owner;
    }
    call_in_credit(owner, bytes);
    change(owner, account, bytes);
    if (owner->credit < 0) {
        owner->credit = 0;
        atomic_store_explicit(&l->peak_epoch, l->peak_epoch + 1, memory_order_release);
    }
    ledger_unlock(&l->peak_lock, peak_locked);
    return locked;
}

void account_allocate(const struct block *block, bool new)
{
    struct ledger_row *account = row_at(block->account);
    struct ledger_thread *owner = ledger_thread(account->subject);
    int64_t bytes = (int64_t)block->size;
    bool locked = ledger_lock(&owner->lock);
    if (owner->credit >= bytes)
        change(owner, account, bytes);
    else
        locked = change_with_others(owner, account, bytes, locked);
    if (new) {
        account->flows[FLOW_BYTES] += bytes;
        account->flows[FLOW_ALLOCS]++;
        owner->last_block = block->address;
    }
    ledger_unlock(&owner->lock, locked);
}

void account_free(const struct block *block)
{
    struct ledger_row *account = row_at(block->account);
    struct ledger_thread *owner = ledger_thread(account->subject);
    bool locked = ledger_lock(&owner->lock);
    if (owner->last_block == block->address) {
        account->flows[FLOW_TEMPORARY]++;
        owner->last_block = 0;
    }
    if (owner->is_creditor)
        change(owner, account, -(int64_t)block->size);
    else
        locked = change_with_others(owner, account, -(int64_t)block->size, locked);
    ledger_unlock(&owner->lock, locked);
}
