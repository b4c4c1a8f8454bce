/* spawn.h - starting our programs from a preloaded process.
 *
 * They are started through a child that has no exit signal and runs none of the program's fork
 * handlers, so the program can notice neither. */
#ifndef AGENT_PRELOAD_SPAWN_H
#define AGENT_PRELOAD_SPAWN_H

#include <limits.h>
#include <stdbool.h>
#include <sys/types.h>

pid_t spawn_fork(void);
/* Waits for a child of spawn_fork(), and returns its status. Accepts -1. */
int spawn_reap(pid_t child);
/* As fork(), but the new process is no child of this one. Returns true in it. */
bool spawn_orphan(void);

/* One of our programs, which lie at ../bin from this library, in a build tree and under any prefix.
 */
bool spawn_find(const char *name, char path[PATH_MAX]);
/* Becomes that program, in a session of its own. It gets `first` and `second`, or /dev/null for -1,
 * as its descriptors 3 and 4, and nothing else of this process's. */
__attribute__((noreturn)) void spawn_become(const char *path, char *const argv[], int first,
                                            int second);

#endif
