/* ledger.h - inclusive costs. A thread keeps running counts. A call notes them in a frame, and its
 * return adds what they have gained to the accounts of its arc and its path. Compiled into both the
 * runtime and the agent, which closes the open frames in its own copy of an area.
 *
 * Translated code does this a word at a time. Without simulation there is one word, which counts
 * instructions. With it, three events share a word:
 *
 *   63        42        21         0
 *    |   Dw    |   Dr    |   Ir    |     word 0, and so on in the order of the columns
 *
 * Such a lane soon fills. So every so often the ledger is settled: the words move into the totals,
 * and each open frame is widened to a full count for each column, after which only C can close it.
 * An account that is getting full moves its words into a sum of its own in the same way. The events
 * of system calls have no lanes, and go straight into the totals of a settled ledger. */
#ifndef RUNTIME_LEDGER_H
#define RUNTIME_LEDGER_H

#include <stdbool.h>
#include <stdint.h>

#include "schema/profile/events.h"

struct arena_layout;
struct thread_area;

enum {
    LANE_BITS = 21,
    LANES_PER_WORD = 3,
    MAX_WORDS = EVENT_GE / LANES_PER_WORD + 1,
    /* No lane outgrows Ir's more than four times, which leaves room for two more frames. */
    ACCOUNT_FULL = 7 << (LANE_BITS - 3),
};

struct ledger {
    uint64_t words[MAX_WORDS]; /* since it was settled. Without lanes, the first lives in r11 */
    int64_t totals[EVENT_COUNT];
    uint32_t sum_count;
    uint32_t widened; /* where the innermost widened frame is in the area */
};

/* Where there are several columns, one more word follows: the number of its sum, or 0.
 *
 * An arc's and a path's hold the calls made, and the cost of those that have ended. A function's
 * holds how many of its activations are open, and the cost of those that were nested in another:
 * its inclusive cost is that of its arcs, less this. */
struct account {
    int64_t count;
    uint64_t words[];
};

/* A call path. Its children are in a hash table, by their function's number: see paths.c. */
struct path {
    uint32_t function;
    uint32_t parent : 31; /* a number, which is lower than its own */
    uint32_t folded : 1;  /* it is not shown, and its children are its parent's */
    uint32_t children;    /* where the table is in the area */
    uint32_t mask;        /* of offsets in the table */
    /* Its account follows. */
};

enum { PATH_ROOT, PATH_UNKNOWN, FIRST_PATH };

/* An entry of the shadow stack, which grows downwards. calls.c shows how it is built. */
struct frame {
    uint32_t function, path; /* where the account and the path are in the area */
    uint64_t landing;        /* the cache_pc to return to */
    uint64_t arc;            /* where its account is; 0 in the frame that a signal pushes */
    uint64_t sp;             /* the program's, once the call has returned; all ones in a root */
    uint64_t return_pc;      /* 0 for a tail call */
    uint64_t words[];        /* the ledger's at the call. A widened frame's totals follow */
};

#define FRAME_WATCHED (1ull << 63) /* in a return_pc: the return cannot match, and comes to C */

static inline unsigned lane_word(unsigned column)
{
    return column / LANES_PER_WORD;
}

static inline uint64_t lane_unit(unsigned column)
{
    return 1ull << column % LANES_PER_WORD * LANE_BITS;
}

/* These trust the offsets in a frame, and nothing else in the area. */

void ledger_open(struct thread_area *area, const struct arena_layout *l, struct frame *frame);
void ledger_close(struct thread_area *area, const struct arena_layout *l,
                  const struct frame *frame);
void ledger_settle(struct thread_area *area, const struct arena_layout *l);

/* These fill in a cost for each column. */
void ledger_frame_cost(const struct thread_area *area, const struct arena_layout *l,
                       const struct frame *frame, int64_t *costs);
void ledger_account_cost(const struct thread_area *area, const struct arena_layout *l,
                         const struct account *account, int64_t *costs);

#endif
