/* alignment.h - the alignment check flag, which neither translated code nor the runtime can run
 * with. Programs such as the JVM set it for a moment, to tell a 386 from its successors. While it
 * is set, a thread takes single steps with the flag hidden, as long as the flag could make no
 * difference to them. At any other instruction the process goes native. */
#ifndef AGENT_RUNTIME_OS_ALIGNMENT_H
#define AGENT_RUNTIME_OS_ALIGNMENT_H

#include "agent/runtime/os/thread.h"

struct hidden_flag {
    uint64_t app_pc;
    uint64_t before, after; /* FLAG_ALIGNMENT or 0 */
    bool pushes, pops;
};

/* These go round every single step. The first returns false if the step must not be taken. */
bool alignment_hide(struct thread *t, struct hidden_flag *hidden);
void alignment_show(struct thread *t, const struct hidden_flag *hidden);

#endif
