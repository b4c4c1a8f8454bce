/* runs.h - the targets that callgrind_control and vgdb may mean. */
#ifndef CTL_COMPAT_RUNS_H
#define CTL_COMPAT_RUNS_H

#include "common/buffer.h"
#include "common/json.h"

/* The records of the runs that our `valgrind` started with this --vgdb-prefix, which may be NULL.
 * With a tool, only that tool's. A target that was attached to is not among them: a command that
 * names no process must never reach a service. The caller owns *runs. */
int runs_list(const char *tool, const char *prefix, cJSON **runs, struct error *err);

/* Sends a monitor command, says so on stderr as vgdb does, and appends the answer to reply. */
int runs_send(int pid, const char *command, struct buffer *reply, struct error *err);

#endif
