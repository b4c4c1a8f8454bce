/* source.c - finds and reads source files. */
#include "schema/analysis/source.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_SOURCE_BYTES = 64 << 20 };

/* Returns path if a regular file is there; otherwise frees it. */
static char *if_regular(char *path)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        return path;
    free(path);
    return NULL;
}

static char *substitute(const char *recorded, const char *rule)
{
    size_t length = strcspn(rule, "=");
    if (!rule[length] || strncmp(recorded, rule, length) != 0)
        return NULL;
    const char *rest = recorded + length, *start = rule + length + 1;
    bool ends_in_slash = length && rule[length - 1] == '/';
    return if_regular(xasprintf("%s%s%s", start, ends_in_slash && *start ? "/" : "", rest));
}

static char *search_folder(const char *recorded, const char *folder)
{
    char *found = NULL;
    for (const char *tail = recorded; tail && !found; tail = strchr(tail, '/')) {
        tail += strspn(tail, "/");
        found = if_regular(xasprintf("%s/%s", folder, tail));
    }
    return found;
}

char *source_locate(const char *recorded, const struct source_search *search)
{
    char *found = NULL;
    for (size_t i = 0; search && !found && i < search->substitutions.count; i++)
        found = substitute(recorded, search->substitutions.items[i]);
    if (!found)
        found = if_regular(xstrdup(recorded));
    for (size_t i = 0; search && !found && i < search->folders.count; i++)
        found = search_folder(recorded, search->folders.items[i]);
    return found;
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

static int read_source(struct source *s, const struct profile *p, uint32_t file, struct error *err)
{
    struct stat status;
    int fd = open(s->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), rc = 0;
    if (fd < 0 || fstat(fd, &status) < 0) {
        rc = error_set(err, errno, "cannot read %s: %m", s->path);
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
    char *path = file ? source_locate(recorded, search) : NULL;
    if (!path)
        return error_set(err, ENOENT, "cannot find the source file %s", recorded);
    struct source *s = xcalloc(1, sizeof *s);
    s->path = path;
    int rc = read_source(s, p, file, err);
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
