/* script_hooks.h - the code at a recompiled hook in an interpreter, for the commonest cases of
 * count/scripts.c: one script function has called another, or returned to it, or nothing has
 * changed. Under the lock. */
#ifndef AGENT_RUNTIME_X86_SCRIPT_HOOKS_H
#define AGENT_RUNTIME_X86_SCRIPT_HOOKS_H

#include "agent/runtime/x86/emit.h"

/* With no register swapped. Goes on through the door, or in any other case falls through. */
void emit_script_hook(uint32_t door);

#endif
