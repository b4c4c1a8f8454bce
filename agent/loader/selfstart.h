/* selfstart.h - a process that nobody may trace starts the runtime by itself. */
#ifndef AGENT_LOADER_SELFSTART_H
#define AGENT_LOADER_SELFSTART_H

/* The process must have one thread. announce() gets an agent going that adopts the arena; it runs
 * with all signals blocked, on a stack of 60 KiB. Returns 0 in translated code, or a negative errno
 * in native code, as when no agent has come within a second. */
int runtime_selfstart(void (*announce)(int arena_fd, void *context), void *context);

#endif
