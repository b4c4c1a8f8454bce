/* transfer.h - has a thread that is held by ptrace finish a system call that the stop has cut short
 * (see agent/model/wait.h), with nothing of ours in its process.
 *
 * A wait is simply issued again, with its whole timeout: nobody would be there to put a changed
 * argument back. The rest of a transfer is issued piece by piece, and the thread must stay traced
 * until it is given the result that it would have had. Either way it is the kernel that issues the
 * call, unless a signal handler runs first, and it does so only if the thread is on its way through
 * signal delivery. A thread at a system call's exit is sent that way by PTRACE_INTERRUPT. */
#ifndef AGENT_TRANSFER_H
#define AGENT_TRANSFER_H

#include <stdbool.h>
#include <sys/types.h>
#include <sys/user.h>

struct transfer;

/* Takes a thread at the end of a call that a stop may have cut short, and changes its registers,
 * there and in *regs. Returns NULL unless they now issue the first piece of a transfer. */
struct transfer *transfer_begin(pid_t tid, struct user_regs_struct *regs);
/* The same at the end of a piece. False once they hold the result of the program's own call. */
bool transfer_continue(struct transfer *t, struct user_regs_struct *regs, bool stopped);
/* Between two pieces: ends the program's call with as much as is done. */
void transfer_end(struct transfer *t, struct user_regs_struct *regs);
/* Accepts NULL. */
void transfer_free(struct transfer *t);

#endif
