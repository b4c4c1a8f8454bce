/* program.h - the file that a command names, and whether it can be profiled. */
#ifndef CTL_CONTROL_PROGRAM_H
#define CTL_CONTROL_PROGRAM_H

#include <stdbool.h>

#include "common/error.h"

enum { EXIT_CANNOT_EXECUTE = 126, EXIT_NOT_FOUND = 127 };

/* Whether it is a regular file that this process may execute. */
bool program_is_executable(const char *path);
/* The first of that name that `fits`, in folders between colons; NULL stands for those of $PATH.
 * Returns a path with a slash in it, for the caller to free, or NULL. */
char *program_search(const char *folders, const char *name, bool (*fits)(const char *path));

/* Finds the program as a shell would, and refuses one that would not run as it does natively or
 * could not be counted. Returns 0 with a path for the caller to free, or the exit status with err
 * filled. */
int program_find(const char *name, char **path, struct error *err);
/* Fills err for an exec that failed with `cause`, and returns the exit status. */
int program_refuse(const char *name, int cause, struct error *err);

/* A longer spelling of the path, with which the stack starts at the same address whatever the
 * lengths of the path, the arguments and the environment. The caller frees it. */
char *program_pad_path(const char *path, char *const *argv);

#endif
