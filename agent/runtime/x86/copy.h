/* copy.h - emitting the program's own instructions, and the checks that go round them. */
#ifndef AGENT_RUNTIME_X86_COPY_H
#define AGENT_RUNTIME_X86_COPY_H

#include "agent/runtime/x86/draft.h"
#include "agent/runtime/x86/emit.h"

/* Any instruction that its block goes on from. */
void copy_insn(const struct insn *insn);
/* Pushes a constant, as a call does. */
void copy_push(uint64_t value);
/* Compares the original of a block, and of those that it checks, with what was translated. */
void copy_check(const struct graph_block *block);

#endif
