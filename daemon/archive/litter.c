#include "daemon/archive/litter.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/units.h"
#include "daemon/base/log.h"

#define LONGEST_KEPT_NS (NS_PER_SECOND * 86400 * 7)
#define LONGEST_WRITING_NS (NS_PER_SECOND * 3600)
#define MOST_BYTES (UINT64_C(1) << 30)
#define SHARE_OF_MAX_SIZE 10 /* one part in so many */

struct litter {
    char *name;
    int64_t age_ns;
    uint64_t bytes;
    bool is_folder;
};

static int newest_first(const void *left, const void *right)
{
    const struct litter *a = left, *b = right;
    return (a->age_ns > b->age_ns) - (a->age_ns < b->age_ns);
}

/* The daemon stamps a file of its own when it refuses it. Another user's it can only rename, which
 * shows in the change time. */
static struct litter describe(const char *name, const struct stat *status, int64_t now_ns)
{
    bool stamped = status->st_uid == geteuid() || !spool_name_ends(name, SPOOL_REFUSED);
    time_t since = stamped ? MIN(MAX(status->st_mtime, 0), status->st_ctime) : status->st_ctime;
    return (struct litter){ (char *)name, now_ns - since * NS_PER_SECOND,
                            (uint64_t)status->st_blocks * S_BLKSIZE, S_ISDIR(status->st_mode) };
}

static bool is_litter(const struct litter *file)
{
    return strcmp(file->name, ".") != 0 && strcmp(file->name, "..") != 0 &&
           !spool_name_ends(file->name, SPOOL_SUFFIX) &&
           (!spool_name_ends(file->name, SPOOL_PARTIAL) || file->age_ns > LONGEST_WRITING_NS);
}

static void remove_excess(const struct archive *a, int folder, struct litter *files, size_t count)
{
    const struct config *config = a->config;
    int64_t kept_ns = MIN(config->keep_ns ?: INT64_MAX, LONGEST_KEPT_NS);
    uint64_t bytes = 0, most_bytes = config->max_size
                                         ? MIN(config->max_size / SHARE_OF_MAX_SIZE, MOST_BYTES)
                                         : MOST_BYTES;
    size_t removed = 0;
    qsort(files, count, sizeof *files, newest_first);
    for (const struct litter *file = files; file < files + count; file++) {
        if (file->age_ns <= kept_ns && bytes + file->bytes <= most_bytes)
            bytes += file->bytes;
        else
            removed += unlinkat(folder, file->name, file->is_folder ? AT_REMOVEDIR : 0) == 0;
    }
    if (removed)
        log_line("removed from %s: %zu of the files that cannot be stored", a->spool, removed);
}

void litter_expire(const struct archive *a, int64_t now_ns)
{
    DIR *folder = opendir(a->spool);
    if (!folder)
        return; /* the sweep says why */
    VECTOR(struct litter) files = { 0 };
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        struct litter file = describe(entry->d_name, &status, now_ns);
        if (is_litter(&file)) {
            file.name = xstrdup(file.name);
            vector_push(&files, file);
        }
    }
    if (files.count)
        remove_excess(a, dirfd(folder), files.items, files.count);
    for (size_t i = 0; i < files.count; i++)
        free(files.items[i].name);
    vector_free(&files);
    closedir(folder);
}
