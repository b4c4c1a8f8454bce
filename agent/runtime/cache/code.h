/* code.h - the memory that translated code runs from, and the one rule by which it is written:
 *
 *   Code is written once, where no thread can be running, and is never patched. A thread comes to
 * it only through pointers in its own area, which it stores itself, and it runs a serialising
 *   instruction between the writing and its first use of one.
 *
 * That is the protocol for cross-modifying code in both Intel's manual (volume 3, "Handling Self-
 * and Cross-Modifying Code") and AMD's (volume 2, "Cross-Modifying Code", the synchronous case).
 * Space is used again only after a flush, which waits until no thread is in the cache.
 *
 * Under the lock. */
#ifndef AGENT_RUNTIME_CACHE_CODE_H
#define AGENT_RUNTIME_CACHE_CODE_H

#include "agent/runtime/sys/process.h"

/* Code runs at cache_pc and is written at cache_pc + write_offset, in a second mapping. */
struct stream {
    uint64_t cache_pc;
    int64_t write_offset;
    uint64_t start, end;
};

/* Code that runs together lies together. */
enum stream_name {
    STREAM_HOT,        /* the blocks of recompiled functions */
    STREAM_HOT_SIDE,   /* those of their edges that do not fit in line */
    STREAM_QUICK,      /* first translations */
    STREAM_QUICK_SIDE, /* their edges, and any that have never been taken */
    STREAM_COLD,       /* slow paths */
    STREAMS,
};

/* The code that all units share: see x86/routines.c. It outlasts a flush. */
struct routines {
    uint64_t exit;
    /* What a door, a node's entry, its landing and an empty slot hold while they lead nowhere. */
    uint64_t door_miss, entry_miss, landing_miss, site_miss;
    uint64_t enter, enter_carefully; /* open a frame, and go through the target's door */
    uint64_t hop, shortcut, shortcut_found, enter_onward, enter_allocator, go_through_door;
    uint64_t switch_stacks, follow_script;
    uint64_t other_target, jump, jump_parked;
    uint64_t careful_return, other_return, other_return_address, plain_return;
    uint64_t log_full; /* the rest of a return, after which --each-call must fold its log */
    uint64_t simulate_fetch, simulate_run, simulate_sharing, simulate_use, simulate_write;
    uint64_t miss_fetch, miss_fetch_across, miss_read, miss_write;
};

extern struct code {
    struct stream streams[STREAMS];
    struct routines routines;
    uint32_t serial; /* moves on whenever code is written */
} code;

void code_open(void);
/* Keeps all that has been written so far, and gives each stream its share of the rest. */
void code_keep_routines(void);
/* Throws all units away. */
void code_empty(void);
/* Whether a stream is nearly full. */
bool code_is_low(void);
uint64_t code_bytes(void);

static inline uint32_t code_offset(uint64_t cache_pc)
{
    return cache_pc - process.code;
}

#endif
