/* nearest.h - what the user may have meant by a rule that names no function. */
#ifndef AGENT_SYMBOLS_NEAREST_H
#define AGENT_SYMBOLS_NEAREST_H

#include "agent/symbols/symbols.h"

/* Returns whether the rule matches a function of any object that has been opened. If not, *nearest
 * is the most similar name, for the caller to free; it stays as it is where there are no names. */
bool symbols_find_nearest(struct symbols *s, const struct function_rule *rule, char **nearest);

#endif
