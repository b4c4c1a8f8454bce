/* waits.h - has a thread finish a system call that our own ptrace stop cut short (see
 * agent/model/wait.h): at its safe point while it is translated, and from a stub once it is native.
 *
 * While t->wait goes on, the registers are those of the call, but app_pc is already past it. */
#ifndef AGENT_RUNTIME_OS_WAITS_H
#define AGENT_RUNTIME_OS_WAITS_H

#include "agent/model/wait.h"
#include "agent/runtime/x86/gates.h"

struct thread;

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
