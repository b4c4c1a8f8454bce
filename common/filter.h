/* filter.h - passing bytes through another program. */
#ifndef COMMON_FILTER_H
#define COMMON_FILTER_H

#include "common/buffer.h"
#include "common/error.h"

/* Runs argv, found on PATH, with `input` as its standard input, and appends its standard output to
 * `output`. It keeps our standard error. Fails with ENOENT if there is no such program, and with
 * EIO unless it exits with 0. Safe on any thread. */
int filter_run(char *const argv[], const struct buffer *input, struct buffer *output,
               struct error *err);

#endif
