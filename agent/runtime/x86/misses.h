/* misses.h - the usual miss of a first-level cache, in code that is made for the caches' geometry.
 * All else goes on to count/caches.c, whose header draws what both work on. Under the lock.
 *
 * The routines are called on the runtime's stack, where the flags are dead, and are given:
 *
 *   pushed first    the probe's meter
 *   pushed second   the probe, as an offset in the heap
 *   r9              the address of an instruction's last byte, or of a run's lowest
 *   r8              where the time of that line of code is, or the run's miss_argument() */
#ifndef AGENT_RUNTIME_X86_MISSES_H
#define AGENT_RUNTIME_X86_MISSES_H

#include "agent/runtime/count/caches.h"
#include "agent/runtime/x86/emit.h"

/* After the routines that call C. */
void misses_emit_routines(struct stream *a);
/* The routine for a fetch or a run, or 0 if all its misses are left to C. */
uint64_t miss_routine(const struct probe *probe);
uint32_t miss_argument(const struct probe *probe);

#endif
