#include "agent/symbols/stamp.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <time.h>
#include <unistd.h>

#include "common/hash.h"

enum { MAX_WHOLE_BYTES = 32 << 10, PAGE_BYTES = 4096 };

struct stamp {
    uint64_t size, file_system, device, inode, first_page;
    struct timespec modified, changed;
};

/* A second change within one tick of the file system's clock would leave the time as it is. Those
 * that keep no fractions count in steps of up to two seconds. */
static bool is_settled(struct timespec changed)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    if (!changed.tv_nsec)
        return now.tv_sec >= changed.tv_sec + 2;
    return now.tv_sec > changed.tv_sec ||
           (now.tv_sec == changed.tv_sec && now.tv_nsec > changed.tv_nsec);
}

/* A copy of the vDSO is a new file each time, so it goes by its content. */
static bool append_whole(int fd, size_t size, struct buffer *key)
{
    buffer_append(key, &(struct stamp){ .size = size }, sizeof(struct stamp));
    bool whole = pread(fd, buffer_reserve(key, size), size, 0) == (ssize_t)size;
    buffer_commit(key, whole ? size : 0);
    return whole;
}

bool stamp_append(int fd, struct buffer *key)
{
    struct stat status;
    struct statfs system;
    if (fstat(fd, &status) < 0 || fstatfs(fd, &system) < 0) {
        buffer_append(key, &(struct stamp){ 0 }, sizeof(struct stamp));
        return fd < 0;
    }
    if (!status.st_nlink && status.st_size <= MAX_WHOLE_BYTES)
        return append_whole(fd, status.st_size, key);
    char page[PAGE_BYTES];
    ssize_t size = pread(fd, page, sizeof page, 0);
    struct stamp stamp = { status.st_size,
                           system.f_type,
                           status.st_dev,
                           status.st_ino,
                           hash_text(page, size < 0 ? 0 : size),
                           status.st_mtim,
                           status.st_ctim };
    buffer_append(key, &stamp, sizeof stamp);
    /* Under FUSE a user's program makes up all of this. */
    return system.f_type != FUSE_SUPER_MAGIC && is_settled(status.st_ctim);
}
