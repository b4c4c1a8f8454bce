/* claim.h - the mark that an agent serves a process: an abstract socket named after the process.
 * It ends with the agent, however that ends, and needs no daemon. Connecting to it makes the agent
 * look for its daemon at once. Needs only libc. */
#ifndef SCHEMA_PROTOCOL_CLAIM_H
#define SCHEMA_PROTOCOL_CLAIM_H

#include <sys/types.h>

/* Returns a listening, non-blocking, close-on-exec socket that is the claim, or -errno. */
int claim_take(pid_t pid);
/* The agent that has claimed pid, or 0. Anyone can bind any name, so a claim counts only if it is
 * held by root, by the process's user or by ours. Never blocks. */
pid_t claim_holder(pid_t pid);

#endif
