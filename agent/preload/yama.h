/* yama.h - letting livegrind's agents, and no other process, past Yama: see
 * schema/protocol/usher.h. Where Yama is not in the way, nothing here has any effect. */
#ifndef AGENT_PRELOAD_YAMA_H
#define AGENT_PRELOAD_YAMA_H

#include <stdbool.h>

/* Names the usher that this process or an ancestor has, or else a new one. */
void yama_admit_agents(void);
/* As spawn_orphan(), for an agent that is to trace this process at once. In place of the above. */
bool yama_spawn_tracer(void);
/* In the child of a fork, which inherits no exception. Never waits, and allocates nothing. */
void yama_admit_in_child(void);

#endif
