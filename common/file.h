/* file.h - whole files. */
#ifndef COMMON_FILE_H
#define COMMON_FILE_H

#include <sys/types.h>

#include "common/buffer.h"
#include "common/error.h"

/* The mode of every profile and export: they hold command lines, and may hold source code. */
#define FILE_PRIVATE 0600

/* Appends the file to out, whose data is then not NULL. Past `limit` bytes it fails with EFBIG.
 * The caller frees out, also after a failure. */
int file_read(const char *path, size_t limit, struct buffer *out, struct error *err);
/* The same from a descriptor, which stays open. `name` is for the message. */
int file_read_fd(int fd, const char *name, size_t limit, struct buffer *out, struct error *err);

/* Creates the file with `mode`, and writes it from the start (O_TRUNC) or the end (O_APPEND). */
int file_write(const char *path, int how, mode_t mode, const struct buffer *bytes,
               struct error *err);
/* Returns 0 once all is written, or -errno. */
int file_write_fd(int fd, const struct buffer *bytes);
/* Makes a new name in it durable. In a folder that the caller may not read, that waits for the next
 * commit of the file system's journal. */
void file_sync_folder(const char *path);

#endif
