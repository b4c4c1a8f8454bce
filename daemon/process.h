/* process.h - the little that the daemon learns about a process: what /proc tells anyone. */
#ifndef DAEMON_PROCESS_H
#define DAEMON_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

#include "common/json.h"

/* In clock ticks since boot, which tells a process from a later one with its id. 0 if it is gone.
 */
int64_t process_start_time(pid_t pid);
/* Sets a record's `cgroup`, and its `unit` if it is in one. */
void process_add_cgroup(cJSON *record, pid_t pid);
/* Whether a TARGET, as people type it, means the record. */
bool process_is_named(const cJSON *record, const char *target);

#endif
