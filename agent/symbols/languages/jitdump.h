/* jitdump.h - the log of generated code that many JIT compilers write for perf: a file named
 * jit-PID.dump, which they map as executable so that a profiler comes across it. */
#ifndef AGENT_LANGUAGES_JITDUMP_H
#define AGENT_LANGUAGES_JITDUMP_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

bool jitdump_is_named(const char *path);

typedef void jitdump_visit(void *context, uint64_t start, uint64_t size, const char *name);

/* Tells of each piece of code as it was loaded or moved, oldest first, up to the first record that
 * is damaged or not written in full. Begins at *from, which is 0 at first, and leaves it where it
 * stopped. Code that was loaded before that moves without its name. False if it is no such log. */
bool jitdump_read(int fd, off_t *from, jitdump_visit *visit, void *context);

#endif
