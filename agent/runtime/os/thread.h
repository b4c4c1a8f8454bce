/* thread.h - a translated thread: how it comes into the code cache, and how it goes back.
 *
 *              arrival, clone                      dispatch.c
 *   native ------------------> safe point <-----------------------> code cache
 *      ^                        |   ^ |
 *      '------- leave ----------'   | '---> system call, parked, halted, asking the agent
 *                                   '-------------------'
 *
 * At a safe point `registers` hold the program's state and nothing else. Signals are delivered,
 * snapshots taken and the cache left only there. Translated code comes to one when it finds the
 * attention byte set, which it polls in every cycle.
 *
 * A struct thread lies in its berth (see agent/abi/control.h), and is its own thread's alone. */
#ifndef AGENT_RUNTIME_OS_THREAD_H
#define AGENT_RUNTIME_OS_THREAD_H

#include <signal.h>

#include "agent/runtime/os/waits.h"
#include "agent/runtime/sys/ask.h"

/* The kernel's struct sigaction. */
struct action {
    uint64_t handler, flags, restorer, mask;
};

enum { SIGNALS = 65, MAX_PENDING = 8, XSAVE_BYTES = 16 * 1024 };

/* A handler may read them while another thread changes them: see actions.c. */
struct actions {
    _Atomic uint32_t version;
    struct action of[SIGNALS];
};

struct pending_signal {
    siginfo_t info;
    struct action action;
    uint64_t error, trap, fault_address; /* the frame's err, trapno and cr2 */
};

struct thread {
    struct registers registers;     /* first, so that the one stands for the other */
    struct thread *self;            /* tells one of our signal stacks from the program's */
    void (*main)(struct thread *t); /* what it does at a safe point, for good */
    struct thread_area *area;
    uint32_t berth;
    uint64_t rseq_address;
    bool stepping; /* a debugger wants one instruction run */
    bool passing;  /* is to run the instruction at a breakpoint, or a popf, as a single step */
    struct wait wait;

    struct actions *actions; /* the process's, except in a vfork child */
    stack_t app_altstack;
    /* While `masked`, the kernel blocks signals that the program does not: see signals_block(). */
    volatile bool masked;
    volatile uint64_t app_mask;
    bool has_wait_mask; /* the last system call waited under wait_mask */
    uint64_t wait_mask;
    volatile unsigned pending_count;
    struct pending_signal pending[MAX_PENDING];

    struct actions own_actions;
    _Alignas(64) uint8_t xsave[XSAVE_BYTES];
};
_Static_assert(BERTH_THREAD + sizeof(struct thread) <= BERTH_BYTES, "BERTH_BYTES");

/* Tells whoever is to adopt the process of its arena. */
struct announcement {
    void (*announce)(int fd, void *context);
    void *context;
};

/* All of these run with every signal blocked. */

/* For a thread that a tracer, or the preloaded library, has sent. */
_Noreturn void thread_arrive(const struct thread_arrival *arrival, struct announcement announcement,
                             void (*main)(struct thread *t));
/* A berth and an area for a thread that `parent` is about to create; or NULL. */
struct thread *thread_prepare(const struct thread *parent);
/* Gives them back, where there is no such thread or it has ended as a vfork child. */
void thread_discard(const struct thread *parent, struct thread *t);
/* These run on the new thread, and in the forked process. */
_Noreturn void thread_begin(struct registers *registers);
_Noreturn void thread_begin_process(struct registers *registers);

/* Goes native at the current safe point. With wait_for_all, not before the others have. */
_Noreturn void thread_leave(struct thread *t, bool wait_for_all);
_Noreturn void thread_exit(struct thread *t, long status);
/* Stops the other threads, and tells the agent that the process is about to end. */
void thread_announce_exit(struct thread *t, int wait_status);

/* The variant that its roots are to have. */
uint8_t thread_variant(bool toggled);

#endif
