/* path.c - follows a path one name at a time. */
#include "common/linux/path.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { MAX_LINKS = 40 }; /* as in the kernel */

struct walk {
    int root, at;
    unsigned links;
    char *rest; /* PATH_MAX bytes */
};

static int move(struct walk *w, int directory, const char *name, int flags)
{
    int fd = openat(directory, name, O_PATH | O_CLOEXEC | flags);
    if (fd < 0)
        return -errno;
    if (w->at >= 0)
        close(w->at);
    w->at = fd;
    return 0;
}

static bool is_at_root(const struct walk *w)
{
    struct stat root, at;
    return fstat(w->root, &root) == 0 && fstat(w->at, &at) == 0 && root.st_dev == at.st_dev &&
           root.st_ino == at.st_ino;
}

static bool is_in_proc(const struct walk *w)
{
    struct statfs system;
    return fstatfs(w->at, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

static int take_step(struct walk *w, const char *name)
{
    if (strcmp(name, "..") == 0 && is_at_root(w))
        return 0;
    if (is_in_proc(w)) /* its links lead to open files, whatever their text says */
        return strcmp(name, "self") == 0 || strcmp(name, "thread-self") == 0
                   ? PATH_IS_OWN
                   : move(w, w->at, name, 0);

    char target[PATH_MAX];
    ssize_t length = readlinkat(w->at, name, target, sizeof target);
    if (length <= 0)
        return move(w, w->at, name, O_NOFOLLOW);
    size_t left = strlen(w->rest);
    if (++w->links > MAX_LINKS)
        return -ELOOP;
    if (length + 1 + left >= PATH_MAX)
        return -ENAMETOOLONG;
    memmove(w->rest + length + 1, w->rest, left + 1);
    memcpy(w->rest, target, length);
    w->rest[length] = left ? '/' : '\0';
    return *target == '/' ? move(w, w->root, ".", 0) : 0;
}

/* Takes the first name, and the slashes around it, off what is left. */
static int take_name(struct walk *w, char name[NAME_MAX + 1])
{
    const char *first = w->rest + strspn(w->rest, "/"), *end = strchrnul(first, '/');
    if (end - first > NAME_MAX)
        return -ENAMETOOLONG;
    snprintf(name, NAME_MAX + 1, "%.*s", (int)(end - first), first);
    end += strspn(end, "/");
    memmove(w->rest, end, strlen(end) + 1);
    return 0;
}

int path_follow(int root, int start, const char *path, char own[PATH_MAX])
{
    struct walk w = { .root = root, .at = -1, .rest = own };
    if (snprintf(own, PATH_MAX, "%s", path) >= PATH_MAX)
        return -ENAMETOOLONG;
    int rc = move(&w, *path == '/' ? root : start, ".", 0);
    for (char name[NAME_MAX + 1]; rc == 0 && (rc = take_name(&w, name)) == 0 && *name;)
        rc = take_step(&w, name);
    if (rc == 0)
        return w.at;
    if (w.at >= 0)
        close(w.at);
    return rc;
}
