#include "common/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define READ_SIZE 65536

int file_read_fd(int fd, const char *name, size_t limit, struct buffer *out, struct error *err)
{
    for (size_t start = out->size; out->size - start <= limit;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(out, READ_SIZE), READ_SIZE));
        buffer_commit(out, got < 0 ? 0 : got);
        if (got <= 0)
            return got < 0 ? error_set(err, errno, "cannot read %s: %m", name) : 0;
    }
    return error_set(err, EFBIG, "%s is over the limit of %zu bytes", name, limit);
}

int file_read(const char *path, size_t limit, struct buffer *out, struct error *err)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_set(err, errno, "cannot read %s: %m", path);
    int rc = file_read_fd(fd, path, limit, out, err);
    close(fd);
    return rc;
}

int file_write_fd(int fd, const struct buffer *bytes)
{
    for (size_t at = 0; at < bytes->size;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes->data + at, bytes->size - at));
        if (written < 0)
            return -errno;
        at += written;
    }
    return 0;
}

int file_write(const char *path, int how, mode_t mode, const struct buffer *bytes,
               struct error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | how, mode);
    int rc = fd < 0 ? -errno : file_write_fd(fd, bytes);
    if (fd >= 0 && close(fd) < 0 && rc == 0)
        rc = -errno;
    return rc < 0 ? error_set(err, -rc, "cannot write %s: %s", path, strerror(-rc)) : 0;
}

void file_sync_folder(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0) {
        fsync(fd);
        close(fd);
    }
}
