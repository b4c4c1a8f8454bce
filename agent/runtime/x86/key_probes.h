/* key_probes.h - the static probes that --key names, as their code is decoded. Under the lock.
 *
 * A program may skip a probe unless a tracer has raised its semaphore. Nothing is written to the
 * program here: the translation of the test reads a 1 of ours, so there is nothing to undo. */
#ifndef AGENT_RUNTIME_X86_KEY_PROBES_H
#define AGENT_RUNTIME_X86_KEY_PROBES_H

#include "agent/runtime/x86/decode.h"

/* Changes an instruction that is such a probe's nop, or reads its semaphore. */
void key_probes_adjust(const struct region *region, struct insn *insn);

#endif
