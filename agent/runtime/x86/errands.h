/* errands.h - the two reasons to leave translated code that are too common for a safe point: a
 * switch of stacks, and a hook in an interpreter. A routine saves only what C may clobber, tries
 * the usual case, and then goes on in the cache or takes the exit after all. Nothing on this way
 * may wait, or copy a string: the direction flag is the program's. */
#ifndef AGENT_RUNTIME_X86_ERRANDS_H
#define AGENT_RUNTIME_X86_ERRANDS_H

#include "agent/runtime/x86/emit.h"

/* Under the lock. */
void errands_emit_routines(struct stream *a);
/* In place of emit_exit(), for EXIT_RETURN, EXIT_JUMP, EXIT_INTERPRETER and EXIT_SCRIPT. */
void emit_errand(struct stream *a, enum exit_kind kind);

#endif
