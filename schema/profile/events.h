/* events.h - what the engines count. Freestanding. */
#ifndef SCHEMA_PROFILE_EVENTS_H
#define SCHEMA_PROFILE_EVENTS_H

#define EVENTS(X)                                                                             \
    X(IR, "Ir", "instructions executed")                                                      \
    X(DR, "Dr", "data reads")                                                                 \
    X(DW, "Dw", "data writes")                                                                \
    X(I1MR, "I1mr", "instruction fetches that missed the first level")                        \
    X(D1MR, "D1mr", "data reads that missed the first level")                                 \
    X(D1MW, "D1mw", "data writes that missed the first level")                                \
    X(ILMR, "ILmr", "instruction fetches that missed the last level")                         \
    X(DLMR, "DLmr", "data reads that missed the last level")                                  \
    X(DLMW, "DLmw", "data writes that missed the last level")                                 \
    X(BC, "Bc", "conditional branches executed")                                              \
    X(BCM, "Bcm", "conditional branches mispredicted")                                        \
    X(BI, "Bi", "indirect branches executed")                                                 \
    X(BIM, "Bim", "indirect branches mispredicted")                                           \
    X(GE, "Ge", "atomic operations")                                                          \
    X(SYS_COUNT, "sysCount", "system calls completed")                                        \
    X(SYS_TIME, "sysTime", "elapsed time in system calls")                                    \
    X(SYS_CPU_TIME, "sysCpuTime", "processor time in system calls")                           \
    X(ILDMR, "ILdmr", "instruction fetches that pushed a written line out of the last level") \
    X(DLDMR, "DLdmr", "data reads that pushed a written line out of the last level")          \
    X(DLDMW, "DLdmw", "data writes that pushed a written line out of the last level")         \
    X(AC_COST1, "AcCost1", "1000 / accesses, for each line loaded into the first level")      \
    X(SP_LOSS1, "SpLoss1", "bytes loaded into the first level and never used")                \
    X(AC_COST2, "AcCost2", "1000 / accesses, for each line loaded into the last level")       \
    X(SP_LOSS2, "SpLoss2", "bytes loaded into the last level and never used")

#define EVENT_ID(id, name, help) EVENT_##id,
enum event { EVENTS(EVENT_ID) EVENT_COUNT };
#undef EVENT_ID

/* What a sampler has in place of Ir: the few instructions that it has single-stepped. */
#define EVENT_NAME_STEPS "Steps"

/* Sets of events are bit masks. */
#define EVENT_BIT(event) (1u << (event))
enum {
    EVENTS_CACHE = EVENT_BIT(EVENT_BC) - EVENT_BIT(EVENT_DR),
    EVENTS_BRANCH = EVENT_BIT(EVENT_GE) - EVENT_BIT(EVENT_BC),
    EVENTS_WRITE_BACK = 7 * EVENT_BIT(EVENT_ILDMR),
    /* Known only when a line leaves, long after the call that loaded it: self costs alone. */
    EVENTS_CACHE_USE = 15 * EVENT_BIT(EVENT_AC_COST1),
};

/* The events of --heap, --locks and --sharing, which are counted apart from the instructions: see
 * agent/abi/ledger.h. A profile has them in front of the others, and in this order. */
#define WATCHED_EVENTS(X)                                                                       \
    X(FALSE_SHARE, SHARING, "FalseShare",                                                       \
      "moves of a cache line between threads, for other bytes")                                 \
    X(TRUE_SHARE, SHARING, "TrueShare",                                                         \
      "moves of a cache line between threads, for the same bytes")                              \
    X(LOCK_BLAME, LOCKS, "LockBlame", "nanoseconds of waiting for locks, by who released them") \
    X(LOCK_WAIT, LOCKS, "LockWait", "nanoseconds of waiting for locks")                         \
    X(LIVE_BYTES, HEAP, "LiveBytes", "bytes allocated and not freed")                           \
    X(PEAK_BYTES, HEAP, "PeakBytes", "bytes live when the total was highest")                   \
    X(ALLOC_BYTES, HEAP, "AllocBytes", "bytes allocated")                                       \
    X(ALLOCS, HEAP, "Allocs", "allocations")                                                    \
    X(TEMP_ALLOCS, HEAP, "TempAllocs", "allocations freed before their thread's next")

#define WATCHED_ID(id, set, name, help) WATCHED_##id,
enum watched_event { WATCHED_EVENTS(WATCHED_ID) WATCHED_COUNT };
#undef WATCHED_ID

/* In a set of events, one bit stands for all those of an option. */
enum {
    EVENTS_HEAP = 1 << 28,
    EVENTS_LOCKS = 1 << 29,
    EVENTS_SHARING = 1 << 30,
    EVENTS_WATCHED = EVENTS_HEAP | EVENTS_LOCKS | EVENTS_SHARING,
};

/* A simulated cache. Sizes are in bytes. */
struct cache_geometry {
    unsigned size, ways, line_size;
};
enum cache_level { CACHE_I1, CACHE_D1, CACHE_LL, CACHE_LEVELS };

#endif
