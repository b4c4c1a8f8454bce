/* caches.h - a thread's simulated caches and branch predictors, and what translated code leaves to
 * C of them. The results equal those of agent/model/'s plain simulators.
 *
 * Each thing to simulate is a probe. A probe runs after its instruction, once that can no longer
 * fault, and where the flags are dead: so probes wait, and are caught up with before the comparison
 * that leads to a branch, or on the edge. An address is worked out from the registers as they then
 * are, allowing for pushes and pops, or from copies saved before they changed.
 *
 * A hit stamps its line with the time. The clock moves on with each block, and a probe adds its
 * order within the block. The clock's low byte is twice the branch predictor's history.
 *
 * Each way of a first-level cache knows where the time of its line's last use is, and eviction
 * picks the one used longest ago, which is true LRU.
 *
 *    ways of a set         recent lines, by address       displaced, by way
 *   | time --+----------> | key | used |                 | key | used |
 *   | time --+------------------------------------------>| key | used |
 *
 * A line of code has a time of its own from when it is first translated, which is 0 while the line
 * is absent. A line of data has a record, of its address and time. That is normally in the table of
 * recent lines, where translated code finds it by the address; a line that loses its place there to
 * another is displaced to a record of its way's own. */
#ifndef AGENT_RUNTIME_COUNT_CACHES_H
#define AGENT_RUNTIME_COUNT_CACHES_H

#include "agent/model/insn.h"
#include "agent/runtime/cache/units.h"

enum { CLOCK_STEP = 4096 }; /* more than a history and the lines that one block can touch */

enum probe_kind {
    PROBE_FETCH,
    PROBE_READ,
    PROBE_WRITE,
    PROBE_BRANCH,
    PROBE_BRANCH_INVERTED, /* counts as taken when the block goes on */
    PROBE_LOCKED,          /* never counts as taken */
    PROBE_INDIRECT,
    PROBE_DYNAMIC, /* all of an instruction whose accesses are worked out as it runs */
};

/* A source is a register's number, REG_NONE, or FIRST_SAVED plus the number of a saved copy. */
enum { FIRST_SAVED = 16 };

struct probe {
    uint64_t address; /* or displacement; from rsp, as that was at the block's entry */
    union {
        uint32_t code_lines[2]; /* where the times of a fetch's lines are in the area */
        struct {
            int32_t low, high; /* the bytes that a run spans, from its first access */
        };
    };
    uint32_t
        meter; /* for its misses; the next is for the last level's. 0 if they are not counted */
    uint8_t kind, insn, size;
    uint8_t base, index, scale;
    union {
        uint16_t order;         /* of a run */
        uint8_t line_orders[2]; /* of a fetch */
        uint8_t fetched;        /* instructions, with --cacheuse */
    };
    /* Accesses that follow each other, at fixed distances within a line's length, are a run. They
     * all hit if its two ends do. The first has the number of probes in it, and the rest have 0. */
    uint8_t run;
    bool address32 : 1, fs : 1;
    bool continues : 1; /* a fetch that starts in the line where the last one ended */
};

/* On the heap. */
struct block_probes {
    struct probe *probes;
    uint8_t count;
    int16_t sp_moved[]; /* by pushes, pops and constants, before each instruction */
};

static inline bool probe_is_access(const struct probe *probe)
{
    return probe->kind == PROBE_READ || probe->kind == PROBE_WRITE;
}

static inline bool fetch_has_two_lines(const struct probe *fetch)
{
    return fetch->code_lines[0] != fetch->code_lines[1];
}

static inline bool process_simulates(void)
{
    return process.config.events & (EVENTS_CACHE | EVENTS_BRANCH);
}

static inline bool process_has_probes(void)
{
    return process_simulates() || process.config.events & EVENTS_SHARING;
}

/* Under the lock. */
void probes_open(void);
struct block_probes **probes_of(uint32_t block);
/* Where a line of code has its time, in each area. It has the same place after a flush. */
uint32_t probes_code_line(uint64_t line);

/* Lists the events of the meters of a fetch, a read or a write. Returns how many. */
unsigned caches_events(enum probe_kind kind, uint8_t *events);

/* The rest runs on the thread itself, while area->top points at its top frame. */

/* Gives it empty caches and predictors. */
void caches_open(struct thread_area *area);
/* What neither the inline tests nor x86/misses.h could settle. */
void caches_fetch(struct thread_area *area, const struct probe *probe, uint64_t clock);
void caches_run(struct thread_area *area, const struct probe *first, uint64_t clock,
                uint64_t lowest);
/* The instruction of a block of one, which is about to make these accesses. */
void caches_dynamic(struct thread_area *area, const struct probe *whole,
                    const struct model_touch *touches, unsigned count);
/* The probes that are waiting in a block that the thread is taken out of. */
void caches_cut_short(struct thread_area *area, struct point point);

#endif
