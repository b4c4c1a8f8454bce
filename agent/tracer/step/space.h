/* space.h - the code of one process: which object and function an address lies in. */
#ifndef AGENT_STEP_SPACE_H
#define AGENT_STEP_SPACE_H

#include "agent/symbols/symbols.h"

struct location {
    uint64_t app_pc;
    struct place place;
    const struct object *object;
    const struct extent *extent; /* or NULL */
    unsigned actions;            /* enum function_action, of the extent */
};

struct space_region {
    uint64_t start, end, bias;
    const struct object *object;
    uint8_t *actions; /* for each extent; NULL without rules */
};

/* Zeroes, but for the two borrowed pointers, to begin with. */
struct space {
    struct symbols *symbols;
    const struct options *options;
    VECTOR(struct space_region) regions; /* those that have run since the mappings last changed */
};

/* tid is any live thread of the process. */
struct location space_locate(struct space *s, pid_t tid, uint64_t app_pc);
/* Forgets the regions that overlap a range whose mappings have changed. */
void space_forget(struct space *s, uint64_t start, uint64_t size);
/* Forgets all of them, and leaves s ready for use. */
void space_clear(struct space *s);

#endif
