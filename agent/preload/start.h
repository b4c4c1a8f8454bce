/* start.h - a preloaded process that starts its own agent. */
#ifndef AGENT_PRELOAD_START_H
#define AGENT_PRELOAD_START_H

#include "schema/options/options.h"

/* Starts one if the options ask for work at once, unless this process or an ancestor has one.
 * Where ptrace is refused it always starts one, and returns translated. Otherwise it lets later
 * agents past Yama. */
int preload_start(const struct options *o, struct error *err);
/* How many seccomp filters this process has; -1 if that cannot be read. Async-signal-safe. */
long preload_seccomp_filters(void);

#endif
