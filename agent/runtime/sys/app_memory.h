/* app_memory.h - the program's memory, probed through the kernel so that a bad pointer never faults
 * in the runtime. */
#ifndef AGENT_RUNTIME_SYS_APP_MEMORY_H
#define AGENT_RUNTIME_SYS_APP_MEMORY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool app_readable(uint64_t address, size_t size);
/* Overwrites part of the range. */
bool app_writable(uint64_t address, size_t size);
bool app_read(void *into, uint64_t address, size_t size);
bool app_write(uint64_t address, const void *from, size_t size);

#endif
