/* attend.h - all that may be wanted of a thread at a safe point. */
#ifndef AGENT_RUNTIME_ATTEND_H
#define AGENT_RUNTIME_ATTEND_H

#include "agent/runtime/os/thread.h"

/* Returns with the attention byte clear, unless something has come up since. The thread then has a
 * tree and a running call stack. */
void attend(struct thread *t);

/* After a system call: whether what the thread knew of the code cache before it still holds. */
bool attend_holds_code(const struct thread_area *area);

#endif
