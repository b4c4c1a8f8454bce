/* backup.c - `livegrind backup`: a copy of the store as it was at one moment, taken beside the
 * daemon. The command reads the database itself, so the daemon opens no file that a user names. */
#include <fcntl.h>
#include <libgen.h>
#include <sqlite3.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/numbers.h"
#include "ctl/command.h"
#include "ctl/terminal.h"
#include "schema/options/config.h"
#include "schema/protocol/client.h"
#include "schema/protocol/paths.h"

#define BUSY_TIMEOUT_MS 60000
#define COPIED_AT_ONCE (1 << 20)

struct backup {
    const char *file;
    char *database;
    char *target;        /* the file, with its links followed; NULL for a pipe or a device */
    char *folder, *copy; /* the copy is made in a folder that only this user can enter */
    int64_t profiles, bytes;
};

static int find_database(struct backup *b, struct error *err)
{
    struct paths paths;
    struct config *config = NULL;
    int rc = paths_find(&paths, paths_default_scope(), err);
    if (rc < 0)
        return rc;
    bool elsewhere = config_load(paths.config, &config, err) == 0 && config->hub.store;
    config_free(config);
    if (elsewhere)
        return error_set(err, ENOTSUP,
                         "this hub keeps its profiles in ClickHouse; back up each shard with "
                         "ClickHouse's own tools");
    b->database = xasprintf("%s/" PATHS_DATABASE, paths.state);
    if (access(b->database, R_OK) == 0)
        return 0;
    if (errno == ENOENT)
        return error_set(err, ENOENT, "nothing has been stored yet: there is no %s", b->database);
    return error_set(err, errno, "cannot read %s: %m; run this as root or as the daemon's user",
                     b->database);
}

/* A query makes a daemon store what waits in its spool. None is started, because it would migrate
 * the database of which an upgrade is about to need the copy. */
static void flush_spool(void)
{
    struct client *client = NULL;
    struct error ignored;
    if (client_open(LAUNCH_NEVER, &client, &ignored) == 0) {
        cJSON *params = cJSON_CreateObject();
        json_add_int(params, "limit", 1);
        client_set_timeout(client, BUSY_TIMEOUT_MS);
        client_call(client, "profile.list", params, NULL, &ignored);
    }
    client_close(client);
}

static bool is_same_file(const struct stat *status, const char *path, const char *suffix)
{
    struct stat other;
    char *name = xasprintf("%s%s", path, suffix);
    bool same = stat(name, &other) == 0 &&
                (!status || (status->st_dev == other.st_dev && status->st_ino == other.st_ino));
    free(name);
    return same;
}

static int choose_target(struct backup *b, struct error *err)
{
    struct stat status = { .st_mode = S_IFREG };
    bool to_stdout = strcmp(b->file, "-") == 0, exists = !to_stdout && stat(b->file, &status) == 0;
    if (S_ISDIR(status.st_mode))
        return error_set(err, EISDIR, "%s is a folder; name a file in it", b->file);
    if (to_stdout && isatty(STDOUT_FILENO))
        return error_set(err, ERROR_USAGE,
                         "a backup is not text; name a file, or pipe it to a command");
    if (to_stdout || !S_ISREG(status.st_mode))
        return 0;
    if (exists &&
        (is_same_file(&status, b->database, "") || is_same_file(&status, b->database, "-wal") ||
         is_same_file(&status, b->database, "-shm")))
        return error_set(err, EINVAL, "%s is part of the store itself; name another file", b->file);
    b->target = realpath(b->file, NULL) ?: xasprintf("%s%s", *b->file == '/' ? "" : "./", b->file);
    /* SQLite would apply that log to the new file. */
    if (is_same_file(NULL, b->target, "-wal"))
        return error_set(err, EBUSY,
                         "%s is a database in use, for there is a %s-wal; name another file",
                         b->file, b->file);
    return 0;
}

static int make_folder(struct backup *b, struct error *err)
{
    char *folder = b->target
                       ? xasprintf("%s.partial-XXXXXX", b->target)
                       : xasprintf("%s/livegrind-backup-XXXXXX", getenv("TMPDIR") ?: "/var/tmp");
    if (!mkdtemp(folder)) {
        int rc = error_set(err, errno, "cannot write in %s: %m", dirname(folder));
        free(folder);
        return rc;
    }
    b->folder = folder;
    b->copy = xasprintf("%s/" PATHS_DATABASE, folder);
    return file_write(b->copy, O_TRUNC, FILE_PRIVATE, &(struct buffer){ 0 }, err);
}

/* Runs a statement, whose parameter may be `text`, and keeps its first value. */
static int execute(const char *path, const char *sql, const char *text, int64_t *value,
                   struct error *err)
{
    sqlite3 *db;
    sqlite3_stmt *statement = NULL;
    int rc = 0, code = sqlite3_open_v2(path, &db, SQLITE_OPEN_READONLY, NULL);
    sqlite3_busy_timeout(db, BUSY_TIMEOUT_MS);
    if (code == SQLITE_OK &&
        (code = sqlite3_prepare_v2(db, sql, -1, &statement, NULL)) == SQLITE_OK) {
        if (text)
            sqlite3_bind_text(statement, 1, text, -1, SQLITE_STATIC);
        code = sqlite3_step(statement);
    }
    if (code == SQLITE_ROW)
        *value = sqlite3_column_int64(statement, 0);
    else if (code != SQLITE_DONE)
        rc = error_set(err, EIO, "%s", sqlite3_errmsg(db));
    sqlite3_finalize(statement);
    sqlite3_close(db);
    return rc;
}

static int stream(int from, const char *file)
{
    int to = strcmp(file, "-") == 0 ? dup(STDOUT_FILENO) : open(file, O_WRONLY | O_CLOEXEC);
    int rc = to < 0 ? -errno : 0;
    struct buffer bytes = { 0 };
    buffer_reserve(&bytes, COPIED_AT_ONCE);
    for (ssize_t size; rc == 0 && (size = read(from, bytes.data, COPIED_AT_ONCE));) {
        bytes.size = size;
        rc = size < 0 ? -errno : file_write_fd(to, &bytes);
    }
    buffer_free(&bytes);
    if (to >= 0)
        close(to);
    return rc;
}

/* An earlier backup gives way only to a whole one that is on the disk. */
static int install(int copy, const struct backup *b)
{
    if (fsync(copy) < 0 || rename(b->copy, b->target) < 0)
        return -errno;
    char *parent = xstrdup(b->target);
    file_sync_folder(dirname(parent));
    free(parent);
    return 0;
}

static int deliver(struct backup *b, struct error *err)
{
    struct stat status = { 0 };
    int copy = open(b->copy, O_RDONLY | O_CLOEXEC);
    int rc = copy < 0 || fstat(copy, &status) < 0 ? -errno
             : b->target                          ? install(copy, b)
                                                  : stream(copy, b->file);
    b->bytes = status.st_size;
    if (copy >= 0)
        close(copy);
    return rc < 0 ? error_set(err, -rc, "cannot write %s: %s", b->file, strerror(-rc)) : 0;
}

/* SQLite's backup interface starts again at each write to the store. VACUUM INTO reads a snapshot.
 */
static int take(struct backup *b, struct error *err)
{
    flush_spool();
    progress_begin("copying the store");
    int rc = execute(b->database, "VACUUM INTO ?", b->copy, &b->profiles, err)
                 ?: execute(b->copy, "SELECT count(*) FROM profiles", NULL, &b->profiles, err);
    progress_end();
    return rc < 0 ? error_prefix(err, "cannot copy %s to %s", b->database,
                                 b->target ? b->file : b->folder)
                  : deliver(b, err);
}

static void announce(const struct backup *b, bool json)
{
    FILE *out = b->target ? stdout : stderr; /* the stream may be standard output */
    if (json) {
        cJSON *result = cJSON_CreateObject();
        json_add_string(result, "file", b->file);
        json_add_int(result, "profiles", b->profiles);
        json_add_int(result, "bytes", b->bytes);
        json_print(out, result);
        cJSON_Delete(result);
        return;
    }
    terminal_print(out, b->file, TERMINAL_UNLIMITED);
    fprintf(out, ": %s profile%s, %s\n", format_count(b->profiles).text,
            b->profiles == 1 ? "" : "s", format_bytes(b->bytes).text);
}

static int run(struct invocation *call, struct error *err)
{
    int rc = command_parse(call, NULL, err);
    if (rc < 0)
        return rc;
    struct backup b = { .file = call->operands.items[0] };
    rc = find_database(&b, err) ?: choose_target(&b, err) ?: make_folder(&b, err) ?: take(&b, err);
    if (b.folder) {
        unlink(b.copy);
        rmdir(b.folder);
    }
    if (rc == 0)
        announce(&b, call->json);
    free(b.database);
    free(b.target);
    free(b.folder);
    free(b.copy);
    return rc;
}

const struct command command_backup = {
    .name = "backup",
    .operands = "FILE",
    .summary = "copy the store to a file, while it is in use",
    .description =
        "The copy is a whole SQLite database as of one moment, and only you can read it. It "
        "replaces FILE once it is complete; - is standard output. To restore it, stop the "
        "daemon and put it in the place of livegrind.db.",
    .examples = "sudo livegrind backup /srv/backup/livegrind.db",
    .min_operands = 1,
    .max_operands = 1,
    .json = true,
    .run = run,
};
