/* litter.h - what lies in the spool and is not a dump on its way in: refused files, dumps whose
 * writers died, and whatever else users put there. */
#ifndef DAEMON_ARCHIVE_LITTER_H
#define DAEMON_ARCHIVE_LITTER_H

#include "daemon/archive/archive.h"

/* Removes what is old, and then the oldest until the rest is small. */
void litter_expire(const struct archive *a, int64_t now_ns);

#endif
