/* privilege.c - foresees an exec, by the rules of execve(2) and capabilities(7). */
#include "common/linux/privilege.h"

#include <elf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "common/linux/path.h"
#include "common/linux/proc.h"

enum { HEAD_BYTES = 256, MAX_INTERPRETERS = 5 }; /* as in the kernel */

static int open_in_proc(pid_t tid, const char *name)
{
    char *path = xasprintf("/proc/%d/%s", tid, name);
    int fd = open(path, O_PATH | O_CLOEXEC);
    free(path);
    return fd;
}

/* Returns an O_PATH descriptor, or a negative value. */
static int find_file(pid_t tid, int directory, const char *path, int flags)
{
    char name[PATH_MAX] = "cwd";
    if (directory != AT_FDCWD && *path != '/')
        snprintf(name, sizeof name, "fd/%d", directory);
    if (!*path)
        return flags & AT_EMPTY_PATH ? open_in_proc(tid, name) : -1;
    int root = open_in_proc(tid, "root"), start = open_in_proc(tid, name);
    int fd = path_follow(root, start, path, name);
    close(root);
    close(start);
    return fd == PATH_IS_OWN ? open_in_proc(tid, name) : fd;
}

/* Whether the thread's real and effective ids, which lead that line of its status, are both `id`.
 */
static bool has_id(pid_t tid, const char *field, unsigned long id)
{
    char ids[128] = "", *rest;
    proc_status_field(tid, field, ids, sizeof ids);
    return strtoul(ids, &rest, 10) == id && strtoul(rest, NULL, 10) == id;
}

static uint64_t capabilities_of(pid_t tid, const char *set)
{
    return (uint64_t)proc_status_number(tid, set, 16, 0);
}

static bool gains_capabilities(pid_t tid, const char *file)
{
    struct vfs_ns_cap_data caps = { 0 };
    if (getxattr(file, "security.capability", &caps, sizeof caps) <= 0)
        return false;
    uint64_t permitted = caps.data[0].permitted | (uint64_t)caps.data[1].permitted << 32;
    uint64_t inheritable = caps.data[0].inheritable | (uint64_t)caps.data[1].inheritable << 32;
    uint64_t granted = (permitted & capabilities_of(tid, "CapBnd")) |
                       (inheritable & capabilities_of(tid, "CapInh"));
    return (granted & ~capabilities_of(tid, "CapPrm")) != 0;
}

static const char *privilege_of(pid_t tid, const char *file, const struct stat *status)
{
    const mode_t setgid = S_ISGID | S_IXGRP; /* the first alone asked for mandatory locking */
    const char *gain = NULL;
    if (status->st_mode & S_ISUID && !has_id(tid, "Uid", status->st_uid))
        gain = "is setuid";
    else if ((status->st_mode & setgid) == setgid && !has_id(tid, "Gid", status->st_gid))
        gain = "is setgid";
    else if (gains_capabilities(tid, file))
        gain = "has file capabilities";

    struct statvfs mount;
    if (!gain || (statvfs(file, &mount) == 0 && mount.f_flag & ST_NOSUID) ||
        proc_status_number(tid, "NoNewPrivs", 10, 0))
        return NULL;
    return gain;
}

/* A program may be executable and not readable. It is then no script that could run. */
static void read_head(const char *file, char head[HEAD_BYTES + 1])
{
    int fd = open(file, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return;
    if (read(fd, head, HEAD_BYTES) < 0)
        *head = '\0';
    close(fd);
}

static bool is_32_bit(const char *head)
{
    Elf32_Ehdr elf;
    memcpy(&elf, head, sizeof elf);
    return memcmp(elf.e_ident, ELFMAG, SELFMAG) == 0 && elf.e_ident[EI_CLASS] == ELFCLASS32 &&
           (elf.e_machine == EM_386 || elf.e_machine == EM_X86_64);
}

/* AT_SYMLINK_NOFOLLOW only makes some execs fail, and the answer for those does not matter. */
struct exec_preview privilege_preview_exec(pid_t tid, int directory, const char *path, int flags)
{
    struct exec_preview preview = { 0 };
    int fd = find_file(tid, directory, path, flags);
    for (int depth = 0; fd >= 0; depth++) {
        char file[32], head[HEAD_BYTES + 1] = "";
        struct stat status;
        snprintf(file, sizeof file, "/proc/self/fd/%d", fd);
        bool regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
        if (regular)
            read_head(file, head);
        bool script = strncmp(head, "#!", 2) == 0;
        if (regular && !script) {
            preview.privilege = privilege_of(tid, file, &status);
            preview.is_32_bit = is_32_bit(head);
        }
        close(fd);
        if (!script || depth == MAX_INTERPRETERS)
            break;
        char *interpreter = head + 2 + strspn(head + 2, " \t");
        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        preview.script = true;
        fd = find_file(tid, AT_FDCWD, interpreter, 0);
    }
    return preview;
}
