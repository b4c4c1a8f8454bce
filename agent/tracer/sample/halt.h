/* halt.h - stops running threads for a moment with ptrace, and lets them go with nothing to show
 * for it. A thread is traced only from its request to its release. Nothing here blocks, so a thread
 * that is stuck in the kernel holds up no other. All calls must come from one thread.
 *
 * A thread that was running a moment ago may be entering a system call when the stop reaches it.
 * A wait that then fails with EINTR is issued again; it had only just begun, so its timeout is as
 * good as new. A transfer that falls short is finished before the thread is released. */
#ifndef AGENT_SAMPLE_HALT_H
#define AGENT_SAMPLE_HALT_H

#include <stdint.h>

#include "agent/tracer/transfer.h"
#include "common/memory.h"

struct halt {
    pid_t tid;
    struct transfer *transfer; /* being finished, or NULL */
    bool in_piece;             /* between the entry and the exit of one of its calls */
};

/* Set the callbacks; the rest starts as zeroes. */
struct halts {
    void *context;
    /* The thread stands still. If `may_step`, it may be stepped; returns what step_window_run()
     * does, or 0. */
    int (*stopped)(void *context, pid_t tid, const struct user_regs_struct *regs, bool may_step);
    /* Follows stopped(), once the thread is on its way again. */
    void (*resumed)(void *context);
    /* It is traced no longer. */
    void (*released)(void *context, pid_t tid);
    VECTOR(struct halt) pending;
    bool giving_up;
    int64_t longest_pause_ns;
};

/* Returns 0, or the -errno of the seize. */
int halts_request(struct halts *h, pid_t pid, pid_t tid);
/* Serves the threads that have stopped. Returns whether there was any. */
bool halts_serve(struct halts *h);
/* From now on a transfer ends with as much as is done. */
void halts_give_up(struct halts *h);
void halts_free(struct halts *h);

#endif
