#include "daemon/archive/intake.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/fault.h"
#include "common/file.h"
#include "daemon/archive/roster.h"
#include "daemon/base/log.h"
#include "daemon/base/worker.h"
#include "schema/formats/formats.h"
#include "schema/profile/commands.h"
#include "schema/protocol/frame.h"
#include "schema/protocol/spool.h"

#define MAX_DECODING 8
/* A few bytes must not be able to claim gigabytes. */
#define FREELY_DECODED_BYTES ((size_t)256 << 20)
#define MAX_EXPANSION 2000

/* The entries that wait for the next commit. The first thread to find none under way makes it. */
struct batch {
    VECTOR(struct store_entry *) entries;
    size_t waiting;
    bool done;
    int rc;
    struct error error;
};

struct intake {
    uv_sem_t decoding;
    uv_mutex_t lock;
    uv_cond_t committed;
    struct batch *open;
    bool committing;
    uv_mutex_t sweep_lock;
    bool swept; /* whole, at least once */
    struct error last_sweep;
};

struct intake *intake_new(void)
{
    struct intake *intake = xcalloc(1, sizeof *intake);
    uv_sem_init(&intake->decoding, MAX_DECODING);
    uv_mutex_init(&intake->lock);
    uv_cond_init(&intake->committed);
    uv_mutex_init(&intake->sweep_lock);
    return intake;
}

void intake_free(struct intake *intake)
{
    uv_sem_destroy(&intake->decoding);
    uv_mutex_destroy(&intake->lock);
    uv_cond_destroy(&intake->committed);
    uv_mutex_destroy(&intake->sweep_lock);
    free(intake);
}

static int commit(struct archive *a, struct store_entry *entry, struct error *err)
{
    struct intake *intake = a->intake;
    uv_mutex_lock(&intake->lock);
    struct batch *batch = intake->open = intake->open ?: xcalloc(1, sizeof *batch);
    vector_push(&batch->entries, entry);
    batch->waiting++;
    while (!batch->done && intake->committing)
        uv_cond_wait(&intake->committed, &intake->lock);
    if (!batch->done) {
        intake->open = NULL;
        intake->committing = true;
        uv_mutex_unlock(&intake->lock);
        batch->rc =
            a->store->put(a->store, batch->entries.items, batch->entries.count, &batch->error);
        uv_mutex_lock(&intake->lock);
        batch->done = true;
        intake->committing = false;
        uv_cond_broadcast(&intake->committed);
    }
    int rc = batch->rc;
    if (rc < 0)
        *err = batch->error;
    if (--batch->waiting == 0) {
        vector_free(&batch->entries);
        free(batch);
    }
    uv_mutex_unlock(&intake->lock);
    return rc;
}

/* Gives a local profile the configured host name, and any profile a date if it has none. An older
 * livegrind has left its secrets in. Returns whether that changed it. */
static bool complete(const struct config *config, struct profile *p, bool local)
{
    char machine[HOST_NAME_MAX + 1] = "";
    gethostname(machine, sizeof machine);
    struct profile_meta *m = &p->meta;
    bool renamed =
        local && (!*m->host || !strcmp(m->host, machine)) && strcmp(m->host, config->host) != 0;
    bool undated = m->end_ns <= 0;
    if (renamed)
        m->host = profile_string(p, config->host);
    if (undated)
        m->end_ns = clock_ns(CLOCK_REALTIME);
    return profile_mask_secrets(p) || renamed || undated;
}

/* `completed` receives the body if it has to change. Whatever is wrong with it is EBADMSG. */
static int prepare(struct archive *a, const struct buffer *body, int64_t owner,
                   struct store_entry *entry, struct buffer *completed, struct error *err)
{
    struct profile *p = NULL;
    uv_sem_wait(&a->intake->decoding);
    size_t allowed = MIN(MAX_DECODED_BYTES, FREELY_DECODED_BYTES + MAX_EXPANSION * body->size);
    int rc = profile_decode_within(body->data ?: "", body->size, allowed, &p, err);
    if (rc == 0 && complete(a->config, p, owner != OWNER_REMOTE)) {
        profile_encode(p, completed);
        body = completed;
    }
    if (rc == 0)
        rc = store_entry_init(entry, p, body, owner, err);
    profile_free(p);
    uv_sem_post(&a->intake->decoding);
    if (rc < 0)
        err->code = EBADMSG;
    return rc < 0 ? -EBADMSG : 0;
}

/* `id` is set once the body has been understood. */
static int store_body(struct archive *a, const struct buffer *body, int64_t owner,
                      char id[PROFILE_ID_LENGTH + 1], struct error *err)
{
    struct store_entry entry = { 0 };
    struct buffer completed = { 0 };
    int rc = prepare(a, body, owner, &entry, &completed, err);
    if (rc == 0) {
        snprintf(id, PROFILE_ID_LENGTH + 1, "%s", json_get_string(entry.row, "id", ""));
        rc = commit(a, &entry, err);
    }
    if (rc == 0) {
        fault_point("store-after-commit");
        if (owner == OWNER_REMOTE)
            roster_note(a, json_get_string(entry.row, "host", ""));
        worker_wake(a->forwarder, 0);
        worker_wake(a->keeper, NS_PER_SECOND);
        worker_wake(a->surveyor, NS_PER_SECOND);
    }
    store_entry_free(&entry);
    buffer_free(&completed);
    return rc;
}

/* Anyone may write to the spool, so a link there must not make the daemon read what its maker could
 * not, nor a FIFO make it wait. */
static int read_spooled(int folder, const char *name, struct buffer *body, uid_t *owner,
                        struct error *err)
{
    struct stat status = { 0 };
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_set(err, errno == ELOOP || errno == ENXIO ? EBADMSG : errno,
                         "cannot open it: %m");
    int rc;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink > 1 ||
        status.st_size > FRAME_MAX_BODY)
        rc = error_set(err, EBADMSG, "it is not a plain file of at most %u MB",
                       FRAME_MAX_BODY >> 20);
    else
        rc = file_read_fd(fd, name, FRAME_MAX_BODY, body, err);
    *owner = status.st_uid;
    close(fd);
    return rc;
}

static int take_spooled(struct archive *a, int folder, const char *name, struct error *err)
{
    struct buffer body = { 0 };
    char id[PROFILE_ID_LENGTH + 1];
    uid_t owner = 0;
    int rc = read_spooled(folder, name, &body, &owner, err);
    if (rc == 0 && (rc = store_body(a, &body, owner, id, err)) == 0)
        unlinkat(folder, name, 0);
    buffer_free(&body);
    if (rc != -EBADMSG && rc != -EACCES && rc != -EFBIG)
        return rc == -ENOENT ? 0 : rc; /* `profile.put` was quicker */
    if (spool_name_ends(name, SPOOL_REFUSED))
        return 0;
    char *refused = xasprintf("%.200s" SPOOL_REFUSED, name);
    log_line("%s/%s cannot be stored: %s", a->spool, refused, err->message);
    utimensat(folder, name, NULL, AT_SYMLINK_NOFOLLOW); /* its age as litter counts from now */
    renameat(folder, name, folder, refused);
    free(refused);
    return 0;
}

static int is_spooled(const struct dirent *entry)
{
    return spool_name_ends(entry->d_name, SPOOL_SUFFIX);
}

/* A daemon that has just started may be newer than the one that refused a dump. */
static int is_spooled_or_refused(const struct dirent *entry)
{
    return is_spooled(entry) || spool_name_ends(entry->d_name, SPOOL_REFUSED);
}

struct spooled {
    struct dirent *entry;
    uint64_t written_ns;
};

static int by_age(const void *left, const void *right)
{
    const struct spooled *a = left, *b = right;
    return (a->written_ns > b->written_ns) - (a->written_ns < b->written_ns);
}

/* Oldest first, so that `last` means what it would have with the daemon up. */
static int sweep_folder(struct archive *a, int folder, int spared, struct error *err)
{
    struct dirent **entries;
    int count = scandirat(folder, ".", &entries,
                          a->intake->swept ? is_spooled : is_spooled_or_refused, NULL),
        rc = 0;
    if (count < 0)
        return error_set(err, errno, "cannot list %s: %m", a->spool);
    struct spooled *files = xcalloc(count, sizeof *files);
    for (int i = 0; i < count; i++) {
        struct stat status = { 0 };
        fstatat(folder, entries[i]->d_name, &status, AT_SYMLINK_NOFOLLOW);
        files[i].entry = entries[i];
        files[i].written_ns = (uint64_t)status.st_mtime * NS_PER_SECOND + status.st_mtim.tv_nsec;
    }
    qsort(files, count, sizeof *files, by_age);
    for (int i = 0; i < count; i++) {
        if (rc == 0 && i < count - spared && !a->stopping)
            rc = take_spooled(a, folder, files[i].entry->d_name, err);
        free(files[i].entry);
    }
    free(files);
    free(entries);
    return rc;
}

/* Leaves the newest `spared` files where they are. */
static void sweep(struct archive *a, int spared)
{
    struct error err;
    uv_mutex_lock(&a->intake->sweep_lock);
    int folder = open(a->spool, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int rc = folder < 0 ? error_set(&err, errno, "cannot open %s: %m", a->spool)
                        : sweep_folder(a, folder, spared, &err);
    if (folder >= 0)
        close(folder);
    a->intake->swept |= rc == 0 && spared == 0;
    log_outcome("storing the spooled dumps", rc < 0 ? &err : NULL, &a->intake->last_sweep);
    uv_mutex_unlock(&a->intake->sweep_lock);
}

void intake_sweep(struct archive *a)
{
    sweep(a, 0);
}

int intake_put(struct archive_call *call, struct error *err)
{
    char id[PROFILE_ID_LENGTH + 1] = "";
    /* The newest in the spool is as a rule this very dump. What a dead agent left there earlier
     * must not be stored after it, and so become `last`. */
    if (call->caller.uid != OWNER_REMOTE)
        sweep(call->archive, 1);
    int rc = store_body(call->archive, call->sent, call->caller.uid, id, err);
    char *path = xasprintf("%s/%s" SPOOL_SUFFIX, call->archive->spool, id);
    struct stat status;
    bool spooled = *id && lstat(path, &status) == 0 && status.st_uid == call->caller.uid;
    if (spooled && rc == 0)
        unlink(path);
    if (spooled && rc < 0)
        error_prefix(err, "dump %s is safe in the spool, but cannot be stored yet", id);
    free(path);
    call->result = cJSON_CreateObject();
    json_add_string(call->result, "id", id);
    return rc;
}
