/* index.h - a thread's hash table from two words to an offset in its area. It holds what a slot
 * cannot: the other targets of a site, the jump targets of a function, and contexts that are
 * shared. Translated code searches it too: see x86/search.h. */
#ifndef AGENT_RUNTIME_COUNT_INDEX_H
#define AGENT_RUNTIME_COUNT_INDEX_H

#include "agent/runtime/sys/process.h"

/* Searching goes on to the next entry until one is empty, and never wraps around. */
struct index_entry {
    uint64_t key;
    uint32_t owner, value;
};
_Static_assert(sizeof(struct index_entry) == INDEX_ENTRY_BYTES, "INDEX_ENTRY_BYTES");

/* An owner is the offset of a slot, or a number in one of these guises. */
enum index_guise { OWNER_FUNCTION, OWNER_NODES, OWNER_CONTEXTS, OWNER_SCRIPTS };

static inline uint32_t index_owner(enum index_guise guise, uint32_t number)
{
    return 1u << 31 | number << 2 | guise;
}

/* Its memory must be zeroes. */
void index_open(struct thread_area *area);
/* 0 if there is none. */
uint32_t index_get(const struct thread_area *area, uint32_t owner, uint64_t key);
/* Without room it forgets, and marks the tree as low. */
void index_put(struct thread_area *area, uint32_t owner, uint64_t key, uint32_t value);

#endif
