/* ledger.h - the agent's side of --heap, --locks and --sharing: see agent/abi/ledger.h.
 *
 *   allocators.c       says which functions allocate and free
 *   ledger.c           reads rows and trails, and puts what they have gained into a tally
 *   ledger_locks.c     tells locks from waiting for work, and finds the code that used them */
#ifndef AGENT_TRACER_TRANSLATE_LEDGER_H
#define AGENT_TRACER_TRANSLATE_LEDGER_H

#include "agent/tracer/translate/translator.h"

/* The enum allocator_role of each of the object's extents, which the caller frees. Needs the
 * translator's lock. */
uint8_t *allocators_find(struct translator *tr, const struct object *object);

/* These need counts_lock. */

/* Adds the flows since the last time, and the present levels, to a tally, which may be NULL. */
void ledger_harvest(struct stay *stay, struct tally *tally);
/* Tells the runtime of the paths whose waits are no contention, so that it spares them. */
void ledger_review_waits(struct stay *stay);

/* What the two share. */

static inline struct ledger *ledger_of(const struct stay *stay)
{
    return (struct ledger *)((char *)stay->header + stay->layout.ledger);
}

static inline struct ledger_row *ledger_rows(const struct stay *stay)
{
    return (struct ledger_row *)((char *)stay->header + stay->layout.ledger_rows);
}

static inline uint32_t ledger_last_row(const struct stay *stay)
{
    uint32_t last = ledger_of(stay)->last_row;
    return last < stay->layout.max_ledger_rows ? last : stay->layout.max_ledger_rows;
}

/* A trail, checked. Anything else has neither a caller nor a function. */
struct trail {
    uint32_t caller; /* a lower number; 0 for a root */
    pid_t tid;       /* of a root, where threads are kept apart */
    bool has_function;
    struct place function, site; /* a root's site is its entry */
};
struct trail ledger_trail(struct stay *stay, uint32_t number);

enum wait_cause { WAITS_FOR_WORK, WAITS_FOR_LOCK, WAITS_FOR_RWLOCK, WAITS_UNKNOWN };

/* What the futex call at the end of a trail is for. Moves the trail up to where the program calls
 * the lock's own code. `flags` are the WAIT_ ones. */
enum wait_cause ledger_judge_wait(struct stay *stay, uint32_t *trail, uint32_t flags);

#endif
