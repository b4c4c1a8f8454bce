#include "schema/protocol/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"
#include "schema/protocol/frame.h"
#include "schema/protocol/paths.h"

void profile_id_new(char id[PROFILE_ID_LENGTH + 1])
{
    for (int i = 0; i < PROFILE_ID_LENGTH; i += 8)
        snprintf(id + i, 9, "%08x", arc4random());
}

bool profile_id_valid(const char *id)
{
    return strspn(id, "0123456789abcdef") == PROFILE_ID_LENGTH && !id[PROFILE_ID_LENGTH];
}

static int write_synced(const char *path, const struct buffer *body, mode_t mode)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    ssize_t written = 0;
    for (size_t at = 0; at < body->size && written >= 0; at += written)
        written = TEMP_FAILURE_RETRY(write(fd, body->data + at, body->size - at));
    int rc = written < 0 || fchmod(fd, mode) < 0 || fsync(fd) < 0 ? -errno : 0;
    close(fd);
    return rc;
}

bool spool_name_ends(const char *name, const char *suffix)
{
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, suffix) == 0;
}

int spool_write(const char *id, const struct buffer *body, struct error *err)
{
    struct paths paths;
    int rc = paths_find(&paths, paths_default_scope(), err);
    if (rc < 0 || (rc = paths_create(&paths, err)) < 0)
        return rc;
    if (body->size > FRAME_MAX_BODY)
        return error_set(err, EFBIG, "the dump is over the store's limit of %u MB",
                         FRAME_MAX_BODY >> 20);

    struct stat folder;
    bool for_another_user = stat(paths.spool, &folder) == 0 && folder.st_uid != geteuid();
    char *partial = xasprintf("%s/%s" SPOOL_PARTIAL, paths.spool, id);
    char *whole = xasprintf("%s/%s" SPOOL_SUFFIX, paths.spool, id);
    rc = write_synced(partial, body, for_another_user ? 0640 : 0600);
    if (rc == 0 && rename(partial, whole) < 0)
        rc = -errno;
    if (rc == 0)
        file_sync_folder(paths.spool);
    else
        unlink(partial);
    free(partial);
    free(whole);
    if (rc < 0)
        return error_set(err, -rc, "cannot write the dump to %s: %s; %s and try again", paths.spool,
                         strerror(-rc),
                         rc == -ENOSPC || rc == -EDQUOT ? "free some space" : "check that folder");
    return 0;
}
