/* tracee.h - threads held still under ptrace, for the moment of a switch.
 *
 * A stop can cut a system call short, and only the tracer can put that right. So the tracer is a
 * short-lived process that shares the agent's memory: if the agent is killed, it finishes the
 * switch. Whatever runs in it may therefore neither allocate nor take a lock. */
#ifndef AGENT_TRANSLATE_TRACEE_H
#define AGENT_TRANSLATE_TRACEE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

#include "agent/abi/control.h"

struct tracee {
    pid_t tid;
    enum { TRACEE_RUNNING, TRACEE_STOPPED, TRACEE_GONE } state;
    struct user_regs_struct regs; /* as it was found */
    uint64_t signal_mask;
};

/* Calls work(context) in the tracer, and returns its result, or -errno if there could be none. */
int tracee_shielded(int (*work)(void *context), void *context);
/* In the tracer: whether the agent has died. */
bool tracee_is_orphan(void);
/* A point at which a test may have the agent killed. */
void tracee_fault_point(const char *name);

/* Starts to stop a thread. Returns 0 or -errno, which is -EAGAIN if an exec is in the way. */
int tracee_seize(struct tracee *t, pid_t tid);
/* Waits until each has stopped or gone. False if some have not by the time given. */
bool tracee_await(struct tracee *threads, size_t count, int64_t deadline_ns);
/* Lets a stopped thread run for a moment, and starts to stop it again. */
void tracee_nudge(struct tracee *t);
/* Takes a thread that this tracer has stopped by other means. */
void tracee_take(struct tracee *t, pid_t tid);
/* Lets it go on as it was found. A wait that the stop ended is begun again. */
void tracee_release(struct tracee *t);
/* Lets it go on with other registers, and with all signals blocked if `masked`. */
void tracee_send(struct tracee *t, const struct user_regs_struct *regs, bool masked);

/* Whether it stands just after a system call instruction that it was executing. */
bool tracee_in_syscall(const struct tracee *t, int memory_fd);
/* Whether the descriptor is of the thread's present program, which has code at that address. One
 * from before an exec still works while another process shares the old memory. */
bool tracee_has_memory(const struct tracee *t, int memory_fd, uint64_t code_address);

/* Its registers, wound back as the kernel would to restart a call that the stop interrupted. */
struct user_regs_struct tracee_restarted(const struct tracee *t);

/* Has a stopped thread make system calls, from code that is written to `code_address` and whose
 * next instructions put the thread back as it was: so it comes to no harm if the tracer dies.
 * Returns false, with nothing changed, if the code cannot be written. */
bool tracee_borrow(struct tracee *t, int memory_fd, uint64_t code_address);
long tracee_syscall(struct tracee *t, uint64_t code_address, long number,
                    const uint64_t arguments[6]);
/* Ends the borrowing, with the thread still stopped. */
void tracee_give_back(struct tracee *t);

/* Writes to memory that a stopped thread's process may not. `size` is a multiple of 8. */
bool tracee_write(const struct tracee *t, int memory_fd, uint64_t address, const void *bytes,
                  size_t size);

bool memory_read(int memory_fd, uint64_t address, void *bytes, size_t size);
bool memory_write(int memory_fd, uint64_t address, const void *bytes, size_t size);
/* The memory of a thread's process, as long as that runs its present program; or -errno. */
int memory_open(pid_t tid);

void registers_from_kernel(struct registers *registers, const struct user_regs_struct *regs);
void registers_to_kernel(struct user_regs_struct *regs, const struct registers *registers);

#endif
