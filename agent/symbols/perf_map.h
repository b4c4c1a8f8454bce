/* perf_map.h - the names that a JIT compiler writes to /tmp/perf-PID.map, one "START SIZE name" a
 * line. Addresses are reused, so the last line that covers one is the one that counts. */
#ifndef AGENT_SYMBOLS_PERF_MAP_H
#define AGENT_SYMBOLS_PERF_MAP_H

#include <stdio.h>

#include "agent/symbols/image.h"

/* The map of an image of generated code, or NULL. */
FILE *perf_map_open(const struct image *image);

struct perf_map_entry {
    uint64_t start, size;
    char name[4096]; /* a longer one is cut */
};

/* Reads the next entry, and skips lines that are none. */
bool perf_map_next(FILE *map, struct perf_map_entry *entry);

#endif
