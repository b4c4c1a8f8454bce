/* area.h - one thread's part of the arena, at its GS base. Only that thread writes it while it
 * runs, and so it counts without locks or atomics.
 *
 *   thread_area | counters | meters | nodes | origins | contexts | call stacks | frames |
 *     doors | functions | slots | index | switch table | simulated caches
 *
 * The agent reads the first line. The second holds every pointer to translated code that the thread
 * has, so no code is ever patched. */
#ifndef AGENT_ABI_AREA_H
#define AGENT_ABI_AREA_H

#include "agent/abi/arena.h"
#include "agent/model/branch.h"

enum { AREA_MAX_UNWOUND = 256 };

/* What a thread asks of the agent. It waits until `request` is ASK_NOTHING. */
enum ask {
    ASK_NOTHING,
    ASK_REGION,     /* address -> region */
    ASK_FUNCTION,   /* an address in generated code, its object, the registers -> function */
    ASK_SCRIPT,     /* a code object of Python's -> function */
    ASK_STACK,      /* registers -> unwound */
    ASK_FORK,       /* the child's pid, whether it has namespaces of its own, stay_bequeath() */
    ASK_PRIVILEGES, /* they are about to change */
    ASK_EXEC,    /* directory, path, arguments, flags -> whether the agent now traces the thread */
    ASK_EXIT,    /* the wait status with which the process is about to end */
    ASK_RELEASE, /* the id of a thread that is about to be traced, and must be native by then */
    ASK_AREAS,   /* harvest those that await it */
    ASK_HARVEST, /* takes the counts of the process, which are about to be thrown away */
    ASK_FILE,    /* an empty memfd, and an enum pinned_file -> whether it now has that text */
    ASK_CLIENT,  /* the address of a client request's six words -> its result */
    ASK_ACTION,  /* one ACTION_ bit, and the function's place */
};

struct region_reply {
    uint64_t start, end, bias;
    uint32_t object, first_extent, extent_count;
    bool mapped, executable, readable;
    bool generated; /* no part of an ELF object */
    bool named;     /* ASK_FUNCTION may know its functions */
    bool checked;   /* may change without a system call */
};

/* Its size is 0 if nothing is known. */
struct function_reply {
    uint64_t start, size;
    arena_place place;
    uint16_t actions;
};

enum thread_state {
    THREAD_FREE,
    THREAD_RUNNING,
    THREAD_ASKING,     /* this and the rest are safe: the area is consistent, and not changing */
    THREAD_IN_SYSCALL, /* in this and the rest, it also holds on to nothing in the code cache */
    THREAD_PARKED,
    THREAD_HALTED, /* by a debugger; the registers are in the area */
    THREAD_GONE,
};

enum debug_event { DEBUG_NONE, DEBUG_BREAKPOINT, DEBUG_STEPPED, DEBUG_FAULT };

enum { ATTENTION = 0x80, RECENT_LINES = 1 << 14, SAVED_REGISTERS = 128, RECENT_ENTRIES = 256 };

/* The simulated data cache keeps the time of each line's last use here, so that a hit is one store.
 */
struct recent_line {
    uint64_t key, used;
};

/* With --cacheuse: the line that a first-level set has used last. See count/refined.h. */
struct front {
    _Alignas(32) uint64_t key;  /* its address */
    uint64_t accesses, touched; /* that the model has yet to hear of */
};

enum { MAX_WRITTEN_LINES = 4096 };
enum { USE_MASK_SIZES = 7 }; /* of accesses: the powers of two up to 64 */

/* A way of a simulated first-level cache, as two offsets in the area. */
struct way {
    uint32_t time; /* of its line's last use */
    uint32_t self;
};

struct thread_area {
    /* Used by translated code. gates.S knows the first few offsets. */
    struct thread_area *self;
    struct registers *live; /* the program's registers, at a safe point */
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
    uint64_t canary; /* for Zydis's stack protector, in place of the program's */
    uint64_t host_sp;
    uint64_t top, clock; /* the translator's registers, while the program has them */
    uint64_t frame_limit;
    uint64_t target;
    uint32_t flags, site, point;
    uint32_t index, index_mask;
    uint64_t spill[16], fs_base;
    uint64_t rseq_cs; /* the address of that field of the thread's struct rseq, or of the next */
    uint64_t no_rseq_cs;

    struct measure_state measure;

    /* Shared with the agent. */
    _Atomic uint32_t state;      /* futex */
    _Atomic uint32_t sequence;   /* moves on whenever the thread leaves a safe state */
    _Atomic uint32_t hold;       /* futex: the agent is reading the area */
    _Atomic uint32_t request;    /* futex */
    _Atomic uint32_t reusable;   /* a thread has gone, and its counts may be added to */
    _Atomic bool awaits_harvest; /* its thread has ended, and is to be kept apart from the next */
    uint32_t tid;                /* in the process's own namespace */
    uint32_t vfork_child;
    uint32_t generation;      /* of the code that its counters and meters belong to */
    uint32_t tree_generation; /* moves on whenever its nodes begin again */
    uint32_t node_count, context_count, stack_count;
    uint32_t frame_bytes, free_frame_bytes;
    uint32_t stack; /* the running call stack, or 0 */
    uint64_t arguments[4], result;
    struct region_reply region;
    struct function_reply function;
    struct registers registers;
    _Atomic uint32_t debug_event;
    uint32_t debug_signal;

    /* The runtime's own. Other threads read the first three lines under the lock. */
    struct span question, changing[2]; /* see regions.c */
    uint64_t question_pc;
    _Atomic uint32_t stale_seen, discarded;
    uint32_t number, code_serial;
    uint32_t slot_bytes, sentinel_count, index_count, rseq_aborts;
    int64_t rseq_aborts_ns;
    uint64_t rseq_armed; /* see sequences_remember() */
    uint64_t charged;    /* of the process's memory */
    uint32_t free_stacks, free_frames[32], previous_stack;
    uint8_t variant; /* that a root has, unless a rule toggles it */
    bool toggled, has_switch_table;
    bool tree_is_low, is_new_thread;
    bool spoiled;    /* a child was killed in the middle of changing it */
    bool unfenced;   /* it has been given code that is newer than its last serialising */
    bool unlinked;   /* it holds no pointer to any unit */
    bool restarting; /* the kernel keeps a deadline for it, which a timed futex would replace */
    struct script_state scripts;
    uint32_t recent_labels[RECENT_ENTRIES], recent_stacks[RECENT_ENTRIES];

    /* Seldom touched, and so last. */
    _Alignas(16) uint8_t fxsave[512];
    uint32_t unwound_count;
    bool unwound_whole;
    struct {
        uint64_t app_pc, sp;
    } unwound[AREA_MAX_UNWOUND];
    uint32_t unwound_script_count;
    uint64_t unwound_state; /* the interpreter's, of this thread */
    struct unwound_script {
        uint64_t place, frame;
        uint32_t runner, actions; /* the first is one of `unwound` */
    } unwound_scripts[AREA_MAX_UNWOUND];
    uint64_t script_pages[SCRIPT_PAGES]; /* each by its last address */
    uint64_t saved[SAVED_REGISTERS];
    int64_t uncounted_use[EVENT_SP_LOSS2 - EVENT_AC_COST1 + 1]; /* see count/refined.c */
    struct branch_predictor branches;
};

static inline void *in_area(const struct thread_area *area, uint64_t offset)
{
    return (char *)area + offset;
}

static inline uint32_t offset_in_area(const struct thread_area *area, const void *part)
{
    return (const char *)part - (const char *)area;
}

#endif
