/* examine.h - whether a process can be translated safely, and with how much memory. Nothing here
 * changes the process. */
#ifndef AGENT_TRANSLATE_EXAMINE_H
#define AGENT_TRANSLATE_EXAMINE_H

#include "agent/abi/arena.h"
#include "agent/tracer/translate/inject.h"

/* Refuses a shadow stack, and a seccomp filter that forbids a call of the runtime's or, unless
 * `trust_unreadable`, cannot be read. Sets host->extras_denied. */
int examine_protections(struct host *host, bool trust_unreadable, struct error *err);
/* Sets config->memory_cap, from `wanted` unless that is 0, to what the limits of the process allow.
 */
int examine_memory(pid_t pid, uint64_t wanted, struct arena_config *config, struct error *err);
/* The memory that the process's cgroups and the machine can still give. */
uint64_t examine_headroom(pid_t pid);

#endif
