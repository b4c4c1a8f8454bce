/* arena.h - the memory that one process shares with its agent.
 *
 *   header | units | blocks | edges | insns | meters | extents | heap | code | area | area | ...
 *          '------- records: see records.h --------'
 *
 * It is one sparse memfd, sized and sealed by the agent, so counts outlive the process. The agent
 * writes the extents. The heap and the code are the runtime's own business. Each thread has an
 * area: see area.h.
 *
 * The runtime trusts the arena. The agent trusts nothing in it. */
#ifndef AGENT_ABI_ARENA_H
#define AGENT_ABI_ARENA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "agent/abi/control.h"
#include "agent/abi/measure.h"
#include "agent/abi/scripts.h"
#include "agent/model/pins.h"
#include "schema/options/allocator_role.h"
#include "schema/profile/events.h"

#define ARENA_NAME "livegrind"

enum { ARENA_MAX_BREAKPOINTS = 2048, ARENA_MAX_OBJECTS = 1 << 15, ARENA_MAX_DOUBTS = 64 };

/* Addresses from start up to end. */
struct span {
    uint64_t start, end;
};

enum { REFINE_WRITE_BACK = 1 << 0, REFINE_PREFETCH = 1 << 1, REFINE_USE = 1 << 2 };

struct arena_config {
    uint32_t events; /* a set of enum event */
    struct cache_geometry caches[CACHE_LEVELS];
    uint64_t memory_cap;
    struct arena_home home_hint;
    uint32_t systime_unit_ns;
    bool call_paths, collect_jumps, collect_atstart, skip_plt;
    int32_t ptracer; /* whom a forked child must let past Yama, as its parent did; or 0 */

    /* With any of the rest, an arena serves only one stay. */
    bool separate_threads, own_allocators;
    struct pins pins;
    uint8_t refinements; /* of the simulated caches */
    struct measure_config measure;
    bool drop_in; /* standing in for Valgrind: says so when asked, and waits at the exit */
};

enum arena_mode { MODE_COUNT, MODE_STANDBY, MODE_LEAVE };

/* Why a process went native by itself. */
#define LEAVE_REASONS(X)                                                                       \
    X(NONE, "")                                                                                \
    X(AGENT, "its agent stopped answering")                                                    \
    X(AGENT_MEMORY, "its agent ran out of address space; raise the limit (ulimit -v)")         \
    X(INSTRUCTION, "it came to an instruction that cannot be translated")                      \
    X(GS, "it uses the GS register, which livegrind needs")                                    \
    X(CLOCK, "it may not read the time-stamp counter, which --each-call needs")                \
    X(TRAP_FLAG, "it runs with the trap flag or the alignment check flag set")                 \
    X(RSEQ, "a restartable sequence (rseq) of its own never completes when translated")        \
    X(KILLED, "a child that shared its memory was killed while it translated code")            \
    X(SECCOMP, "it installs a seccomp filter that forbids a system call of livegrind's")       \
    X(SYSCALL, "it makes a system call that cannot be followed")                               \
    X(TRACED, "it is traced by another program")                                               \
    X(UNREADABLE, "it runs code that cannot be read")                                          \
    X(BOUNDS, "the bounds of its generated functions contradict each other")                   \
    X(MEMORY_CAP, "the memory added to it reached the cap; a larger --max-memory allows more") \
    X(NO_MEMORY, "it is running out of memory or address space")                               \
    X(THREADS, "it has more than 4,096 threads")
#define LEAVE_ID(id, text) LEAVE_##id,
enum leave_reason { LEAVE_REASONS(LEAVE_ID) LEAVE_REASON_COUNT };
#undef LEAVE_ID

/* How much of each kind of record there is. A flush of the code cache starts a new generation, in
 * which all of them but the areas begin again. */
struct arena_contents {
    _Atomic uint32_t generation;
    _Atomic uint32_t units, blocks, edges, insns, counters, meters;
    _Atomic uint32_t areas;
};

struct arena_header {
    /* Written by the runtime, for the next stay. */
    struct arena_home home;
    _Atomic bool resumable;

    /* Written by the agent. */
    _Atomic uint32_t owner; /* robust futex: the kernel marks it when the agent dies */
    _Atomic uint32_t ready; /* futex: the configuration is complete */
    _Atomic uint32_t heartbeat;
    _Atomic uint32_t mode; /* the runtime may set MODE_LEAVE too, which is final */
    _Atomic bool killed;   /* the first thread to leave ends the process, with status 0 */
    struct arena_config config;
    uint32_t doubt_count; /* in an arena that is resumed: where the code may have changed */
    struct span doubts[ARENA_MAX_DOUBTS];
    struct script_hooks scripts;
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
    _Atomic uint32_t forking;  /* threads whose child the agent has yet to hear of */
    _Atomic uint64_t lockings; /* moves on before anything that the runtime's lock guards does */
    struct pins_state pins;
    _Atomic bool callers_lost, exiting;

    struct arena_contents contents;
};

_Static_assert(offsetof(struct arena_header, scripts) <= PAGE_BYTES, "adoption maps one page");

/* An address that keeps its meaning: the agent's number for the object, above the linked address.
 */
typedef uint64_t arena_place;
enum { PLACE_OBJECT_SHIFT = 48 };
#define PLACE_ADDRESS_MASK ((1ull << PLACE_OBJECT_SHIFT) - 1)

/* A function's bounds, from the agent. Sorted, and not overlapping within an object. */
struct arena_extent {
    uint64_t start : 48; /* as linked */
    uint64_t kind : 2, actions : 14;
    uint32_t size;
    int32_t owner; /* from a fragment to the entry of the function that it was split off */
};

enum code_kind { CODE_FUNCTION, CODE_FRAGMENT, CODE_PLT, CODE_RESOLVER };

enum {
    ACTION_TOGGLE = 1 << 0,
    ACTION_DUMP_BEFORE = 1 << 1,
    ACTION_DUMP_AFTER = 1 << 2,
    ACTION_ZERO_BEFORE = 1 << 3,
    ACTION_DETACH = 1 << 4, /* what it calls runs on a scheduler's stack, and never returns */
    ACTION_MEASURE = 1 << 5,
    ACTION_KEY = 1 << 6,
    ACTIONS_ROLE = (2 * ROLE_OWN - 1) << ROLE_SHIFT, /* an enum allocator_role */
    ACTION_GOGO = 1 << 7, /* it jumps to the goroutine that r14 points to */
    ACTIONS_WATCHING =
        ACTION_DUMP_BEFORE | ACTION_DUMP_AFTER | ACTION_ZERO_BEFORE | ACTION_MEASURE | ACTION_KEY,
};

#endif
