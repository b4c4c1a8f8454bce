/* launch.h - starting a program so that it is counted from its first instruction. */
#ifndef CTL_CONTROL_LAUNCH_H
#define CTL_CONTROL_LAUNCH_H

#include "ctl/control/agent.h"

struct launch {
    struct agent agent;
    int go_fd; /* the program's end */
    const char *path;
};

/* Starts an agent that is no child of this process, and becomes the program at `path`, which is
 * from program_find(). The agent writes its
 * log to log_fd, which the caller makes close-on-exec if the program is not to have it. Returns
 * only after a failure, with the exit status that a shell would give, and err filled. */
int launch_exec(const struct options *o, const char *path, char **argv, int log_fd,
                struct error *err);

/* The same in steps, for a caller that forks between them. First: starts the agent. */
int launch_prepare(struct launch *l, const char *path, int log_fd, bool orphan, struct error *err);
/* In the process that is to be the program: tells the agent to take hold of it, waits for that, and
 * executes it. Returns as launch_exec() does. `reaped` promises an agent.reaped from its parent. */
int launch_become(struct launch *l, const struct options *o, char **argv, bool reaped,
                  struct error *err);

#endif
