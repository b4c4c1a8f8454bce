/* guard.h - keeping a restartable sequence atomic (see cache/sequences.h).
 *
 * To the kernel, a thread in a copy of a sequence is outside it, so a preemption only disarms it.
 * Each access in the copy therefore makes sure that the thread is still armed, and is itself a tiny
 * sequence of ours:
 *
 *            mov rax, [rseq_cs] ; test rax, rax ; jz abort
 *            cmpxchg [rseq_cs], descriptor         one instruction, so no preemption is missed
 *   start:   jne abort
 *            the access
 *   end:
 *
 * `abort` leads to the program's own abort handler. */
#ifndef AGENT_RUNTIME_X86_GUARD_H
#define AGENT_RUNTIME_X86_GUARD_H

#include "agent/runtime/x86/emit.h"

/* All zeroes outside a sequence. */
struct guard {
    uint64_t descriptor, start, abort;
};

/* These go round the copy of an instruction, for which a register may be parked. */
struct guard guard_begin(const struct insn *insn, enum reg parked);
void guard_end(struct guard guard);

#endif
