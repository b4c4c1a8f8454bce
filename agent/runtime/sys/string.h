/* string.h - the few functions of the C library that the runtime, and Zydis within it, need. */
#ifndef AGENT_RUNTIME_SYS_STRING_H
#define AGENT_RUNTIME_SYS_STRING_H

#include <stddef.h>

void *memcpy(void *restrict into, const void *restrict from, size_t size);
void *memmove(void *into, const void *from, size_t size);
void *memset(void *into, int byte, size_t size);
int memcmp(const void *a, const void *b, size_t size);

#endif
