#include "ctl/convert/convert.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "ctl/terminal.h"

/* Fails if the folder cannot take a second file, and then changes nothing. */
static int replace(const char *path, const struct stat *old, const struct buffer *bytes)
{
    char *draft = xasprintf("%s.%d.new", path, getpid());
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                  old ? old->st_mode & 0777 : FILE_PRIVATE);
    int rc = fd < 0 ? -errno : file_write_fd(fd, bytes);
    if (fd >= 0 && close(fd) < 0 && rc == 0)
        rc = -errno;
    if (rc == 0 && rename(draft, path) < 0)
        rc = -errno;
    if (rc < 0 && fd >= 0)
        unlink(draft);
    free(draft);
    return rc;
}

int convert_write(const char *path, const struct buffer *bytes, struct error *err)
{
    struct stat old;
    int rc;
    if (!path || strcmp(path, "-") == 0) {
        path = "to standard output";
        rc = file_write_fd(STDOUT_FILENO, bytes);
    } else if (lstat(path, &old) < 0) {
        rc = replace(path, NULL, bytes);
    } else if (!S_ISREG(old.st_mode) || old.st_uid != geteuid() || access(path, W_OK) < 0 ||
               (rc = replace(path, &old, bytes)) == -EACCES) {
        return file_write(path, O_TRUNC, FILE_PRIVATE, bytes, err);
    }
    return rc < 0 ? error_set(err, -rc, "cannot write %s: %s", path, strerror(-rc)) : 0;
}

void convert_add_totals(cJSON *object, const struct profile *p)
{
    int64_t totals[PROFILE_MAX_EVENTS];
    profile_totals(p, totals);
    cJSON *counts = cJSON_AddObjectToObject(object, "totals");
    for (uint32_t e = 0; e < p->event_count; e++)
        json_add_int(counts, p->events[e].name, totals[e]);
}

void convert_print_total(const struct profile *p)
{
    int64_t totals[PROFILE_MAX_EVENTS];
    profile_totals(p, totals);
    if (p->event_count == 0)
        return;
    printf("%s ", format_count(totals[0]).text);
    terminal_print(stdout, p->events[0].name, TERMINAL_UNLIMITED);
}
