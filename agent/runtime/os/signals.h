/* signals.h - the program's signals, as it would see them natively.
 *
 * Each of its handlers is replaced by ours, which runs on a stack of our own and only takes note:
 * the signal becomes pending, all others are blocked, and the attention byte is set. At the next
 * safe point the frame that the kernel would have built goes on the program's stack. It holds the
 * program's state alone, so it can be returned from whether we are still there or not. */
#ifndef AGENT_RUNTIME_OS_SIGNALS_H
#define AGENT_RUNTIME_OS_SIGNALS_H

#include <ucontext.h>

#include "agent/runtime/os/thread.h"

/* The kernel's ucontext ends with a mask of one word, where the C library's goes on. */
enum { CONTEXT_BYTES = offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t) };

void signals_catch(int signal, siginfo_t *info, ucontext_t *context);
stack_t signals_own_stack(const struct thread *t);
/* Blocks all signals, and keeps the program's mask in t->app_mask. */
void signals_block(struct thread *t);
/* At a safe point: delivers what is pending, and gives the program its mask back. */
void signals_deliver(struct thread *t, bool unblock);
/* Raises the fault of fetching an instruction from memory that is not executable. */
void signals_raise_fetch_fault(struct thread *t, uint64_t address, bool mapped);
/* The program's rt_sigreturn. False if a safe point must come first. */
bool signals_return(struct thread *t);
/* Ends a wait that a signal is about to interrupt, once the thread is native. */
void signals_anticipate(struct thread *t);
/* Becomes the program, in one step: registers, floating-point state, mask and alternate stack. */
_Noreturn void signals_resume_native(struct thread *t);
/* Saves the floating-point state in the format of a signal frame. Returns its size. */
size_t signals_save_fp(void *xsave);

#endif
