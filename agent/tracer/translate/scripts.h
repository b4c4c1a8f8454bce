/* scripts.h - the agent's half of agent/abi/scripts.h. */
#ifndef AGENT_TRACER_TRANSLATE_SCRIPTS_H
#define AGENT_TRACER_TRANSLATE_SCRIPTS_H

#include "agent/tracer/translate/translator.h"

/* Looks for the hooks of the process's interpreter, which is slow the first time. */
void scripts_prepare(struct stay *stay);
/* Publishes them if they are in this object, which is about to get its number. */
void scripts_publish(struct stay *stay, const struct object *object, uint32_t number);
/* The function of a code object. */
struct function_reply scripts_describe(struct stay *stay, uint64_t code);
/* Adds a thread's script frames to the machine's that are in area->unwound. */
void scripts_unwind(struct stay *stay, struct thread_area *area, uint32_t count);

#endif
