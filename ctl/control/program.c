#include "ctl/control/program.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/linux/privilege.h"
#include "common/memory.h"

bool program_is_executable(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && eaccess(path, X_OK) == 0;
}

static bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

char *program_search(const char *folders, const char *name, bool (*fits)(const char *path))
{
    for (folders = folders ?: getenv("PATH") ?: "/bin:/usr/bin";; folders++) {
        int length = (int)strcspn(folders, ":");
        char *path = length ? xasprintf("%.*s/%s", length, folders, name) : xasprintf("./%s", name);
        if (fits(path))
            return path;
        free(path);
        if (!*(folders += length))
            return NULL;
    }
}

int program_refuse(const char *name, int cause, struct error *err)
{
    bool searched = !strchr(name, '/');
    error_format(err, cause, "%s: %s", name,
                 cause == ENOENT && searched ? "command not found" : strerror(cause));
    return cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

static int check(const char *name, const char *path, struct error *err)
{
    if (!program_is_executable(path))
        return program_refuse(name, access(path, F_OK) == 0 ? EACCES : errno, err);
    struct exec_preview exec = privilege_preview_exec(getpid(), AT_FDCWD, path, 0);
    const char *whose = exec.script ? "the interpreter of " : "";
    if (exec.privilege)
        error_format(err, EPERM,
                     "%s%s %s, and would lose those privileges if it were profiled from its start; "
                     "run livegrind with them, or start the program and attach to it as root",
                     whose, name, exec.privilege);
    else if (exec.is_32_bit)
        error_format(err, ENOEXEC,
                     "%s%s is a 32-bit program, and livegrind profiles only x86-64; build it with "
                     "-m64",
                     whose, name);
    return exec.privilege || exec.is_32_bit ? EXIT_CANNOT_EXECUTE : 0;
}

int program_find(const char *name, char **path, struct error *err)
{
    char *found = strchr(name, '/') ? xstrdup(name)
                  : !*name          ? NULL
                                    : program_search(NULL, name, program_is_executable)
                                          ?: program_search(NULL, name, exists);
    int status = found ? check(name, found, err) : program_refuse(name, ENOENT, err);
    if (status)
        free(found);
    else
        *path = found;
    return status;
}

static bool is_elf(const char *path)
{
    char magic[SELFMAG];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return true; /* a script must be readable */
    bool elf = read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;
    close(fd);
    return elf;
}

static size_t add_strings(char *const *strings, size_t *words)
{
    size_t bytes = 0;
    for (; strings && *strings; strings++, ++*words)
        bytes += strlen(*strings) + 1;
    return bytes;
}

/* The kernel fills a new stack from the top:
 *
 *     the path | the environment | the arguments | fixed things | pointers to both, and argc
 *
 * and rounds to 16 bytes after the strings and after the pointers. Only the path can be made longer
 * without the program's seeing it, by repeating a slash. A script does see it, as its $0. */
char *program_pad_path(const char *path, char *const *argv)
{
    enum { STEP = 3072, ENDS_AND_ARGC = 3 };
    size_t words = ENDS_AND_ARGC, length = strlen(path);
    size_t used = length + 1 + add_strings(argv, &words) + add_strings(environ, &words);
    used += words / 2 * 2 * sizeof(char *);
    size_t padding = (STEP - used % STEP) % STEP;
    if (length + padding >= PATH_MAX || !is_elf(path))
        return xstrdup(path);

    size_t folder = strrchr(path, '/') - path;
    char *padded = memset(xcalloc(length + padding + 1, 1), '/', length + padding);
    memcpy(padded, path, folder);
    memcpy(padded + folder + padding, path + folder, length - folder + 1);
    return padded;
}
