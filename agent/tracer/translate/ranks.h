/* ranks.h - numbers a set of addresses in rising order. Instructions lie close together, so the set
 * is a sparse bitmap: small enough to stay in the processor's caches, where a table of all the
 * addresses would miss them at every look-up. */
#ifndef AGENT_TRANSLATE_RANKS_H
#define AGENT_TRANSLATE_RANKS_H

#include "common/table.h"

struct ranks {
    struct table words;
    uint32_t count;
    uint32_t last; /* addresses come in runs */
};

void ranks_init(struct ranks *r);
/* Leaves it empty. */
void ranks_free(struct ranks *r);

void ranks_add(struct ranks *r, uint64_t address);
/* Ends the adding, and shows every address to `visit`, the lowest first. */
void ranks_assign(struct ranks *r, void (*visit)(void *context, uint64_t address), void *context);
/* How many of the addresses lie below this one, or TABLE_NONE if it is not among them. */
uint32_t ranks_find(struct ranks *r, uint64_t address);

#endif
