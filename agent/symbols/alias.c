/* alias.c - The target can write any name here, so one counts only if it leads to the very file. */
#include "agent/symbols/alias.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/symbols/locate.h"
#include "common/linux/proc.h"

static void read_link(pid_t tid, const char *name, char target[PATH_MAX])
{
    char link[64];
    snprintf(link, sizeof link, "/proc/%d/%s", tid, name);
    ssize_t length = readlink(link, target, PATH_MAX - 1);
    target[length < 0 ? 0 : length] = '\0';
}

/* The path that execve() was given. It lies beyond the environment, so it outlasts a new title.
 * Without the right to read it, the process's short name has to do. */
static void read_started(pid_t tid, char path[PATH_MAX])
{
    struct buffer text = { 0 };
    uint64_t address = 0;
    proc_read(tid, "auxv", &text);
    const Elf64_auxv_t *entries = (const void *)text.data;
    for (size_t i = 0; i < text.size / sizeof *entries; i++)
        if (entries[i].a_type == AT_EXECFN)
            address = entries[i].a_un.a_val;
    buffer_free(&text);
    snprintf(path, PATH_MAX, "/proc/%d/mem", tid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = pread(fd, path, PATH_MAX - 1, (off_t)address);
    if (fd >= 0)
        close(fd);
    path[length < 0 ? 0 : length] = '\0';
    if (!*path)
        proc_status_field((pid_t)proc_status_number(tid, "Tgid", 10, tid), "Name", path, PATH_MAX);
}

static bool is_program(pid_t tid, const char *path)
{
    char link[64];
    struct stat program, named;
    snprintf(link, sizeof link, "/proc/%d/exe", tid);
    int root_fd = locate_root(tid), fd = locate_in_root(root_fd, path, 0);
    bool same = fd >= 0 && fstat(fd, &named) == 0 && stat(link, &program) == 0 &&
                named.st_dev == program.st_dev && named.st_ino == program.st_ino;
    if (fd >= 0)
        close(fd);
    if (root_fd >= 0)
        close(root_fd);
    return same;
}

char *alias_of_program(pid_t tid, const struct mapping *mapping)
{
    char real[PATH_MAX], started[PATH_MAX], folder[PATH_MAX] = "";
    read_link(tid, "exe", real);
    if (strcmp(real, mapping->path) != 0)
        return NULL;
    read_started(tid, started);
    const char *name = basename(started);
    if (!*name || strcmp(name, basename(real)) == 0)
        return NULL;

    /* Beside the file first: that is one path however it was reached, and needs no directory that
     * the program may have left. */
    char *path = xasprintf("%.*s%s", (int)(basename(real) - real), real, name);
    if (is_program(tid, path))
        return path;
    free(path);
    if (*started != '/')
        read_link(tid, "cwd", folder);
    path = xasprintf("%s%s%s", folder, *folder ? "/" : "",
                     started + (strncmp(started, "./", 2) == 0 ? 2 : 0));
    if (*path == '/' && is_program(tid, path))
        return path;
    free(path);
    return NULL;
}
