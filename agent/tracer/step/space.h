/* space.h - the code of one process: which object and function an address lies in.
 *
 * Where nothing gives a function's bounds, it begins at an address that is called, or that is
 * reached from code with bounds, and has those addresses that it comes to first. */
#ifndef AGENT_STEP_SPACE_H
#define AGENT_STEP_SPACE_H

#include <sys/user.h>

#include "agent/symbols/symbols.h"
#include "common/table.h"

/* A whole section of PLT stubs is one function, and a fragment is part of its owner. */
struct stepped_function {
    struct place entry;
    uint64_t app_pc;
    enum extent_kind kind;
    bool bounded;
    unsigned actions; /* enum function_action */
};

struct location {
    uint64_t app_pc;
    struct place place;
    bool executable;
    struct stepped_function function; /* without bounds, it begins here until space_assign() */
};

struct space_region {
    uint64_t start, end, bias;
    const struct object *object;
    bool executable;
    bool named;       /* a language's runtime may know its functions */
    uint8_t *actions; /* for each extent; NULL without rules */
};

struct space {
    struct symbols *symbols;
    const struct options *options;
    VECTOR(struct space_region) regions; /* those that have run since the mappings last changed */
    struct table owners;           /* app_pc -> that of its function, where there are no bounds */
    struct stepped_function named; /* the last one that a runtime knew */
    uint64_t named_size;
};

enum approach { APPROACH_CALL, APPROACH_JUMP, APPROACH_IN_SEQUENCE };

static inline bool is_same_function(const struct stepped_function *a,
                                    const struct stepped_function *b)
{
    return a->entry.object == b->entry.object && a->entry.address == b->entry.address;
}

static inline bool is_entry(const struct location *at)
{
    return at->app_pc == at->function.app_pc;
}

/* Borrows both. */
void space_init(struct space *s, struct symbols *symbols, const struct options *options);
/* Gives a forked process what its parent has learnt. */
void space_inherit(struct space *s, const struct space *parent);

/* tid is a thread of the process that stands still, with these registers. */
struct location space_locate(struct space *s, pid_t tid, const struct user_regs_struct *regs,
                             uint64_t app_pc);
/* Settles the function of a location that is reached from another, or from NULL. */
void space_assign(struct space *s, struct location *at, const struct stepped_function *from,
                  enum approach approach);

/* Forgets the regions that overlap a range whose protection has changed. */
void space_forget(struct space *s, uint64_t start, uint64_t size);
/* The same for one whose code is gone. */
void space_unmap(struct space *s, uint64_t start, uint64_t size);
/* Forgets everything, and leaves s ready for use. */
void space_clear(struct space *s);

#endif
