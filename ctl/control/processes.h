/* processes.h - finding running processes by name, systemd unit or cgroup. */
#ifndef CTL_CONTROL_PROCESSES_H
#define CTL_CONTROL_PROCESSES_H

#include <sys/types.h>

#include "common/memory.h"

typedef VECTOR(pid_t) pid_vector;

/* A process must meet each of these that is not NULL. */
struct process_filter {
    const char *name;   /* a pattern for its name, or its program's file name or path */
    const char *unit;   /* with or without ".service" */
    const char *cgroup; /* it or any below it */
};

/* Appends the eldest of each family that matches: a master, and not its workers. livegrind's own
 * processes never match. */
void processes_find(const struct process_filter *filter, pid_vector *out);
/* Drops each process that descends from another in the list. */
void processes_keep_eldest(pid_vector *list);

#endif
