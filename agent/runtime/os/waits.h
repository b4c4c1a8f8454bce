/* waits.h - finishing a system call that our own ptrace stop cut short.
 *
 * The kernel restarts most calls by itself. Some fail with EINTR instead, and some return the part
 * of a transfer that was done. Here each is issued again, for the time or the bytes that remain.
 * A deadline is fixed at the first interruption and kept through all later ones, so a timeout is
 * never shortened and at most doubled. */
#ifndef AGENT_RUNTIME_OS_WAITS_H
#define AGENT_RUNTIME_OS_WAITS_H

#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>

#include "agent/runtime/x86/gates.h"

struct thread;

enum wait_kind {
    WAIT_NONE,
    WAIT_AGAIN,    /* the program's own call, unchanged */
    WAIT_RESTART,  /* restart_syscall, for which the kernel keeps the deadline */
    WAIT_TIMED,    /* the call with a shorter timeout */
    WAIT_SOCKET,   /* ppoll until the socket's own timeout is up, then the call */
    WAIT_TRANSFER, /* the call for the bytes that remain */
};

enum { WAIT_VECTORS = 64 };

/* While there is one, the registers are those of the call, but app_pc is already past it. */
struct wait {
    enum wait_kind kind;
    bool restartable; /* a handler with SA_RESTART does not end it */
    int64_t done, deadline_ns;

    /* The call to make, and what its arguments point to. */
    long number;
    uint64_t arguments[6];
    struct timespec timeout;
    struct pollfd poll;
    struct msghdr message;
    uint64_t ring_arguments[3];
    struct iovec vectors[WAIT_VECTORS];
};

/* A wait that goes on in a native thread, in the resume stub of gates.S. */
struct resume {
    struct resume_state stub;
    struct wait wait;
};

/* The thread was stopped at the end of system call `number`, which gave `result`; the rest of its
 * registers are the program's. Either starts a wait, or puts the result in rax. */
void wait_interrupted(struct thread *t, long number, long result);
/* The same for a thread that was stopped in the resume stub. */
void wait_adopt(struct thread *t);
/* Goes on with the wait, until it ends or the thread is wanted at a safe point. */
void wait_continue(struct thread *t);
/* Ends the wait as a handler with these flags would. */
void wait_signalled(struct thread *t, uint64_t action_flags);
/* Changes the registers so that they finish the wait natively. Returns a record if the thread must
 * then go through gate_resume_directly(), because rt_sigreturn would forget the kernel's part. */
struct resume_state *wait_hand_over(struct thread *t);

#endif
