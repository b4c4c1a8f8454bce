/* functions.h - the program's functions, and the two kinds of address that matter in them.
 *
 * A label is an address at which translated code can be entered. A site is an instruction that may
 * leave its function; it has a slot in each of the function's contexts. So a function's code may
 * run only in one of its own contexts, and every way into another function is a call.
 *
 * Where nothing gives a function's bounds, it begins at an address that is called, and has the
 * labels that it comes to first.
 *
 * Under the lock, unless said otherwise. All of it lasts until a flush, and may be read without. */
#ifndef AGENT_RUNTIME_CACHE_FUNCTIONS_H
#define AGENT_RUNTIME_CACHE_FUNCTIONS_H

#include "agent/runtime/cache/regions.h"

/* A function is translated once for each of these that it runs in. */
enum variant {
    VARIANT_COUNT,
    VARIANT_MUTED,   /* collection is toggled off: simulated, but not counted */
    VARIANT_STANDBY, /* only its calls are followed */
};

enum function_state {
    FUNCTION_LIVE,
    FUNCTION_SUSPENDED, /* its code may have changed, and is looked at before it runs again */
    FUNCTION_DEAD,
};

enum { LINKED_BY_NOBODY = UINT16_MAX, LINKED_BY_SEVERAL = UINT16_MAX - 1 };

struct function {
    uint64_t app_pc;
    arena_place place;
    const struct region *region;
    struct unit *units;  /* the newest first */
    struct site **sites; /* by slot */
    uint32_t size;       /* 0 if unknown */
    uint32_t number, first_label, site_count;
    _Atomic uint32_t version; /* moves on whenever its labels lead elsewhere */
    _Atomic uint32_t heat;    /* passes through its first translations, since it was recompiled */
    uint32_t insn_count;      /* in those */
    uint16_t salt;            /* sets its jump targets apart in the switch table; or 0 */
    uint16_t linked_by;       /* the area that may hold pointers to its code */
    uint16_t actions;
    _Atomic uint8_t state;
    uint8_t variant, kind;
    bool doubted;        /* the agent is to be asked whether it is still the same function */
    bool restores_flags; /* so its callers may count on them */
    bool loads_sp;       /* so its jumps to other functions may be to other stacks */
};

enum label_use {
    LABEL_CALLED = 1 << 0,
    LABEL_LANDING = 1 << 1,  /* after a call or a system call */
    LABEL_SWITCHED = 1 << 2, /* the target of an indirect jump within its function */
    LABEL_JUDGED = 1 << 3,   /* it has been looked at for flags that come from another function */
    LABEL_ROOT = 1 << 4,     /* a new stack starts here, with no callers */
};

struct label {
    uint64_t app_pc;
    struct function *function;
    struct unit *unit; /* NULL until it is translated */
    uint32_t entry;    /* in the code */
    uint32_t next_in_bucket, next_in_function;
    _Atomic uint8_t uses;
    /* How far before `entry` the code starts that does more first; 0 where there is none. */
    uint8_t called, called_carefully, switched;
};

enum site_kind { SITE_CALL, SITE_TAIL, SITE_JUMP };

struct site {
    uint64_t app_pc;
    uint64_t target; /* 0 if it is computed */
    struct function *function;
    struct label *landing;
    struct label *_Atomic callee; /* the last one, as a hint */
    uint32_t slot;
    uint8_t kind, length;
    bool after_sp_load;        /* it may go to another stack */
    _Atomic bool stays_within; /* a jump that has been seen to */
};

void functions_open(void);
bool functions_are_low(void);

struct label_query {
    uint64_t app_pc;
    enum variant variant;
    bool called;           /* so it may start a function */
    struct function *from; /* else it may belong to this one, or NULL */
};

/* Takes the lock. The label for an address, in a function that is live; NULL if there is no code
 * there, or the process is leaving. */
struct label *label_resolve(struct thread_area *area, struct label_query query);
/* The label that the function has at app_pc, which function_holds(). */
struct label *label_at(struct function *function, uint64_t app_pc);
/* The same, or NULL rather than a new one. */
struct label *label_find(const struct function *function, uint64_t app_pc);
bool function_holds(const struct function *function, uint64_t app_pc);
/* The site in `wanted`, which gets a slot if it is new. NULL if the function has too many. */
struct site *site_at(struct site wanted);

/* Notes that a function's code reaches this far. */
void function_cover(const struct function *function, struct span more);
/* These return whether another thread than that of `area` may be running the code; it is NULL while
 * there are no threads. The first two suspend one function, or those that have code in a range. The
 * last has that translated anew. */
bool function_suspend(const struct thread_area *area, struct function *function);
bool functions_suspend(const struct thread_area *area, struct span range);
bool functions_discard(const struct thread_area *area, struct span range);
/* Takes the lock. If another function has this one's entry, as where a JIT has logged code that
 * overlaps, retires both, so that their bounds are asked for again. */
void function_settle_overlap(struct thread_area *area, struct function *function);
/* Has every thread look at the function again, at its next safe point. */
void function_announce(struct function *function);

/* These need no lock. */

/* The functions that have been announced, in a ring. */
enum { STALE_RING = 512 };
extern struct functions {
    struct function **by_number;
    struct label *labels;
    _Atomic uint32_t count, stale_count;
    uint32_t *stale;
    uint32_t salts;
    uint32_t epoch; /* a unit of an earlier one does not outlast a suspension */
    /* Code somewhere reads flags that another function has set, so all code must keep them. */
    _Atomic bool flags_cross_calls;
} functions;

static inline uint32_t label_number(const struct label *label)
{
    return label - functions.labels;
}

static inline arena_place function_place(const struct function *function, uint64_t app_pc)
{
    return function->place + (app_pc - function->app_pc);
}

/* Whether it is PLT code that counts as part of its callers. */
static inline bool function_is_stub(const struct function *function)
{
    return function->kind == CODE_PLT && process.config.skip_plt;
}

#endif
