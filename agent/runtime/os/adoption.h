/* adoption.h - how a process gets its arena. It offers the agent an empty file. If it has had an
 * arena before, or its parent has, it also offers a socket, through which the agent may send a used
 * one. */
#ifndef AGENT_RUNTIME_OS_ADOPTION_H
#define AGENT_RUNTIME_OS_ADOPTION_H

#include "agent/runtime/os/thread.h"

/* Maps it, and fills in `process`. Returns 0 or -errno. */
int adoption_await(struct announcement announcement, bool restarting);

#endif
