/* transfer.h - the rest of a transfer that a stop cut short. A blocking write to a pipe or socket,
 * among others, returns only when all is done, unless a signal comes; and to the kernel a ptrace
 * stop is one. The thread is made to issue the rest, piece by piece, and is then given the result
 * that it would have had. */
#ifndef AGENT_SAMPLE_TRANSFER_H
#define AGENT_SAMPLE_TRANSFER_H

#include <stdbool.h>
#include <sys/types.h>
#include <sys/user.h>

/* The kernel's ERESTARTNOHAND: as a result, it has the call issued again unless a handler runs. */
#define RESTART_UNLESS_HANDLED ((unsigned long long)-514)

struct transfer;

/* NULL unless these registers are those of a thread whose transfer has fallen short. */
struct transfer *transfer_new(pid_t tid, const struct user_regs_struct *regs);
/* Accepts NULL. */
void transfer_free(struct transfer *t);

void transfer_advance(struct transfer *t, size_t bytes);
/* The registers that issue the next piece when the thread resumes. False if all is done. */
bool transfer_next(struct transfer *t, struct user_regs_struct *regs);
/* Puts back what was borrowed, and gives the registers that end the program's own call, with as
 * much as is done. */
void transfer_end(struct transfer *t, struct user_regs_struct *regs);

#endif
