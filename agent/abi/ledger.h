/* ledger.h - where --heap, --locks and --sharing count. It is one table for the whole process,
 * whose rows are only ever added, and outlast the trees of the threads and every flush of the code.
 *
 *      trail            trail              trail              account
 *   | main     | <-- | remember | <---- | malloc   | <---- | thread 3 | <-- a live block
 *   | a root   |     | at +0x1c |       | at +0x09 |       | counts   |
 *
 * A trail is a call path with the site of each call. Every other row has counts, and charges them
 * to the last site of its trail. A row refers only to earlier ones, and row 0 is none. */
#ifndef AGENT_ABI_LEDGER_H
#define AGENT_ABI_LEDGER_H

#include "agent/abi/arena.h"

enum row_kind {
    ROW_UNFINISHED,
    ROW_TRAIL,   /* trail: the caller's; detail: the site; subject: the function, or 0 for none */
    ROW_THREAD,  /* stands above the roots of a thread that is kept apart; detail: its id */
    ROW_ACCOUNT, /* subject: the number of the area that allocates */
    ROW_WAIT,    /* detail: the releaser's trail or 0, and WAIT_ flags; subject: the futex */
    ROW_MOVE,    /* detail: the writer's trail; subject: see move_subject() */
};

enum { ROW_BITS = 24, ROW_MASK = (1 << ROW_BITS) - 1, ROW_FLOWS = 3 };
enum { FLOW_BYTES, FLOW_ALLOCS, FLOW_TEMPORARY };
enum { FLOW_WAIT_NS, FLOW_BLAME_NS };
enum { FLOW_FALSE, FLOW_TRUE };

enum {
    WAIT_LIKE_MUTEX = 1 << ROW_BITS, /* with the very arguments of glibc's mutex */
    WAIT_ALL_WOKEN = 2 << ROW_BITS,
};

/* Where an address lies in a live block, if `account` is not 0. */
struct block_offset {
    uint32_t account, offset;
};

struct ledger_row {
    _Atomic uint32_t head; /* its kind, above its trail; written last */
    uint32_t detail;
    uint64_t subject;
    uint32_t next;  /* in its bucket */
    uint32_t epoch; /* of an account: see ledger.peak_epoch */
    union {
        struct {
            int32_t site;      /* from the entry of the caller */
            uint32_t anchor;   /* in recursion, the nearest trail that is not; else 0 */
            _Atomic bool idle; /* the agent has found that those who wait here wait for work */
        };
        struct {
            int64_t flows[ROW_FLOWS]; /* they only grow */
            union {
                struct {
                    int64_t live_bytes, peak_bytes;
                };
                struct block_offset blocks[2]; /* of its lock, or of each side of its move */
            };
        };
    };
};

enum { SHARED_LINE_BYTES = 64, ADDRESS_BITS = 56 };

/* The address that was used, and where the writer wrote in its line. */
static inline uint64_t move_subject(uint64_t address, uint64_t written)
{
    return address | written % SHARED_LINE_BYTES << ADDRESS_BITS;
}

/* A call of an allocator that has yet to return. */
struct heap_call {
    uint64_t sp, size, into;
    uint64_t old_block, old_size; /* that it resizes */
    uint32_t old_account;
};

enum { HEAP_CALLS = 4 };

/* By the number of the area. */
struct ledger_thread {
    /* While it waits on a futex. Whoever charges a part of the wait moves since_ns on. */
    _Alignas(64) _Atomic int64_t since_ns;
    uint64_t futex;
    uint32_t wait_trail, wait_flags;

    /* The runtime's own. */
    uint32_t wait_row; /* that was last charged */
    int64_t unblamed_since_ns;
    struct ledger_thread *next_waiter, **waiter_link;

    _Alignas(64) _Atomic uint32_t lock;
    bool is_creditor;
    int64_t credit;
    uint64_t last_block;
    struct ledger_thread *next_creditor;

    _Alignas(64) uint32_t call_count;
    struct heap_call calls[HEAP_CALLS];
    uint64_t last_chunk;
};

enum { BLOCK_SHARDS = 256, FUTEX_BUCKETS = 1024, LIVE_BLOCK_BYTES = 20 };

struct ledger {
    _Atomic uint32_t last_row;
    _Atomic bool trails_cut;

    /* Moves on when the live bytes are more than ever. An account of an earlier epoch has not
     * changed since then; any other has kept what it had in peak_bytes. */
    _Alignas(64) _Atomic uint32_t peak_epoch;

    /* The runtime's own. */
    _Alignas(64) _Atomic uint32_t peak_lock;
    struct ledger_thread *creditors;
    _Alignas(64) _Atomic uint32_t blocks_taken;
    _Atomic uint32_t lines_listed;
    _Atomic bool has_directory;
    _Alignas(64) uint64_t largest_block;
    struct block_shard {
        _Alignas(128) _Atomic uint32_t lock;
        uint32_t count, mask, spare;
    } shards[BLOCK_SHARDS];
    struct futex_bucket {
        _Atomic uint32_t lock;
        struct ledger_thread *_Atomic waiters;
    } futexes[FUTEX_BUCKETS];

    struct ledger_thread threads[RUNTIME_MAX_THREADS];
};

enum {
    HELD_LINES = 1 << 12,
    HELD_SIZES = 7,
    KNOWN_LINE_BYTES = 64,
    LINES_LISTED_AT_ONCE = 1 << 12
};

/* In each area: see agent/runtime/ledger/sharing.h. */
struct held_lines {
    /* Both are by whether an access writes. A key is the line's address, if that is allowed. */
    struct held_line {
        _Atomic uint64_t keys[2];
        uint64_t bytes[2];
    } lines[HELD_LINES];
    uint64_t masks[HELD_SIZES][SHARED_LINE_BYTES]; /* of 1, 2, 4 ... bytes at each offset */
};

enum {
    NODE_TRAIL_STEP = 64
}; /* there is one for so many bytes of nodes, which spares a division */

/* What a thread remembers of each node of its tree: its trail, when it last came from `caller`. */
struct node_trail {
    uint32_t caller, trail, account;
};

#endif
