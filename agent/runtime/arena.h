/* arena.h - the memory that one process shares with its agent for one stay in the code cache.
 *
 *   header | places | traits | edges | meters | functions | arcs | extents | heap | code | areas
 *
 * It is one sparse memfd, sized and sealed by the agent. The records are append-only, and are
 * published before the code that they describe first runs, so a counter keeps its meaning whatever
 * happens to that code or to the process. The heap and the code are the runtime's own business.
 * Each thread has an area, at its GS base, which only that thread writes while it runs:
 *
 *   thread_area | edge counts | meter counts | accounts | sums | children | caches | frames
 *
 * The runtime trusts the arena. The agent trusts nothing in it. */
#ifndef RUNTIME_ARENA_H
#define RUNTIME_ARENA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "agent/model/branch.h"
#include "agent/runtime/control.h"
#include "agent/runtime/ledger.h"
#include "schema/profile/events.h"

#define ARENA_NAME "livegrind"

enum { ARENA_MAX_BREAKPOINTS = 2048, ARENA_MAX_UNWOUND = 256, ARENA_MAX_OBJECTS = 1 << 15 };

struct arena_config {
    uint32_t events; /* a set of enum event */
    struct cache_geometry caches[CACHE_LEVELS];
    uint64_t memory_cap;
    uint64_t code_hint; /* near the main program, whose data the copied code then reaches */
    uint32_t systime_unit_ns;
    bool call_paths, collect_jumps, collect_atstart, separate_threads, skip_plt;
    int32_t ptracer; /* whom a forked child must let past Yama, as its parent did; or 0 */
    bool drop_in;    /* standing in for Valgrind: says so when asked, and waits at the exit */
};

enum arena_mode { MODE_COUNT, MODE_STANDBY, MODE_LEAVE };

/* Why a process went native by itself. */
#define LEAVE_REASONS(X)                                                                       \
    X(NONE, "")                                                                                \
    X(AGENT, "its agent stopped answering")                                                    \
    X(INSTRUCTION, "it came to an instruction that cannot be translated")                      \
    X(GS, "it uses the GS register, which livegrind needs")                                    \
    X(TRAP_FLAG, "it runs with the trap flag or the alignment check flag set")                 \
    X(RSEQ, "it uses a restartable sequence (rseq), which is not atomic when translated")      \
    X(SECCOMP, "it installs a seccomp filter that forbids a system call of livegrind's")       \
    X(SYSCALL, "it makes a system call that cannot be followed")                               \
    X(UNREADABLE, "it runs code that cannot be read")                                          \
    X(MEMORY_CAP, "the memory added to it reached the cap; a larger --max-memory allows more") \
    X(NO_MEMORY, "it is running out of memory or address space")                               \
    X(THREADS, "it has more than 4,096 threads")
#define LEAVE_ID(id, text) LEAVE_##id,
enum leave_reason { LEAVE_REASONS(LEAVE_ID) LEAVE_REASON_COUNT };
#undef LEAVE_ID

struct arena_header {
    /* Written by the agent. */
    _Atomic uint32_t owner; /* robust futex: the kernel marks it when the agent dies */
    _Atomic uint32_t ready; /* futex: the configuration is complete */
    _Atomic uint32_t heartbeat;
    _Atomic uint32_t mode; /* the runtime may set MODE_LEAVE too, which is final */
    _Atomic bool killed;   /* the first thread to leave ends the process, with status 0 */
    struct arena_config config;
    _Atomic uint32_t halt; /* futex: a debugger holds all threads, except step_tid */
    _Atomic uint32_t step_tid, debugging;
    _Atomic uint32_t breakpoint_count; /* addresses are only ever added; `armed` comes and goes */
    struct {
        uint64_t app_pc;
        _Atomic bool armed;
    } breakpoints[ARENA_MAX_BREAKPOINTS];

    /* Written by both. */
    _Atomic uint32_t doorbell; /* futex: the agent sleeps here */
    _Atomic uint64_t asking[RUNTIME_MAX_THREADS / 64];

    /* Written by the runtime. */
    _Atomic uint32_t started, closed; /* futexes */
    _Atomic uint32_t leave_reason;
    uint64_t leave_app_pc;
    _Atomic uint32_t forking; /* threads whose child the agent has yet to hear of */
    _Atomic bool paths_cut, stacks_switched, exiting;
    _Atomic uint32_t insn_count, edge_count, meter_count, function_count, arc_count, area_count;
};

_Static_assert(offsetof(struct arena_header, halt) <= PAGE_BYTES, "adoption maps one page");

/* An address that keeps its meaning: the agent's number for the object, above the linked address.
 */
typedef uint64_t arena_place;
enum { PLACE_OBJECT_SHIFT = 48 };
#define PLACE_ADDRESS_MASK ((1ull << PLACE_OBJECT_SHIFT) - 1)

/* What one execution of a translated instruction costs, apart from misses. */
struct arena_traits {
    uint16_t reads : 3, writes : 3;
    uint16_t conditional : 1, indirect : 1, atomic : 1;
    uint16_t phantom : 1; /* a later step of a string instruction: no Ir of its own */
    uint16_t stub : 1;    /* PLT code, whose cost goes to its caller by way of the call's arc */
};

enum {
    EVENTS_STATIC = EVENT_BIT(EVENT_IR) | EVENT_BIT(EVENT_DR) | EVENT_BIT(EVENT_DW) |
                    EVENT_BIT(EVENT_BC) | EVENT_BIT(EVENT_BI) | EVENT_BIT(EVENT_GE),
};

static inline int64_t traits_cost(struct arena_traits traits, enum event event)
{
    switch (event) {
    case EVENT_IR:
        return !traits.phantom;
    case EVENT_DR:
        return traits.reads;
    case EVENT_DW:
        return traits.writes;
    case EVENT_BC:
        return traits.conditional;
    case EVENT_BI:
        return traits.indirect;
    case EVENT_GE:
        return traits.atomic;
    default:
        return 0;
    }
}

/* One way through a block: instructions [first, first + count), the last of which leaves it. Each
 * thread counts how often it took each edge; an edge is also the site of the calls made from it. */
struct arena_edge {
    uint32_t first;
    uint16_t count, flags;
    arena_place target; /* for EDGE_JUMP, EDGE_BRANCH and EDGE_SELF_CALL */
};

enum {
    EDGE_CALL = 1 << 0,      /* also taken once for every call in the arcs of this site */
    EDGE_SITE_ONLY = 1 << 1, /* no instruction ran */
    EDGE_MUTED = 1 << 2,     /* from code that is not counted */
    EDGE_JUMP = 1 << 3,
    EDGE_BRANCH = 1 << 4,
    EDGE_SELF_CALL = 1 << 5, /* a jump back to the function's own entry */
};

/* A count of one event at one instruction, where multiplication cannot give it. */
struct arena_meter {
    uint32_t insn : 27, event : 5;
};

struct arena_function {
    arena_place entry;
    uint64_t stub; /* whether it is PLT code that is skipped */
};

/* A function's bounds, from the agent. Sorted, and not overlapping within an object. */
struct arena_extent {
    uint64_t start; /* as linked */
    uint32_t size;
    uint8_t kind;
    uint8_t actions;
};
enum { CODE_FUNCTION, CODE_FRAGMENT, CODE_PLT, CODE_RESOLVER };
enum { ACTION_TOGGLE = 1, ACTION_DUMP_BEFORE = 2, ACTION_DUMP_AFTER = 4, ACTION_ZERO_BEFORE = 8 };

/* The calls to one function from one site. */
struct arena_arc {
    uint32_t site, function;
};

enum {
    SITE_AGAIN = 1 << 21, /* in a site: a second call from it, which does not take its edge again */
    SITE_NONE = 0,        /* edge 0, function 0 and arc 0 stand for nothing */
};

static inline uint32_t site_edge(uint32_t site)
{
    return site & (SITE_AGAIN - 1);
}

/* What a thread asks of the agent. It waits, in a safe state, until `request` is ASK_NOTHING. */
enum ask {
    ASK_NOTHING,
    ASK_REGION, /* address -> region */
    ASK_STACK,  /* registers -> unwound */
    ASK_FORK,   /* the child's pid */
    ASK_EXEC, /* directory descriptor, path, arguments -> whether the agent now traces the thread */
    ASK_EXIT, /* the process is about to end */
    ASK_CLIENT, /* the address of a client request's six words -> its result */
    ASK_ACTION, /* one ACTION_ bit, and the function's place */
};

struct region_reply {
    uint64_t start, end, bias;
    uint32_t object, first_extent, extent_count;
    bool mapped, executable, readable;
    bool unstable; /* may change without a system call, or is no part of an ELF object */
};

enum thread_state {
    THREAD_FREE,
    THREAD_RUNNING,
    THREAD_IN_SYSCALL, /* this and the rest are safe: the area is consistent, and not changing */
    THREAD_PARKED,
    THREAD_HALTED, /* by a debugger; the registers are in the area */
    THREAD_GONE,
};

enum debug_event { DEBUG_NONE, DEBUG_BREAKPOINT, DEBUG_STEPPED, DEBUG_FAULT };

/* The simulated data cache keeps the time of each line's last use here, so that a hit is one store.
 */
enum { RECENT_LINES = 1 << 14, SAVED_REGISTERS = 128 };
struct recent_line {
    uint64_t key, used; /* see caches.c */
};

struct thread_area {
    /* Used by translated code. gates.S knows the first few offsets. */
    uint64_t nothing; /* 0: what an offset of 0 leads to */
    struct thread *thread;
    uint64_t app_sp, next;
    /* Polled in every cycle of the code. The top byte asks for a safe point. The rest holds the
     * agent's thread id, which makes it a robust futex: the agent's death sets that byte too. */
    union {
        _Atomic uint32_t attention_word;
        struct {
            uint8_t owner_bytes[3];
            _Atomic uint8_t attention;
        };
    };
    uint32_t exit;
    uint64_t canary;   /* for Zydis's stack protector, in place of the program's */
    struct frame *top; /* in r10 while translated code runs */
    uint64_t frame_limit;
    uint64_t target, site;
    uint64_t clock, deadline; /* with simulation: see simulate.h */
    /* Early, so that a displacement of one byte reaches it. Untouched without simulation. */
    struct recent_line recent[RECENT_LINES];
    uint64_t spill[16], fs_base;
    struct ledger ledger;
    uint32_t path_count, children_used, sums_charged;
    uint32_t last_resort; /* the path of every new call, once there is no room for more; else 0 */

    /* Shared with the agent. */
    _Atomic uint32_t state;    /* futex */
    _Atomic uint32_t sequence; /* moves on whenever the thread leaves a safe state */
    _Atomic uint32_t hold;     /* futex: the agent is reading the area */
    _Atomic uint32_t request;  /* futex */
    _Atomic uint32_t reusable; /* a thread has gone, and its counts may be added to */
    uint32_t tid;              /* in the process's own namespace */
    uint32_t vfork_child;
    uint64_t address;      /* of this area in the process, to make sense of `top` */
    struct frame *counted; /* frames from here outwards are interrupted by a signal handler */
    uint64_t arguments[3], result;
    struct region_reply region;
    struct registers registers;
    _Atomic uint32_t debug_event;
    uint32_t debug_signal;
    _Alignas(16) uint8_t fxsave[512];
    uint32_t unwound_count;
    bool unwound_whole;
    struct {
        uint64_t app_pc, sp;
    } unwound[ARENA_MAX_UNWOUND];

    /* Used only with simulation. */
    uint64_t saved[SAVED_REGISTERS];
    struct branch_predictor branches;
    uint16_t displaced_counts[RECENT_LINES];
};

struct arena_layout {
    uint32_t columns;
    int8_t column_of[EVENT_COUNT]; /* -1 where the event is not counted */
    uint32_t lanes, words;         /* see ledger.h; no lanes without simulation */
    uint32_t account_size, path_size, frame_size;
    uint32_t max_insns, max_edges, max_meters, max_functions, max_arcs, max_extents;
    uint32_t max_paths, max_sums, max_frames;
    /* Offsets in the arena. */
    uint64_t places, traits, edges, meters, functions, arcs, extents, heap, code, areas, size;
    /* Offsets in an area. The frames start at its end. */
    uint32_t edge_counts, meter_counts, function_accounts, arc_accounts, paths, sums, children;
    uint32_t code_lines, cache_lines[CACHE_LEVELS], frames, area_size;
};

/* Both sides work the layout out for themselves. Everything scales with the memory cap. */
void arena_lay_out(const struct arena_config *config, struct arena_layout *layout);

static inline void *in_area(const struct thread_area *area, uint64_t offset)
{
    return (char *)area + offset;
}

static inline uint32_t offset_in_area(const struct thread_area *area, const void *part)
{
    return (const char *)part - (const char *)area;
}

static inline uint32_t function_account(const struct arena_layout *l, uint32_t function)
{
    return l->function_accounts + function * l->account_size;
}

static inline uint32_t arc_account(const struct arena_layout *l, uint32_t arc)
{
    return l->arc_accounts + arc * l->account_size;
}

static inline uint32_t path_offset(const struct arena_layout *l, uint32_t path)
{
    return l->paths + path * l->path_size;
}

#endif
