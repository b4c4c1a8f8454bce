/* watch.h - all that acts on the calls of chosen functions: see struct call_hooks. */
#ifndef AGENT_RUNTIME_WATCH_WATCH_H
#define AGENT_RUNTIME_WATCH_WATCH_H

#include "agent/runtime/count/calls.h"

extern const struct call_hooks watch_hooks;

#endif
