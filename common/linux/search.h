/* search.h - finding running processes by name, systemd unit or cgroup. */
#ifndef COMMON_LINUX_SEARCH_H
#define COMMON_LINUX_SEARCH_H

#include "common/linux/proc.h"

/* A process must meet each of these that is not NULL. */
struct process_filter {
    const char *name;   /* a pattern for its name, or its program's file name or path */
    const char *unit;   /* with or without ".service" */
    const char *cgroup; /* it or any below it */
    const uid_t *user;  /* as process_owner() has it */
};

/* Appends the eldest of each family that matches: a master, and not its workers. livegrind's own
 * processes never match. */
void processes_find(const struct process_filter *filter, struct pid_list *out);
/* Drops each process that descends from another in the list. */
void processes_keep_eldest(struct pid_list *list);
/* Drops the processes that we could not trace for being another user's, unless none would be left.
 */
void processes_prefer_own(struct pid_list *list);
/* "12 (redis), 34 (alice)": the first few, with their users. The caller frees it. */
char *processes_describe(const struct pid_list *list);

#endif
