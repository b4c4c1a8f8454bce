/* source.c - finds and reads source files. */
#include "schema/analysis/source.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_SOURCE_BYTES = 64 << 20 };

static bool is_under(const char *real, const char *folder)
{
    char top[PATH_MAX];
    if (!realpath(folder, top))
        return false;
    size_t length = strcmp(top, "/") == 0 ? 0 : strlen(top);
    return strncmp(real, top, length) == 0 && (!real[length] || real[length] == '/');
}

bool source_is_offered(const char *path, const struct source_search *search)
{
    char real[PATH_MAX];
    if (!realpath(path, real))
        return false;
    bool offered = is_under(real, ".");
    for (size_t i = 0; search && !offered && i < search->folders.count; i++)
        offered = is_under(real, search->folders.items[i]);
    for (size_t i = 0; search && !offered && i < search->substitutions.count; i++)
        offered = is_under(real, strchr(search->substitutions.items[i], '=') + 1);
    return offered;
}

struct quest {
    const char *recorded;
    const struct source_search *search;
    bool offered_only;
};

/* Returns path if the file that is wanted may be there; otherwise frees it. */
static char *if_usable(const struct quest *q, char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        (!q->offered_only || source_is_offered(path, q->search)))
        return path;
    free(path);
    return NULL;
}

static char *substitute(const struct quest *q, const char *rule)
{
    size_t length = strcspn(rule, "=");
    if (!rule[length] || strncmp(q->recorded, rule, length) != 0)
        return NULL;
    const char *rest = q->recorded + length, *start = rule + length + 1;
    bool ends_in_slash = length && rule[length - 1] == '/';
    return if_usable(q, xasprintf("%s%s%s", start, ends_in_slash && *start ? "/" : "", rest));
}

static char *search_folder(const struct quest *q, const char *folder)
{
    char *found = NULL;
    for (const char *tail = q->recorded; tail && !found; tail = strchr(tail, '/')) {
        tail += strspn(tail, "/");
        found = if_usable(q, xasprintf("%s/%s", folder, tail));
    }
    return found;
}

static char *locate(const struct quest *q)
{
    char *found = NULL;
    for (size_t i = 0; q->search && !found && i < q->search->substitutions.count; i++)
        found = substitute(q, q->search->substitutions.items[i]);
    if (!found)
        found = if_usable(q, xstrdup(q->recorded));
    for (size_t i = 0; q->search && !found && i < q->search->folders.count; i++)
        found = search_folder(q, q->search->folders.items[i]);
    return found;
}

char *source_locate(const char *recorded, const struct source_search *search)
{
    return locate(&(struct quest){ recorded, search, false });
}

static void split_lines(struct source *s, size_t size)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    char *at = s->text, *end = at + size;
    if (strncmp(at, byte_order_mark, strlen(byte_order_mark)) == 0)
        at += strlen(byte_order_mark);
    while (at < end) {
        char *stop = memchr(at, '\n', end - at);
        stop = stop ? stop : end;
        stop[-(stop > at && stop[-1] == '\r')] = 0;
        vector_push(&s->lines, at);
        at = stop + 1;
    }
}

/* An imported profile knows only when it was written itself. */
static bool has_changed(const struct profile *p, uint32_t file, const struct stat *status)
{
    int64_t now = status->st_mtim.tv_sec * INT64_C(1000000000) + status->st_mtim.tv_nsec;
    int64_t then = p->files.items[file].mtime_ns;
    return then ? now != then : p->meta.end_ns && now > p->meta.end_ns;
}

static int refuse_foreign(const char *path, struct error *err)
{
    return error_set(err, EACCES,
                     "%s is not read, because the profile is imported or another user's and the "
                     "file is outside the working directory; allow its folder with -I DIR",
                     path);
}

/* A link on the way may have been changed since the path was judged. */
static bool is_still_offered(int fd, const struct source_search *search)
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return source_is_offered(link, search);
}

static int read_source(struct source *s, const struct profile *p, uint32_t file,
                       const struct quest *q, struct error *err)
{
    struct stat status;
    int fd = open(s->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), rc = 0;
    if (fd < 0 || fstat(fd, &status) < 0) {
        rc = error_set(err, errno, "cannot read %s: %m", s->path);
    } else if (q->offered_only && !is_still_offered(fd, q->search)) {
        rc = refuse_foreign(s->path, err);
    } else if (status.st_size > MAX_SOURCE_BYTES) {
        rc = error_set(err, EFBIG, "%s is over 64 MB, too large for a source file", s->path);
    } else {
        s->text = xcalloc(status.st_size + 1, 1);
        ssize_t size = read(fd, s->text, status.st_size);
        if (size < 0)
            rc = error_set(err, errno, "cannot read %s: %m", s->path);
        else
            split_lines(s, size);
        s->changed = has_changed(p, file, &status);
    }
    if (fd >= 0)
        close(fd);
    return rc;
}

int source_open(const struct profile *p, uint32_t file, const struct source_search *search,
                struct source **out, struct error *err)
{
    const char *recorded = p->files.items[file].path;
    struct quest q = { recorded, search, (p->meta.flags & PROFILE_FOREIGN) != 0 };
    char *path = file ? locate(&q) : NULL;
    if (!path && file && q.offered_only && access(recorded, F_OK) == 0 &&
        !source_is_offered(recorded, search))
        return refuse_foreign(recorded, err);
    if (!path)
        return error_set(err, ENOENT, "cannot find the source file %s", recorded);
    struct source *s = xcalloc(1, sizeof *s);
    s->path = path;
    int rc = read_source(s, p, file, &q, err);
    if (rc < 0)
        source_free(s);
    else
        *out = s;
    return rc;
}

void source_free(struct source *s)
{
    if (!s)
        return;
    vector_free(&s->lines);
    free(s->text);
    free(s->path);
    free(s);
}

int flag_substitution(void *field, const char *text, struct error *err)
{
    if (!strchr(text, '='))
        return error_set(err, ERROR_USAGE,
                         "expected OLD=NEW, such as /build=/home/me/src, not '%s'", text);
    return flag_list(field, text, err);
}
