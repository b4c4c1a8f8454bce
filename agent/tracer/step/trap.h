/* trap.h - single steps that the program cannot see. A step leaves three traces:
 *
 *  - It ends in a forced SIGTRAP, and forcing a blocked signal unblocks it and resets its handler.
 *    So SIGTRAP is unblocked while the thread steps, and blocked again before the kernel can look.
 *  - pushf stores the trap flag.
 *  - After a step over popf the kernel takes the flag for the program's own, and leaves it set.
 *
 * Forcing an ignored SIGTRAP resets it too, which cannot be undone from outside, so such a process
 * must not be stepped. All functions need a thread in a ptrace stop. */
#ifndef AGENT_STEP_TRAP_H
#define AGENT_STEP_TRAP_H

#include <signal.h>

#include "agent/tracer/step/instruction.h"

/* All zeroes but the tid is a thread in the program's own state. */
struct trap {
    pid_t tid;
    bool armed;   /* ready for steps */
    bool blocked; /* the program has SIGTRAP blocked, although the kernel does not */
    bool owed;    /* someone sent SIGTRAP meanwhile */
};

enum trap_stop {
    TRAP_STOP_STEPPED,
    TRAP_STOP_HELD,   /* a SIGTRAP that the program has blocked; it is sent again later */
    TRAP_STOP_SIGNAL, /* the program's own signal, to be passed on */
};

/* Whether the SigIgn or SigCgt line of a thread's status holds a signal. */
bool trap_signal_is(pid_t tid, const char *field, int signal);
/* Whether it would be discarded now, by SIG_IGN or by default. */
bool trap_signal_is_ignored(pid_t tid, int signal);

/* Call before a step. Not while a system call is cut short, for that may have a mask of its own. */
void trap_arm(struct trap *t);
/* Call before a system call, a signal and detaching. Never pass a signal on with a step: the
 * handler's frame could keep the trap flag. */
void trap_disarm(struct trap *t, struct user_regs_struct *regs);
/* Sorts out a signal-delivery stop. */
enum trap_stop trap_classify(struct trap *t, int signal);
/* Call after each step. */
void trap_clean_up(const struct instruction *insn, int memory_fd,
                   const struct user_regs_struct *after);
/* Whether a step has ended but its SIGTRAP is still queued behind the present stop. Detaching now
 * would kill the process. */
bool trap_is_queued(const struct trap *t);
/* Whether the thread stands in a system call that the kernel means to restart. */
bool trap_restart_pending(const struct user_regs_struct *regs);

#endif
