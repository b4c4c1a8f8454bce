/* rename.h - adds names and lines to a finished profile, from debug files that turned up later. */
#ifndef AGENT_SYMBOLS_RENAME_H
#define AGENT_SYMBOLS_RENAME_H

#include "agent/symbols/symbols.h"
#include "schema/profile/profile.h"

/* Looks in the directories, which end with NULL, and in the usual places, for the debug file of
 * each object that lacks symbols or lines. Costs stay as they are. Returns for how many objects
 * it found one. */
size_t profile_rename(struct profile *p, struct symbols *s, const char *const *directories);

#endif
