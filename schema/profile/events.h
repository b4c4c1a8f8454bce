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

/* A simulated cache. Sizes are in bytes. */
struct cache_geometry {
    unsigned size, ways, line_size;
};
enum cache_level { CACHE_I1, CACHE_D1, CACHE_LL, CACHE_LEVELS };

#endif
