/* sequences.h - the program's restartable sequences (rseq). A thread arms one by storing the
 * address of its descriptor in its struct rseq, and the kernel sends it to the sequence's abort
 * handler if it is preempted inside. The kernel cannot know that of a copy: x86/guard.c keeps the
 * promise. */
#ifndef AGENT_RUNTIME_CACHE_SEQUENCES_H
#define AGENT_RUNTIME_CACHE_SEQUENCES_H

#include "agent/runtime/sys/process.h"

struct sequence {
    uint64_t start, end, abort_pc;
    uint32_t signature;
};

/* Under the lock. Sequences outlast a flush. */
void sequences_open(void);
/* Drops those in a range whose mapping changes. */
void sequences_forget(struct span range);

/* The rest needs no lock. */

/* The sequence that holds app_pc, or NULL. */
const struct sequence *sequence_at(uint64_t app_pc);
/* Learns of the sequence that the thread has armed, if that is new. Returns whether another thread
 * may still be running a translation of it that has no guards. */
bool sequences_notice(struct thread_area *area);
/* For slow work between translated code and sequences_notice(): a preemption would disarm the
 * thread, and its sequence would then run unnoticed. */
static inline void sequences_remember(struct thread_area *area)
{
    area->rseq_armed = *(const volatile uint64_t *)area->rseq_cs ?: area->rseq_armed;
}
/* Tells the area where the thread's struct rseq is; 0 for none. */
void sequences_register(struct thread_area *area, uint64_t rseq_address);
/* Does what the kernel does to a thread that it preempts at *app_pc. */
void sequences_preempt(struct thread_area *area, uint64_t *app_pc);

#endif
