/* user_paths.c - follows a user's path, with the owner's links in place of /proc/self's. */
#include "agent/tracer/session/user_paths.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "common/file.h"
#include "common/linux/path.h"
#include "common/linux/proc.h"
#include "common/linux/process.h"

enum { MAX_DETOURS = 8, PSEUDO_TERMINAL_MAJOR = 136 };

/* Where a path leads: to a stream, or else to `rest` in a directory. */
struct destination {
    int stream, directory;
    char rest[PATH_MAX];
};

void user_paths_init(struct user_paths *u, pid_t owner)
{
    *u = (struct user_paths){ .owner = owner, .directory = getcwd(NULL, 0) ?: xstrdup(".") };
}

void user_paths_seal(struct user_paths *u)
{
    u->owner = 0;
    if (chdir("/") < 0)
        abort();
}

void user_paths_close_streams(struct user_paths *u)
{
    size_t kept = 0;
    for (size_t i = 0; i < u->held.count; i++)
        if (u->held.items[i].stream)
            close(u->held.items[i].fd);
        else
            u->held.items[kept++] = u->held.items[i];
    u->held.count = kept;
}

/* What the user handed down has survived an exec. A descriptor that would not is livegrind's own,
 * under a number that the user does not have. Returns its flags, or -errno. */
static int inherited_flags(pid_t owner, const char *number)
{
    struct buffer info = { 0 };
    char *name = xasprintf("fdinfo/%s", number);
    int rc = proc_read(owner, name, &info);
    const char *field = rc == 0 ? strstr(info.data, "flags:") : NULL;
    long flags = field ? strtol(field + strlen("flags:"), NULL, 8) : O_CLOEXEC;
    buffer_free(&info);
    free(name);
    return rc == -EACCES ? rc : flags & O_CLOEXEC ? -ENOENT : (int)flags;
}

static char *terminal_of(pid_t owner)
{
    struct process_stat process = { 0 };
    process_stat(owner, &process);
    unsigned kind = major(process.terminal), unit = minor(process.terminal);
    return kind == PSEUDO_TERMINAL_MAJOR ? xasprintf("/dev/pts/%u", unit)
                                         : xasprintf("/dev/char/%u:%u", kind, unit);
}

/* A stream is only ever appended to, since the program may be writing to it as well. */
static int take_from_owner(pid_t owner, struct held_path *h)
{
    int flags = strncmp(h->name, "fd/", 3) == 0 ? inherited_flags(owner, h->name + 3) : 0;
    if (flags < 0)
        return flags;
    char *link = strcmp(h->name, "tty") == 0   ? terminal_of(owner)
                 : strcmp(h->name, "cwd") == 0 ? xstrdup(".") /* inherited */
                                               : xasprintf("/proc/%d/%s", owner, h->name);
    h->fd = open(link, O_PATH | O_DIRECTORY | O_CLOEXEC);
    h->stream = h->fd < 0 && errno == ENOTDIR;
    if (h->stream) /* without waiting for the reader of a pipe */
        h->fd = open(link, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC |
                               (flags & O_APPEND ? 0 : O_TRUNC));
    int rc = h->fd < 0 || (h->stream && fcntl(h->fd, F_SETFL, O_APPEND) < 0) ? -errno : 0;
    free(link);
    return rc;
}

static int hold(struct user_paths *u, const char *name, struct destination *to)
{
    struct held_path h;
    size_t i = 0;
    if (snprintf(h.name, sizeof h.name, "%s", name) >= (int)sizeof h.name)
        return -ENOENT;
    while (i < u->held.count && strcmp(u->held.items[i].name, h.name) != 0)
        i++;
    if (i == u->held.count) {
        int rc = u->owner ? take_from_owner(u->owner, &h) : -ENOENT;
        if (rc < 0)
            return rc;
        vector_push(&u->held, h);
    }
    *(u->held.items[i].stream ? &to->stream : &to->directory) = u->held.items[i].fd;
    return 0;
}

static char *after_name(char *path)
{
    path = strchrnul(path, '/');
    return path + strspn(path, "/");
}

/* `own` is what follows /proc/self/. Of all that is there, only these links lead to files. */
static int enter_own(struct user_paths *u, char *own, struct destination *to)
{
    char *rest = after_name(own), *link = NULL;
    if (fnmatch("@(cwd|root)?(/*)", own, FNM_EXTMATCH) == 0) {
        link = xasprintf("%.*s", (int)strcspn(own, "/"), own);
    } else if (fnmatch("fd+(/)+([0-9])?(/*)", own, FNM_EXTMATCH) == 0) {
        link = xasprintf("fd/%.*s", (int)strcspn(rest, "/"), rest);
        rest = after_name(rest);
    }
    int rc = link ? hold(u, link, to) : -ENOENT;
    free(link);
    snprintf(to->rest, sizeof to->rest, "%s", *rest ? rest : ".");
    return rc == 0 && to->stream >= 0 && *rest ? -ENOTDIR : rc;
}

static bool is_dev_tty(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 && S_ISCHR(file.st_mode) && file.st_rdev == makedev(5, 0);
}

static int resolve(struct user_paths *u, const char *path, struct destination *to)
{
    *to = (struct destination){ .stream = -1, .directory = AT_FDCWD };
    if (snprintf(to->rest, sizeof to->rest, "%s", path) >= PATH_MAX)
        return -ENAMETOOLONG;
    int rc = *path == '/' ? 0 : hold(u, "cwd", to);
    int root = open("/", O_PATH | O_CLOEXEC);
    for (int detours = 0; rc == 0 && to->stream < 0; detours++) {
        char own[PATH_MAX];
        int fd = path_follow(root, to->directory, to->rest, own);
        if (fd == PATH_IS_OWN) {
            rc = detours < MAX_DETOURS ? enter_own(u, own, to) : -ELOOP;
            continue;
        }
        if (fd >= 0) {
            rc = is_dev_tty(fd) ? hold(u, "tty", to) : 0;
            close(fd);
        } else if (fd != -ENOENT) {
            rc = fd;
        }
        break;
    }
    close(root);
    return rc;
}

static int complain(const char *path, int rc, struct error *err)
{
    return error_set(err, -rc, "cannot write %s: %s", path, strerror(-rc));
}

static bool is_stream(const struct destination *to)
{
    struct stat file;
    return to->stream >= 0 || (fstatat(to->directory, to->rest, &file, 0) == 0 &&
                               !S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode));
}

bool user_paths_is_stream(struct user_paths *u, const char *path)
{
    struct destination to;
    return resolve(u, path, &to) == 0 && is_stream(&to);
}

int user_paths_prepare(struct user_paths *u, const char *path, struct error *err)
{
    struct destination to;
    struct stat file;
    int rc = resolve(u, path, &to);
    if (rc < 0 || is_stream(&to))
        return rc < 0 ? complain(path, rc, err) : 0;
    bool existed = fstatat(to.directory, to.rest, &file, AT_SYMLINK_NOFOLLOW) == 0;
    int fd = user_paths_open(u, path, O_APPEND, FILE_PRIVATE, err);
    if (fd < 0)
        return fd;
    close(fd);
    if (!existed)
        unlinkat(to.directory, to.rest, 0);
    return 0;
}

int user_paths_open(struct user_paths *u, const char *path, int how, mode_t mode, struct error *err)
{
    struct destination to;
    int rc = resolve(u, path, &to);
    if (rc < 0)
        return complain(path, rc, err);
    int fd = to.stream >= 0 ? fcntl(to.stream, F_DUPFD_CLOEXEC, 0)
                            : openat(to.directory, to.rest,
                                     O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY | how, mode);
    return fd < 0 ? complain(path, -errno, err) : fd;
}

int user_paths_write(struct user_paths *u, const char *path, int how, const struct buffer *bytes,
                     struct error *err)
{
    int fd = user_paths_open(u, path, how, FILE_PRIVATE, err);
    if (fd < 0)
        return fd;
    int rc = file_write_fd(fd, bytes);
    if (close(fd) < 0 && rc == 0)
        rc = -errno;
    return rc < 0 ? complain(path, rc, err) : 0;
}

char *user_paths_real(struct user_paths *u, const char *path)
{
    struct destination to;
    if (resolve(u, path, &to) < 0 || to.stream >= 0)
        return NULL;
    char *ours = to.directory == AT_FDCWD ? xstrdup(to.rest)
                                          : xasprintf("/proc/self/fd/%d/%s", to.directory, to.rest);
    char *real = realpath(ours, NULL);
    free(ours);
    return real;
}
