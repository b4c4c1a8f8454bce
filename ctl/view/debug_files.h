/* debug_files.h - --debug-dir: names and lines for a profile that was made without them. */
#ifndef CTL_VIEW_DEBUG_FILES_H
#define CTL_VIEW_DEBUG_FILES_H

#include "common/flags.h"
#include "schema/profile/profile.h"

/* Replaces *p by a profile with the same costs, and all that the debug files in these folders can
 * add. Does nothing without folders. On failure *p is as it was. */
int debug_files_apply(struct profile **p, const word_list *folders, struct error *err);

#endif
