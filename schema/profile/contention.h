/* contention.h - the locks that threads waited for, and the cache lines that moved between them. It
 * is a table of the whole profile, from struct contention to two counts, which add up in a sum. Its
 * texts are the profile's strings. */
#ifndef SCHEMA_PROFILE_CONTENTION_H
#define SCHEMA_PROFILE_CONTENTION_H

#include "schema/profile/profile.h"

/* The counts of a lock are LockWait and LockBlame, and those of a line FalseShare and TrueShare. */
enum contention_kind { CONTENDED_LOCK, CONTENDED_LINE, CONTENTION_KINDS };
enum { CONTENTION_COUNTS = 2 };

/* The first side waited, or wanted the line. The second released the lock, or had written. */
struct contention_side {
    const char *variable; /* or where its block was allocated, or its address */
    int64_t offset;
    const char *function, *file; /* empty if nobody released the lock */
    uint64_t line;
};

struct contention {
    uint64_t kind;
    const char *identity; /* the same for all the rows of one lock or line; not for people */
    struct contention_side sides[2];
};

/* The counts of the row, which is added if it is new. The texts may be anybody's. */
int64_t *contention_at(struct profile *p, struct contention row);
/* Adds those of another profile, and drops those whose events `into` does not have. */
void contention_add(struct profile *into, const struct profile *from);
/* The numbers of the rows: by kind and identity, and then the costliest first. The order does not
 * depend on that of the table. The caller frees them. */
uint32_t *contention_order(const struct profile *p);

#endif
