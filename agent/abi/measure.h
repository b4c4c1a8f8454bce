/* measure.h - what --each-call keeps in the arena.
 *
 *   the arena:  board | pool                  an area:  log | scratch | sums
 *                 |       ^                              |
 *                 '-------' kept calls        folded into the call under way
 *
 * Nobody knows that a call is slow until it ends. So while one is under way, translated code notes
 * each return in the thread's log, which costs a few stores. The log is turned into call paths only
 * if the call is kept, outlasts the log, or is switched out. A call's record is in the pool and
 * refers to no tree, so it can follow its fiber to another thread.
 *
 * Times are in ticks of the time-stamp counter, unless their names say otherwise. */
#ifndef AGENT_ABI_MEASURE_H
#define AGENT_ABI_MEASURE_H

#include <stdbool.h>
#include <stdint.h>

#include "agent/model/keys.h"
#include "schema/profile/buckets.h"

struct measure_config {
    bool on, timeline, fold_keys;
    uint64_t slower_than_ns;
    uint64_t ns_per_tick, ticks_per_ns; /* times 2^32 */
};

static inline uint64_t measure_scale(uint64_t value, uint64_t factor)
{
    return (unsigned __int128)value * factor >> 32;
}

enum {
    MEASURED_MAX_FUNCTIONS = 256,
    MEASURED_KEPT = MEASURED_SLOWEST + MEASURED_DRAWN,
    CALL_MAX_PATHS = 8192,
    CALL_MAX_DEPTH = 1024,
    CALL_MAX_WAITS = 2048,
    CALL_MAX_SPANS = 1 << 14,
    THREAD_MAX_KEYS = 2048,
    THREAD_KEY_BYTES = 1 << 20,
    MAX_KEY_SITES = 512,
};

/* A frame that has closed. */
struct log_entry {
    uint32_t node;
    uint32_t frame; /* the low half of its address */
    int64_t ir;
    struct log_times {
        uint64_t opened, closed;
    } times[]; /* one, with a timeline */
};

static inline uint32_t log_entry_bytes(const struct measure_config *config)
{
    return sizeof(struct log_entry) + config->timeline * sizeof(struct log_times);
}

/* The log starts at a multiple of LOG_FULL_BYTES, so a return sees by the low bits of its end that
 * it is full. A chain of tail calls closes at once, and may go further. What does not fit then is
 * left out, so its cost stays with its caller. */
enum {
    LOG_FULL_BYTES = 1 << 16,
    LOG_CHAIN_BYTES = 2 * LOG_FULL_BYTES - 64,
    LOG_ROOM_BYTES = 3 * LOG_FULL_BYTES,
};

enum { SITE_UNKNOWN = INT32_MIN };

/* Path 0 is the call itself. Parents come before their children. */
struct path_row {
    uint64_t place;
    int32_t site; /* from the entry of its parent's function */
    uint32_t parent;
    int64_t calls, ir;

    /* The runtime's own. */
    uint32_t node;                            /* that last led to it */
    uint16_t first_in_bucket, next_in_bucket; /* every row, used or not, heads a bucket */
    uint16_t first_sum_of_waits;
    uint64_t opened;
};

struct wait_row {
    uint16_t path, next_sum;
    uint16_t kind, syscall;
    uint64_t count, start, ticks;
};
enum { SYSCALL_UNKNOWN = UINT16_MAX };

struct span_row {
    uint64_t start;
    uint64_t ticks : 48, path : 16;
};

/* Rows in the pool. */
struct pool_list {
    uint32_t offset, count, capacity;
};

struct call_key_state {
    uint8_t options; /* a bit for each --key that has given its value */
    bool borrowed;   /* from a probe before the call */
    struct key_text text;
};

struct call_record {
    /* It is not 0 while the call is kept, and nothing else changes until it does. */
    _Atomic uint64_t serial;
    _Atomic uint64_t taken; /* the serial, once the agent has read it */
    uint32_t area_number, tid, lot, flags;
    uint64_t began, ticks, runnable, faults;
    int64_t ir;
    struct pool_list paths, waits, spans;
    uint64_t span_total; /* the spans are a ring */

    /* The runtime's own. */
    struct call_record *next; /* the call that it is inside, or the next spare one */
    uint64_t place;
    uint64_t start; /* `began`, plus the time that livegrind has taken; 0 until it runs */
    uint64_t resumed, suspended;
    uint64_t tree;      /* that the nodes of its paths are of */
    uint32_t function;  /* on the board */
    uint32_t frame;     /* from the bottom of its call stack */
    uint32_t log_start; /* in the log, of its entries that are not yet in its paths */
    uint16_t top_path;  /* while it is suspended */
    uint8_t lists;      /* that keep it */

    struct call_key_state key;
};

struct measured_function {
    uint64_t place;
    /* What a call must beat, as long as the agent has taken no more. */
    _Atomic uint64_t least_ticks;
    _Atomic uint32_t greatest_lot, bars_as_of;
    _Atomic uint32_t kept[MEASURED_KEPT]; /* the slowest, then those drawn; offsets in the pool */
};

enum { PROBE_BYTES = 1, PROBE_NOP = 0x90 };

/* Where an argument is, at a function's entry or at a probe. Registers are those of enum reg. */
struct key_site {
    uint64_t place;
    uint64_t semaphore; /* of a probe, as linked; or 0 */
    int64_t displacement;
    uint8_t option;
    uint8_t base, index, scale; /* REG_NONE where there is none */
    uint8_t size;
    uint8_t length; /* the register that has the length of a string which has no NUL */
    bool is_probe, in_memory, from_pc, is_signed, is_string;
};

enum measure_loss {
    LOSS_FUNCTIONS = 1 << 0, /* there are too many */
    LOSS_MEMORY = 1 << 1,
    LOSS_FIBER = 1 << 2, /* a call was under way on a call stack that was given up */
};

struct measure_board {
    /* Written by the agent. */
    _Atomic uint32_t harvests;
    _Atomic uint32_t key_site_count;
    struct key_site key_sites[MAX_KEY_SITES];

    /* Written by the runtime, under the lock. */
    _Alignas(64) _Atomic uint32_t losses; /* which the agent clears */
    _Atomic uint32_t function_count;
    uint64_t serial;
    uint32_t pool_used, free_blocks[32];
    _Atomic uint16_t numbers[2 * MEASURED_MAX_FUNCTIONS]; /* plus one, by a hash of the place */
    struct measured_function functions[MEASURED_MAX_FUNCTIONS];
};

struct bucket_sums {
    uint64_t count, sum;
};

/* Only the buckets from that of `least` to that of `most` are in use. */
struct value_range {
    uint64_t least, most;
};

enum { SUMS_TIME_NS, SUMS_IR, SUMS_KINDS };

struct key_row {
    uint64_t hash;
    uint32_t text;
    uint16_t length, function;
    uint64_t count, ir, time_ns, max_ns;
};

/* What a thread's calls add up to, since the agent last took them. */
struct call_sums {
    _Atomic bool taken; /* the thread begins again before it adds any more */
    uint64_t serial;    /* of the last call that it kept */
    uint32_t function_count, key_count, key_bytes;
    struct function_sums {
        uint64_t count;
        struct value_range ranges[SUMS_KINDS];
        struct key_row other_keys;
    } functions[MEASURED_MAX_FUNCTIONS];
    uint16_t key_numbers[2 * THREAD_MAX_KEYS]; /* plus one, by hash */
    struct key_row keys[THREAD_MAX_KEYS];
    char key_texts[THREAD_KEY_BYTES];
    struct bucket_sums buckets[MEASURED_MAX_FUNCTIONS][SUMS_KINDS][BUCKET_COUNT];
};

struct call_scratch {
    uint16_t path_at_depth[CALL_MAX_DEPTH + 1];
    uint16_t recent_paths[4096];
    struct call_key_state next_key; /* of a probe that was outside any call */
};

/* What the kernel had counted for a thread, at some time. */
struct usage {
    uint64_t at, busy;
    int64_t sleeps, preemptions, faults;
};

/* A part of struct thread_area. */
struct measure_state {
    uint64_t log_end; /* 0 while no call is under way */
    uint64_t log, log_full, log_chain_limit;
    uint64_t rax, rdx;           /* while translated code reads the clock */
    struct call_record *running; /* the innermost on the running call stack */
    uint64_t left;               /* when the thread left translated code, if that has been read */
    struct usage usage;
    uint64_t brief_waits, left_out; /* since then */
    uint64_t random;
    struct call_record *spare;
    uint32_t spare_count;
};

#endif
