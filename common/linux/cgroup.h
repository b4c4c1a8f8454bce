/* cgroup.h - cgroups, and the systemd units that they stand for. A `path` is as /proc gives it. */
#ifndef COMMON_LINUX_CGROUP_H
#define COMMON_LINUX_CGROUP_H

#include <stdbool.h>
#include <sys/types.h>

/* The path in the hierarchy that systemd uses; empty if it is unknown. The caller frees it. */
char *cgroup_of(pid_t pid);
/* The innermost service or scope in a path, or NULL. The caller frees it. */
char *cgroup_unit(const char *path);
/* The PATH of a target that is written cgroup:PATH, or NULL. */
const char *cgroup_named_by(const char *target);

typedef bool cgroup_test(const char *path, const char *wanted);
/* At or below a cgroup, which may be given with its mount point. */
cgroup_test cgroup_is_below;
/* In a unit, which may be given without ".service". */
cgroup_test cgroup_is_in_unit;
/* Whether a test holds for a process in any of its hierarchies. */
bool cgroup_any(pid_t pid, cgroup_test *test, const char *wanted);

/* Whether it is under a user's own service manager, where that user names the units. */
bool cgroup_is_users(pid_t pid);

#endif
