/* logged.h - where the functions of generated code begin and end, by the perf map or the jitdump
 * that a JIT compiler keeps. Without bounds, an engine cannot tell a jump to another function from
 * one within a function. Names are looked up later, by the namer. Every function is thread-safe. */
#ifndef AGENT_SYMBOLS_LOGGED_H
#define AGENT_SYMBOLS_LOGGED_H

#include "agent/symbols/runtimes.h"

/* These take the object of a process's generated code. */
bool logged_has_log(const struct object *generated);
/* The function at an address, by the entries that have been written in full by now. */
bool logged_find(struct symbols *s, const struct object *generated, uint64_t address,
                 struct generated_function *out);

struct logged;
void logged_free(struct logged *logged);

#endif
