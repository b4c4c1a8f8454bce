/* translate.h - making units. Code is first translated a straight path at a time, as it is reached.
 * Once a function has run for as long as it would take, all that has run of it is recompiled as one
 * unit, by the counts so far. The same translator does both.
 *
 * Under the lock. */
#ifndef AGENT_RUNTIME_X86_TRANSLATE_H
#define AGENT_RUNTIME_X86_TRANSLATE_H

#include "agent/runtime/x86/decode.h"

/* Forgets all code. */
void translate_open(void);

/* Gives the label a unit. Else *obstacle is its first instruction, which is unsupported, truncated,
 * or has a breakpoint. */
bool translate_label(struct label *label, struct insn *obstacle);
/* Gives a copy of the label a unit of one instruction, which ignores a breakpoint. */
bool translate_step(struct label *label, struct label *copy, struct insn *obstacle);

bool translate_is_due(const struct function *function);
void translate_function(const struct thread_area *area, struct function *function);

/* Looks, once for each label, for code there that reads flags which another function has set. If
 * there is some, all functions are translated anew. Returns whether another thread may still be
 * running the old code. */
bool translate_judge(const struct thread_area *area, struct label *label);

#endif
