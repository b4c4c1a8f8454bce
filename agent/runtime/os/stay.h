/* stay.h - the beginning and the end of a process's stay in the code cache, and its threads' areas.
 */
#ifndef AGENT_RUNTIME_OS_STAY_H
#define AGENT_RUNTIME_OS_STAY_H

#include "agent/runtime/os/thread.h"

/* Creates the arena and waits for the agent. Returns 0 or -errno. */
int stay_open(struct announcement announcement, bool restarting);
/* These need the lock. */
void stay_close(void);
/* NULL if there can be no more. */
struct thread_area *stay_claim_area(void);

/* Leaves the arena so that another stay can go on from it, or takes that back. No other thread may
 * be translated. */
void stay_prepare_to_end(bool ending);
/* Takes the lock, and leaves the arena so that its code can be copied for a child. A copy is good
 * while the header's `lockings` has the value returned, which is 0 if none can be had now. */
uint64_t stay_bequeath(const struct thread_area *area);

#endif
