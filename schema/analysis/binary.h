/* binary.h - the ELF file behind one of a profile's objects. Needs libelf and libdw. */
#ifndef SCHEMA_ANALYSIS_BINARY_H
#define SCHEMA_ANALYSIS_BINARY_H

#include <gelf.h>

#include "schema/analysis/source.h"

struct binary {
    char *path;
    int fd;
    Elf *elf;
    bool changed; /* no build id tells, but its checksum or date is not that of the profile */
};

/* Fails, with the remedy, if the file is missing or has another build id. `search` may be NULL.
 * Close it even after a failure. */
int binary_open(struct binary *b, const struct profile *p, uint32_t object,
                const struct source_search *search, struct error *err);
/* The same for a file that the user has named as a copy of the object. */
int binary_open_copy(struct binary *b, const struct profile *p, uint32_t object, const char *path,
                     struct error *err);
void binary_close(struct binary *b);

/* The bytes at a linked address, and how many follow it. NULL if no code segment holds it. */
const uint8_t *binary_code(const struct binary *b, uint64_t address, size_t *available);

#endif
