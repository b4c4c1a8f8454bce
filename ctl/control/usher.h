/* usher.h - starting an agent where Yama will let it trace a process. */
#ifndef CTL_CONTROL_USHER_H
#define CTL_CONTROL_USHER_H

#include "ctl/control/agent.h"

/* As agent_spawn() for an attach to pid, but through that process's usher if it has one and we need
 * it. The agent is then not our child. */
int usher_spawn_agent(struct agent *a, pid_t pid, struct error *err);

#endif
