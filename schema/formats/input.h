/* input.h - a file that may be gzipped, read line by line in constant memory, or whole. */
#ifndef SCHEMA_FORMATS_INPUT_H
#define SCHEMA_FORMATS_INPUT_H

#include <stdbool.h>
#include <stdint.h>
#include <zlib.h>

#include "common/buffer.h"
#include "common/error.h"

enum { INPUT_MAX_LINE = 16 << 20 };

struct input {
    gzFile file;
    struct buffer window; /* bytes from `next` on have not been handed out */
    size_t next;
    uint64_t total, line_number;
    uint64_t stored;        /* the size of a regular file, packed or not; else 0 */
    uint64_t limit;         /* of total */
    const char *limit_kind; /* what the limit is for: "a profile" */
    bool ended;
    bool line_open; /* the last line had no line ending */
};

/* Takes fd, and reads the first 64 KiB or more into the window. Close it even after a failure. */
int input_open(struct input *in, int fd, uint64_t limit, struct error *err);
/* Lowers the limit. Fails at once if the file is already known to exceed it. */
int input_limit(struct input *in, uint64_t limit, const char *kind, struct error *err);
void input_close(struct input *in);

/* Gives the next line, without white space at its end, valid until the next call. Returns 1, or
 * 0 at the end, or -errno. */
int input_line(struct input *in, char **line, struct error *err);
/* Reads all the rest into the window. */
int input_slurp(struct input *in, struct error *err);

/* Fills err with "line N: ...", and returns -EBADMSG. */
__attribute__((format(printf, 3, 4))) int input_fault(const struct input *in, struct error *err,
                                                      const char *format, ...);

#endif
