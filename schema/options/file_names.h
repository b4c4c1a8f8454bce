/* file_names.h - Valgrind's patterns for the names of output files. */
#ifndef SCHEMA_OPTIONS_FILE_NAMES_H
#define SCHEMA_OPTIONS_FILE_NAMES_H

#include <stdbool.h>
#include <sys/types.h>

#include "common/error.h"

/* Replaces %p by pid, %q{VAR} by that environment variable, %n by `sequence` and %% by %.
 * The caller frees *out. */
int file_name_expand(const char *pattern, pid_t pid, unsigned sequence, char **out,
                     struct error *err);
/* Whether each process gets a name of its own. The pattern may be NULL. */
bool file_name_is_per_process(const char *pattern);

#endif
