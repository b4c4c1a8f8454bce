/* stamp.h - says, for the key of a cache entry, which bytes a file holds. A build id alone will not
 * do: anyone can copy one, and strip keeps it. So a stamp has the file's first page, where linkers
 * put the build id, and what only the kernel sets: the device, the inode and the time of the last
 * change. */
#ifndef AGENT_SYMBOLS_STAMP_H
#define AGENT_SYMBOLS_STAMP_H

#include <stdbool.h>

#include "common/buffer.h"

/* Appends the stamp of a descriptor, or of none (-1). False if the file could change and keep it.
 */
bool stamp_append(int fd, struct buffer *key);

#endif
