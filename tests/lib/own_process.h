/* own_process.h - for a unit test that reads its own code. It runs from BUILD/tests/unit. */
#ifndef TESTS_LIB_OWN_PROCESS_H
#define TESTS_LIB_OWN_PROCESS_H

#include <string.h>

#include "agent/symbols/symbols.h"

/* The caller frees it. */
static inline char *own_build_path(const char *name)
{
    char *self = realpath("/proc/self/exe", NULL);
    char *path = xasprintf("%.*s../../%s", (int)(basename(self) - self), self, name);
    free(self);
    return path;
}

static inline struct symbols *own_symbols(struct cache *cache)
{
    char *reader = own_build_path("bin/livegrind-symbols");
    struct symbols *symbols = symbols_new_with_reader(reader, cache);
    free(reader);
    return symbols;
}

#endif
