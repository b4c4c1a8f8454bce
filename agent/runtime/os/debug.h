/* debug.h - a debugger's stops. A breakpoint is an address that no unit holds, and a step is a unit
 * of one instruction, so the program's own code is never written to. */
#ifndef AGENT_RUNTIME_OS_DEBUG_H
#define AGENT_RUNTIME_OS_DEBUG_H

#include "agent/runtime/os/thread.h"

/* At a safe point: stays while the debugger holds the thread. Returns whether it is to step. */
bool debug_halt(struct thread *t);
/* Has all threads halt, if there is a debugger. */
void debug_report(struct thread *t, enum debug_event event, int signal);

#endif
