/* path.h - following a path as another process would. The kernel cannot be asked to: it takes
 * /proc/self, and with it /dev/fd and /dev/stdout, for whoever calls it. */
#ifndef COMMON_LINUX_PATH_H
#define COMMON_LINUX_PATH_H

#include <errno.h>
#include <limits.h>

/* Not a failure: the path leads into /proc/self. */
#define PATH_IS_OWN (-EREMOTE)

/* Follows `path` from the directory `start`, or from `root` wherever it or a link is absolute.
 * Returns an O_PATH descriptor, or -errno, or PATH_IS_OWN with what comes after /proc/self/ in
 * `own`: "fd/1" for /dev/stdout. */
int path_follow(int root, int start, const char *path, char own[PATH_MAX]);

#endif
