/* alias.h - the name by which a program was started, where a link made that differ from its file's.
 * People know Debian's redis-server by that name, and not as redis-check-rdb. */
#ifndef AGENT_SYMBOLS_ALIAS_H
#define AGENT_SYMBOLS_ALIAS_H

#include "common/linux/maps.h"

/* If the mapping is of the thread's program, and that was started under another name: a full path
 * with that name which leads to the same file. Else NULL. The caller frees it. */
char *alias_of_program(pid_t tid, const struct mapping *mapping);

#endif
