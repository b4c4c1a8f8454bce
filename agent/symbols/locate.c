/* locate.c - the file behind a mapping. */
#include "agent/symbols/locate.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_COPY_BYTES = 1 << 30, COPY_CHUNK_BYTES = 1 << 16 };

int locate_root(pid_t tid)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/root", tid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int locate_in_root(int root_fd, const char *path, int flags)
{
    flags |= O_PATH | O_CLOEXEC;
    if (root_fd < 0)
        return open(path, flags);
    struct open_how how = { .flags = flags, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
    int fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
    if (fd < 0 && (errno == ENOSYS || errno == EPERM)) /* before Linux 5.6, or filtered */
        fd = openat(root_fd, path + strspn(path, "/"), flags | O_NOFOLLOW);
    return fd;
}

static bool is_kernel_file(int handle)
{
    struct statfs system;
    return fstatfs(handle, &system) < 0 || system.f_type == PROC_SUPER_MAGIC ||
           system.f_type == SYSFS_MAGIC || system.f_type == DEBUGFS_MAGIC ||
           system.f_type == TRACEFS_MAGIC;
}

/* Opening a device or a FIFO could block or act, and /proc/kcore is an ELF file, so what a path
 * leads to is checked first. */
int locate_regular(int root_fd, const char *path, int flags)
{
    int handle = locate_in_root(root_fd, path, flags), fd = -1;
    if (handle < 0)
        return -1;
    struct stat status;
    if (fstat(handle, &status) == 0 && S_ISREG(status.st_mode) && !is_kernel_file(handle)) {
        char again[64];
        snprintf(again, sizeof again, "/proc/self/fd/%d", handle);
        fd = open(again, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    }
    close(handle);
    return fd;
}

/* On overlayfs and Btrfs, stat() and the list of mappings give one file different numbers. Mapping
 * it ourselves shows which numbers the list uses. */
static bool is_listed_as(int fd, const struct mapping *mapping)
{
    void *page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fd, 0);
    if (page == MAP_FAILED)
        return false;
    struct maps own;
    maps_read_at(gettid(), &(uint64_t){ (uintptr_t)page }, 1, &own, NULL);
    const struct mapping *listed = maps_find(&own, (uintptr_t)page);
    bool same = listed && listed->device == mapping->device && listed->inode == mapping->inode;
    maps_free(&own);
    munmap(page, 1);
    return same;
}

static int open_if_mapped(int root_fd, const char *path, const struct mapping *mapping,
                          bool thorough)
{
    struct stat status;
    int fd = locate_regular(root_fd, path, 0);
    if (fd < 0)
        return -1;
    if (fstat(fd, &status) == 0 && status.st_dev == mapping->device &&
        status.st_ino == mapping->inode)
        return fd;
    if (thorough && is_listed_as(fd, mapping))
        return fd;
    close(fd);
    return -1;
}

int locate_mapped_file(pid_t tid, const struct mapping *mapping)
{
    char link[96], program[64];
    snprintf(link, sizeof link, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start,
             mapping->end);
    snprintf(program, sizeof program, "/proc/%d/exe", tid);
    int root_fd = locate_root(tid), fd = -1;
    const struct {
        int root_fd;
        const char *path;
    } ways[] = {
        { -1, link }, /* needs CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE */
        { root_fd, mapping->path },
        { -1, program },
        { -1, mapping->path }, /* the kernel shows a path under a chroot as we see it */
    };
    for (int thorough = 0; thorough < 2; thorough++)
        for (size_t i = 0; i < COUNT_OF(ways) && fd < 0; i++)
            fd = open_if_mapped(ways[i].root_fd, ways[i].path, mapping, thorough);
    if (root_fd >= 0)
        close(root_fd);
    return fd;
}

static bool same_file(const struct mapping *a, const struct mapping *b)
{
    return a->inode ? a->inode == b->inode && a->device == b->device : a->start == b->start;
}

static void copy_mapping(int memory_fd, const struct mapping *m, int copy_fd)
{
    char *chunk = xrealloc(NULL, COPY_CHUNK_BYTES, 1);
    uint64_t size = m->end - m->start;
    for (uint64_t at = 0; at < size && m->offset + at < MAX_COPY_BYTES; at += COPY_CHUNK_BYTES) {
        size_t wanted = size - at < COPY_CHUNK_BYTES ? size - at : COPY_CHUNK_BYTES;
        ssize_t got = pread(memory_fd, chunk, wanted, (off_t)(m->start + at));
        if (got <= 0 || pwrite(copy_fd, chunk, got, (off_t)(m->offset + at)) != got)
            break;
    }
    free(chunk);
}

/* Copies the run of mappings that starts at `first`. */
static int copy_object(int memory_fd, const struct maps *maps, const struct mapping *first)
{
    Elf64_Ehdr header;
    if (pread(memory_fd, &header, sizeof header, (off_t)first->start) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return -1;
    int fd = memfd_create("object", MFD_CLOEXEC);
    if (fd < 0)
        return -1;
    for (const struct mapping *m = first; m < maps->list.items + maps->list.count; m++)
        if (same_file(m, first) && (m->protection & PROT_READ) &&
            m->start - first->start < MAX_COPY_BYTES)
            copy_mapping(memory_fd, m, fd);
    if (first->inode) { /* a file's section headers are not mapped; the vDSO's are */
        header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
        if (pwrite(fd, &header, sizeof header, 0) != sizeof header) {
            close(fd);
            return -1;
        }
    }
    return fd;
}

int locate_in_memory(pid_t tid, const struct mapping *mapping, uint64_t *copied_from)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", tid);
    int memory_fd = open(path, O_RDONLY | O_CLOEXEC), fd = -1;
    if (memory_fd < 0)
        return -1;
    struct maps maps;
    maps_read(tid, &maps, NULL);
    const struct mapping *first = NULL;
    for (size_t i = 0; i < maps.list.count && maps.list.items[i].start <= mapping->start; i++) {
        const struct mapping *m = &maps.list.items[i];
        bool continues = first && first == m - 1; /* small files map their first page twice */
        if (same_file(m, mapping) && m->offset == 0 && !continues)
            first = m;
    }
    if (first) {
        *copied_from = first->start;
        fd = copy_object(memory_fd, &maps, first);
    }
    maps_free(&maps);
    close(memory_fd);
    return fd;
}
