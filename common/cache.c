#include "common/cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "common/file.h"
#include "common/hash.h"
#include "common/memory.h"

#define SUFFIX ".entry"

enum {
    NAME_DIGITS = 16,
    NAME_SIZE = 64,
    /* A file counts as at least this share of the limit, which keeps the folder quick to list. */
    MAX_FILES = 1 << 14,
    SPARE_DISK_BYTES = 64 << 20, /* left to the profiles, which cannot be computed again */
    USE_PRECISION_SECONDS = 3600,
};

struct cache {
    int folder_fd;
    uint64_t limit_bytes;
    _Atomic int64_t room_bytes; /* what may be added before the folder is measured again */
};

/* Followed by the key and the value. */
struct entry_header {
    uint64_t key_size, value_size, checksum;
};

struct listed_file {
    struct timespec used;
    uint64_t size;
    char name[NAME_SIZE];
};

static bool is_private(int fd, mode_t type, struct stat *status)
{
    return fd >= 0 && fstat(fd, status) == 0 && (status->st_mode & S_IFMT) == type &&
           status->st_uid == geteuid() && !(status->st_mode & (S_IWGRP | S_IWOTH));
}

struct cache *cache_open(const char *folder, uint64_t limit_bytes)
{
    struct stat status;
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!is_private(fd, S_IFDIR, &status)) {
        if (fd >= 0)
            close(fd);
        return NULL;
    }
    struct cache *c = xcalloc(1, sizeof *c);
    c->folder_fd = fd;
    c->limit_bytes = limit_bytes;
    return c;
}

void cache_close(struct cache *c)
{
    if (c)
        close(c->folder_fd);
    free(c);
}

static void name_entry(const struct buffer *key, char name[NAME_SIZE])
{
    snprintf(name, NAME_SIZE, "%016" PRIx64 SUFFIX, hash_text(key->data, key->size));
}

static uint64_t checksum_of(const struct buffer *pieces, size_t count)
{
    uint64_t checksum = 1;
    for (size_t i = 0; i < count; i++)
        checksum = hash_more(checksum, pieces[i].data, pieces[i].size);
    return checksum;
}

/* A file's date is that of its last use. */
static int open_entry(struct cache *c, const struct buffer *key, struct stat *status)
{
    char name[NAME_SIZE];
    name_entry(key, name);
    int fd = c ? openat(c->folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    if (!is_private(fd, S_IFREG, status)) {
        if (fd >= 0)
            close(fd);
        return -1;
    }
    if (time(NULL) - status->st_mtim.tv_sec > USE_PRECISION_SECONDS)
        futimens(fd, NULL);
    return fd;
}

bool cache_touch(struct cache *c, const struct buffer *key)
{
    struct stat status;
    int fd = open_entry(c, key, &status);
    return fd >= 0 && close(fd) == 0;
}

static bool read_exactly(int fd, size_t size, struct buffer *out)
{
    out->size = 0;
    bool whole = read(fd, buffer_reserve(out, size), size) == (ssize_t)size;
    buffer_commit(out, whole ? size : 0);
    return whole;
}

bool cache_get(struct cache *c, const struct buffer *key, struct buffer *value)
{
    struct stat status;
    struct entry_header header;
    int fd = open_entry(c, key, &status);
    if (fd < 0)
        return false;
    bool found =
        read(fd, &header, sizeof header) == sizeof header && header.key_size == key->size &&
        cache_has_room_for(c, header.value_size) &&
        sizeof header + key->size + header.value_size == (uint64_t)status.st_size &&
        read_exactly(fd, key->size, value) && memcmp(value->data, key->data, key->size) == 0 &&
        read_exactly(fd, header.value_size, value) && checksum_of(value, 1) == header.checksum;
    close(fd);
    if (!found) {
        char name[NAME_SIZE];
        name_entry(key, name);
        unlinkat(c->folder_fd, name, 0); /* or cache_touch() would keep it for ever */
        buffer_free(value);
    }
    return found;
}

static uint64_t charge_for(const struct cache *c, uint64_t size)
{
    return size > c->limit_bytes / MAX_FILES ? size : c->limit_bytes / MAX_FILES;
}

/* Also one that a writer left unfinished when it died. */
static bool is_entry_name(const char *name)
{
    return strspn(name, "0123456789abcdef") == NAME_DIGITS && strlen(name) < NAME_SIZE &&
           strncmp(name + NAME_DIGITS, SUFFIX, strlen(SUFFIX)) == 0;
}

static int latest_first(const void *a, const void *b)
{
    const struct timespec *x = a, *y = b;
    return x->tv_sec != y->tv_sec ? (x->tv_sec < y->tv_sec ? 1 : -1)
                                  : (x->tv_nsec < y->tv_nsec) - (x->tv_nsec > y->tv_nsec);
}

/* Removes the entries that were used longest ago, until the rest fit in kept_bytes. */
static void trim(const struct cache *c, uint64_t kept_bytes)
{
    VECTOR(struct listed_file) files = { 0 };
    DIR *folder = fdopendir(openat(c->folder_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        if (!is_entry_name(entry->d_name) ||
            fstatat(c->folder_fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        struct listed_file file = { .used = status.st_mtim, .size = status.st_size };
        memcpy(file.name, entry->d_name, strlen(entry->d_name));
        vector_push(&files, file);
    }
    closedir(folder);
    if (files.count)
        qsort(files.items, files.count, sizeof *files.items, latest_first);
    uint64_t total = 0;
    for (size_t i = 0; i < files.count; i++) {
        total += charge_for(c, files.items[i].size);
        if (total > kept_bytes)
            unlinkat(c->folder_fd, files.items[i].name, 0);
    }
    vector_free(&files);
}

/* Sets aside more than is needed, so that few entries pay for a look at the whole folder. */
static bool make_room(struct cache *c, uint64_t size)
{
    int64_t charge = (int64_t)charge_for(c, size), ahead = (int64_t)(c->limit_bytes / 16);
    if (atomic_fetch_sub(&c->room_bytes, charge) < charge) {
        trim(c, c->limit_bytes - ahead - charge);
        c->room_bytes = ahead;
    }
    struct statvfs disk;
    return fstatvfs(c->folder_fd, &disk) == 0 &&
           (!disk.f_blocks || disk.f_bavail * disk.f_frsize >= size + SPARE_DISK_BYTES);
}

bool cache_has_room_for(const struct cache *c, uint64_t size)
{
    return c && size <= c->limit_bytes / 4;
}

void cache_put(struct cache *c, const struct buffer *key, const struct buffer *pieces, size_t count)
{
    struct entry_header header = { .key_size = key->size };
    for (size_t i = 0; i < count; i++)
        header.value_size += pieces[i].size;
    if (!cache_has_room_for(c, header.value_size) ||
        !make_room(c, sizeof header + key->size + header.value_size))
        return;
    header.checksum = checksum_of(pieces, count);

    char name[NAME_SIZE], unfinished[2 * NAME_SIZE];
    name_entry(key, name);
    snprintf(unfinished, sizeof unfinished, "%s.%d", name, gettid());
    int fd =
        openat(c->folder_fd, unfinished, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_PRIVATE);
    bool written = fd >= 0 && write(fd, &header, sizeof header) == sizeof header &&
                   file_write_fd(fd, key) == 0;
    for (size_t i = 0; written && i < count; i++)
        written = file_write_fd(fd, &pieces[i]) == 0;
    if (fd < 0 || close(fd) < 0 || !written ||
        renameat(c->folder_fd, unfinished, c->folder_fd, name) < 0)
        unlinkat(c->folder_fd, unfinished, 0);
}
