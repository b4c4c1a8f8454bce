/* doubts.h - which of the code in a spare arena may have changed since it was translated. The agent
 * notes where each mapping's bytes came from, and compares that when the arena is taken up again.
 */
#ifndef AGENT_TRACER_TRANSLATE_DOUBTS_H
#define AGENT_TRACER_TRANSLATE_DOUBTS_H

#include "agent/tracer/translate/translator.h"

/* The process is about to translate code from this mapping. */
void doubts_note_region(struct stay *stay, const struct mapping *mapping);
/* Puts in the header the ranges that the runtime must look at again, before it runs any of them. */
void doubts_list(struct stay *stay);

#endif
