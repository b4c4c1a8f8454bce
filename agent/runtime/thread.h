/* thread.h - a translated thread, and the process that it belongs to.
 *
 *              arrival, clone                      dispatch.c
 *   native ------------------> safe point <-----------------------> code cache
 *      ^                        |   ^ |
 *      '------- leave ----------'   | '---> system call, parked, halted, asking the agent
 *                                   '-------------------'
 *
 * At a safe point `registers` hold the program's state and nothing else. Signals are delivered,
 * snapshots taken and the cache left only there. Translated code comes to one when it finds the
 * attention byte set, which it polls at every backward jump, indirect jump and call. */
#ifndef RUNTIME_THREAD_H
#define RUNTIME_THREAD_H

#include <signal.h>

#include "agent/model/cache.h"
#include "agent/runtime/arena.h"
#include "agent/runtime/kernel.h"
#include "agent/runtime/waits.h"

/* Each block is translated once for each of these that it runs in. */
enum variant {
    VARIANT_COUNT,
    VARIANT_MUTED,   /* collection is toggled off: simulated, but not counted */
    VARIANT_STANDBY, /* only the shadow stack is kept */
    VARIANTS,
};

/* What the shadow stack needs before the thread runs on. */
enum root_wanted { ROOT_UNWOUND, ROOT_HERE, ROOT_HANDLER, ROOT_PRESENT };

/* The kernel's struct sigaction. */
struct action {
    uint64_t handler, flags, restorer, mask;
};

enum { SIGNALS = 65, MAX_PENDING = 8, RECENT_BLOCKS = 256, XSAVE_BYTES = 16 * 1024 };

struct pending_signal {
    siginfo_t info;
    struct action action;
    uint64_t error, trap, fault_address; /* the frame's err, trapno and cr2 */
};

/* An address that the agent is being asked about, and the range around it that has not changed. */
struct question {
    uint64_t app_pc, start, end;
};

/* A first-level cache in a thread's area: see caches.c. */
struct first_level {
    uint32_t *times;               /* by set and way: where in the area its line's last use is */
    struct recent_line *displaced; /* the same */
    uint64_t set_mask;
    unsigned ways, line_bits;
};

struct thread {
    struct registers registers; /* gates.S knows these two */
    uint64_t host_sp;

    struct thread *self; /* tells one of our signal stacks from the program's */
    struct thread_area *area;
    uint32_t area_number, block;
    enum variant variant;
    bool collecting;
    enum root_wanted root_wanted;
    bool partial_root; /* the real stack goes deeper than it was unwound */
    uint32_t generation;
    bool stepping; /* a debugger wants one instruction run */
    bool passing;  /* is to run the instruction at a breakpoint, or a popf, as a single step */
    struct wait wait;
    struct question question; /* under the lock */

    struct action *actions; /* the process's, except in a vfork child */
    stack_t app_altstack;
    /* While `masked`, the kernel blocks signals that the program does not: see signals_block(). */
    volatile bool masked;
    volatile uint64_t app_mask;
    bool has_wait_mask; /* the last system call waited under wait_mask */
    uint64_t wait_mask;
    volatile unsigned pending_count;
    struct pending_signal pending[MAX_PENDING];
    uint64_t fault_cache_pc;

    uint32_t frame_capacity;
    struct first_level first_levels[CACHE_LL];
    struct cache last_level;
    struct block *recent_blocks[RECENT_BLOCKS];
    struct action own_actions[SIGNALS];
    _Alignas(64) uint8_t xsave[XSAVE_BYTES];
};

/* All that belongs to one stay in the code cache. `lock` guards whatever threads share. */
struct process {
    _Atomic uint32_t lock;
    struct arena_header *header;
    struct arena_config config;
    struct arena_layout layout;
    uint64_t code; /* where the code runs; it is written inside the arena */
    uint64_t heap_used;
    _Atomic uint64_t memory_used; /* an estimate, from what has been allocated */
    _Atomic uint32_t generation;  /* moves on when translated code is withdrawn */
    bool catches_fatal_signals;
    struct thread_area *areas[RUNTIME_MAX_THREADS];
    _Atomic bool block_taken[RUNTIME_MAX_THREADS];
};

extern struct process process;
extern struct control control;

#define AREA(field) offsetof(struct thread_area, field)

static inline void *in_arena(uint64_t offset)
{
    return (char *)process.header + offset;
}

/* process.c: the beginning and end of a stay. */

/* Creates the arena and waits for the agent. `announce` may be NULL. Returns 0 or -errno. */
int process_open(struct thread *t, void (*announce)(int fd, void *context), void *context);
void process_close(void);
/* Sends every thread back to native code. The first reason is the one reported. */
void process_leave(enum leave_reason reason, uint64_t app_pc);
/* Brings every thread to a safe point soon. */
void process_call_attention(void);
bool process_has_agent(void);
/* Notes that `bytes` more memory is in use, and leaves at the cap. */
void process_charge(uint64_t bytes);
/* Under the lock. The memory is zeroed, and lasts as long as the stay. */
void *heap_alloc(size_t size);
/* Under the lock. NULL if there can be no more. */
struct thread_area *area_claim(uint32_t *number);

/* thread.c: arriving and leaving. */

/* The entry points from a tracer, and from the preloaded library. */
_Noreturn void thread_enter(struct arrival *arrival);
/* Under the lock: a block and an area for a thread that `parent` is about to create. */
struct thread *thread_prepare(const struct thread *parent);
/* Gives back what thread_prepare() took. */
void thread_discard(struct thread *t);
/* Runs on the new thread or forked process, with all signals blocked. */
_Noreturn void thread_begin(struct thread *t);
_Noreturn void thread_begin_process(struct thread *t);
/* Goes native at the current safe point. With wait_for_all, not before the others have. */
_Noreturn void thread_leave(struct thread *t, bool wait_for_all);
_Noreturn void thread_exit(struct thread *t, long status);
void thread_choose_variant(struct thread *t);

/* agent.c: waiting, and asking. */

/* Enters a safe state, or leaves it for THREAD_RUNNING. */
void thread_set_state(struct thread *t, enum thread_state state);
/* Sleeps while *word is `expected`, for at most about timeout_us. Returns the time charged. */
long thread_sleep(struct thread *t, _Atomic uint32_t *word, uint32_t expected, long timeout_us);
/* Parks while *word is `expected`. False if the agent is lost, the process is leaving, or
 * patience_us (0: no limit) has run out. */
bool agent_await(struct thread *t, _Atomic uint32_t *word, uint32_t expected, long patience_us);
void agent_ring(void);
/* False if no answer came; the process is then leaving. */
bool agent_ask(struct thread *t, enum ask request, uint64_t a, uint64_t b, uint64_t c);
/* Stops the other threads and tells the agent that the process is about to end. */
void agent_announce_exit(struct thread *t, int wait_status);

/* dispatch.c */
_Noreturn void dispatch(struct thread *t);

/* debug.c: a debugger's stops. */

/* At a safe point: stays while the debugger holds the thread. Returns whether it is to step. */
bool debug_halt(struct thread *t);
void debug_report(struct thread *t, enum debug_event event, int signal);
bool debug_has_breakpoint(uint64_t app_pc, bool armed_only);

/* gates.S: every switch between the program's registers and the runtime's. */

/* Runs translated code until it exits. The registers are as emit.h has them, both ways. */
void gate_run(struct thread *t, uint64_t cache_pc);
/* Makes the program's system call, unless the attention byte is set first. */
enum gate_outcome { GATE_DONE, GATE_REFUSED, GATE_KICKED };
struct gate_result {
    long value;
    long outcome;
};
struct gate_result gate_syscall(long number, const uint64_t arguments[6]);
/* Makes a clone call whose child starts at begin(child), on the child's own stack. */
long gate_clone(long number, const uint64_t arguments[6], struct thread *child,
                void (*begin)(struct thread *), uint64_t stack);
/* Loads all of a signal frame, or all but its general registers. */
_Noreturn void gate_sigreturn(const ucontext_t *context);
void gate_sigreturn_here(ucontext_t *context);
/* Sets the signal mask from resume->mask, and goes on as the resume stub does. */
_Noreturn void gate_resume_directly(struct resume *resume, uint64_t app_sp, uint64_t flags);
_Noreturn void gate_enter_handler(uint64_t handler, siginfo_t *info, ucontext_t *context);
_Noreturn void gate_exit_thread(_Atomic bool *block_taken, long status);
void gate_save_xmm(void *bytes);
void gate_restore_xmm(const void *bytes);
extern const char gate_exit[], gate_abandon[], gate_restorer[];
extern const char gate_check[], gate_done[], gate_refused[], resume_call[], resume_done[];

#endif
