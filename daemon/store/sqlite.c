/* sqlite.c - the SQLite store: opening, migrating and changing it. */
#include "daemon/store/sqlite.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/fault.h"
#include "daemon/store/minor.h"
#include "daemon/store/sqlite_change.h"

#define BUSY_TIMEOUT_MS 10000
#define MAX_IDLE_READERS 2

static const char *const migrations[] = {
#include "migrations/sqlite.inc"
};

static int set_up(struct store *store, struct error *err);

static bool is_full(const struct sqlite_store *s, sqlite3 *db)
{
    struct statvfs disk;
    int code = sqlite3_errcode(db) & 0xff;
    return code == SQLITE_FULL || ((code == SQLITE_IOERR || code == SQLITE_CANTOPEN) &&
                                   statvfs(s->path, &disk) == 0 && disk.f_bavail < 16);
}

int sqlite_error(const struct sqlite_store *s, sqlite3 *db, struct error *err)
{
    int code = sqlite3_errcode(db) & 0xff, cause = sqlite3_system_errno(db);
    if (is_full(s, db))
        return error_set(err, ENOSPC, "no space left on the disk of %s; free some", s->path);
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB)
        return error_set(err, EIO, "%s: %s; restore it from a backup, or move it away", s->path,
                         sqlite3_errmsg(db));
    if (code == SQLITE_IOERR && cause)
        return error_set(err, EIO, "%s: %s (%s)", s->path, sqlite3_errmsg(db), strerror(cause));
    return error_set(err, EIO, "%s: %s", s->path, sqlite3_errmsg(db));
}

static int connect_to(struct sqlite_store *s, int flags, sqlite3 **out, struct error *err)
{
    int rc = 0;
    if (sqlite3_open_v2(s->path, out, flags | SQLITE_OPEN_NOMUTEX, NULL) != SQLITE_OK)
        rc = sqlite_error(s, *out, err);
    sqlite3_busy_timeout(*out, BUSY_TIMEOUT_MS);
    return rc;
}

int sqlite_select_on(struct store *store, sqlite3 *db, const char *sql, sqlite_visitor *visit,
                     void *context, struct error *err)
{
    struct sqlite_store *s = (struct sqlite_store *)store;
    sqlite3_stmt *statement;
    int rc = 0, code = sqlite3_prepare_v2(db, sql, -1, &statement, NULL);
    while (statement && rc == 0 && (code = sqlite3_step(statement)) == SQLITE_ROW)
        rc = visit(context, statement, err);
    if (rc == 0 && code != SQLITE_DONE)
        rc = sqlite_error(s, db, err);
    sqlite3_finalize(statement);
    return rc;
}

int sqlite_borrow_reader(struct store *store, sqlite3 **db, struct error *err)
{
    struct sqlite_store *s = (struct sqlite_store *)store;
    *db = NULL;
    int rc = set_up(store, err);
    if (rc < 0)
        return rc;
    uv_mutex_lock(&s->readers_lock);
    if (s->idle_readers.count)
        *db = s->idle_readers.items[--s->idle_readers.count];
    uv_mutex_unlock(&s->readers_lock);
    if (!*db && (rc = connect_to(s, SQLITE_OPEN_READONLY, db, err)) < 0)
        return rc;
    return sqlite3_exec(*db, "BEGIN", NULL, NULL, NULL) ? sqlite_error(s, *db, err) : 0;
}

void sqlite_return_reader(struct store *store, sqlite3 *db, bool failed)
{
    struct sqlite_store *s = (struct sqlite_store *)store;
    if (!db)
        return;
    sqlite3_exec(db, "ROLLBACK", NULL, NULL, NULL);
    sqlite3_db_release_memory(db); /* the kernel caches the same pages */
    uv_mutex_lock(&s->readers_lock);
    bool keep = !failed && s->idle_readers.count < MAX_IDLE_READERS;
    if (keep)
        vector_push(&s->idle_readers, db);
    uv_mutex_unlock(&s->readers_lock);
    if (!keep)
        sqlite3_close(db);
}

int sqlite_select(struct store *store, const char *sql, sqlite_visitor *visit, void *context,
                  struct error *err)
{
    sqlite3 *db;
    int rc = sqlite_borrow_reader(store, &db, err)
                 ?: sqlite_select_on(store, db, sql, visit, context, err);
    sqlite_return_reader(store, db, rc < 0);
    return rc;
}

static int64_t function_number(struct change *c, const char *name)
{
    sqlite3_stmt *statement = change_prepare(c, "SELECT id FROM functions WHERE name = ?");
    sqlite3_bind_text(statement, 1, name, -1, SQLITE_STATIC);
    int64_t number = change_run(c, statement);
    if (number)
        return number;
    statement = change_prepare(c, "INSERT INTO functions (name) VALUES (?) RETURNING id");
    sqlite3_bind_text(statement, 1, name, -1, SQLITE_STATIC);
    return change_run(c, statement);
}

static void insert_contents(struct change *c, const struct store_entry *entry, int64_t profile)
{
    struct buffer listed = { 0 }, minor = { 0 };
    buffer_printf(&listed, "[");
    sqlite3_stmt *statement = change_prepare(c, "INSERT INTO costs VALUES (?, ?, ?, ?, ?)");
    for (size_t i = 0; i < entry->listed; i++) {
        const struct store_cost *cost = &entry->costs.items[i];
        int64_t values[] = { function_number(c, cost->name), profile, cost->calls, cost->self,
                             cost->inclusive };
        for (int column = 0; column < (int)COUNT_OF(values); column++)
            sqlite3_bind_int64(statement, column + 1, values[column]);
        change_run(c, statement);
        buffer_printf(&listed, "%s%" PRId64, i ? "," : "", values[0]);
    }
    buffer_printf(&listed, "]");

    minor_pack(entry, &minor);
    statement = change_prepare(c, "INSERT INTO minor_costs VALUES (?, ?)");
    sqlite3_bind_int64(statement, 1, profile);
    sqlite3_bind_blob64(statement, 2, minor.data ?: "", minor.size, SQLITE_STATIC);
    change_run(c, statement);

    statement = change_prepare(c, "INSERT INTO bodies VALUES (?, ?, ?)");
    sqlite3_bind_int64(statement, 1, profile);
    sqlite3_bind_text(statement, 2, listed.data, -1, SQLITE_STATIC);
    sqlite3_bind_blob64(statement, 3, entry->body->data, entry->body->size, SQLITE_STATIC);
    change_run(c, statement);
    buffer_free(&listed);
    buffer_free(&minor);
}

static void insert(struct change *c, const struct store_entry *entry)
{
    change_run_on(
        c,
        "INSERT INTO profiles (" STORE_COLUMNS ") VALUES (:id, :stored_ns, :owner, :host, "
        ":service, :build, :labels, :command, :note, :trigger, :engine, :sampled, :start_ns, "
        ":end_ns, :wall_ns, :user_ns, :system_ns, :event, :total, :totals, :pinned, "
        ":forwarded, :period, :summed, :size, :incomplete)",
        entry->row);
    insert_contents(c, entry, json_get_int(entry->row, "stored_ns", 0));
}

static int put(struct store *store, struct store_entry *const *entries, size_t count,
               struct error *err)
{
    struct change c = change_begin(store, err);
    for (size_t i = 0; i < count; i++)
        if (!change_run_on(&c,
                           "SELECT 1 FROM profiles WHERE id = :id "
                           "UNION ALL SELECT 1 FROM removed WHERE id = :id",
                           entries[i]->row))
            insert(&c, entries[i]);
    fault_point("store-before-commit");
    return change_commit(&c);
}

static int mark(struct store *store, const cJSON *rows, const char *column, int64_t value,
                struct error *err)
{
    struct change c = change_begin(store, err);
    char *sql = xasprintf("UPDATE profiles SET %s = %" PRId64 " WHERE id = :id", column, value);
    for (const cJSON *row = rows->child; row; row = row->next)
        change_run_on(&c, sql, row);
    free(sql);
    return change_commit(&c);
}

static int replace(struct store *store, const cJSON *rows, struct store_entry *sum,
                   struct error *err)
{
    struct change c = change_begin(store, err);
    for (const cJSON *row = rows->child; row && c.rc == 0; row = row->next)
        if (!change_run_on(&c, "DELETE FROM profiles WHERE id = :id AND NOT pinned RETURNING 1",
                           row) &&
            c.rc == 0)
            c.rc = error_set(err, EAGAIN, "a profile was pinned or removed meanwhile; try again");
    if (sum)
        insert(&c, sum);
    c.store->untidy = true;
    return change_commit(&c);
}

static int saw_hosts(struct store *store, const cJSON *times, struct error *err)
{
    struct change c = change_begin(store, err);
    sqlite3_stmt *statement =
        change_prepare(&c, "INSERT INTO hosts VALUES (?1, ?2) "
                           "ON CONFLICT DO UPDATE SET last_seen_ns = max(last_seen_ns, ?2)");
    for (const cJSON *time = times->child; time; time = time->next) {
        sqlite3_bind_text(statement, 1, time->string, -1, SQLITE_STATIC);
        sqlite3_bind_int64(statement, 2, json_int(time, 0));
        change_run(&c, statement);
    }
    return change_commit(&c);
}

static int tidy(struct store *store, bool urgent, struct error *err)
{
    struct sqlite_store *s = (struct sqlite_store *)store;
    (void)urgent;
    if (!atomic_exchange(&s->untidy, false))
        return 0;
    struct change c = change_begin(store, err);
    sqlite3_stmt *statement = change_prepare(&c, "DELETE FROM removed WHERE removed_ns < ?");
    sqlite3_bind_int64(statement, 1, clock_ns(CLOCK_REALTIME) - REMEMBER_REMOVED_NS);
    change_run(&c, statement);
    statement = change_prepare(&c, "DELETE FROM slots WHERE profiles = 0 AND removed_ns < ?");
    sqlite3_bind_int64(statement, 1, clock_ns(CLOCK_REALTIME) - REMEMBER_REMOVED_NS);
    change_run(&c, statement);
    change_execute(
        &c, "DELETE FROM functions WHERE NOT EXISTS (SELECT 1 FROM costs WHERE function = id);"
            "PRAGMA incremental_vacuum");
    change_execute(&c,
                   "COMMIT; PRAGMA wal_checkpoint; BEGIN"); /* the file shrinks at a checkpoint */
    return change_commit(&c);
}

/* The version is read inside the transaction, so two daemons on one file cannot both migrate it. */
static void migrate(struct change *c)
{
    change_execute(c, "BEGIN IMMEDIATE");
    int64_t version = change_run(c, change_prepare(c, "PRAGMA user_version"));
    if (version < 0 || version > (int64_t)COUNT_OF(migrations))
        c->rc = error_set(c->err, ENOTSUP,
                          "%s has layout %" PRId64 " and this release knows up to %zu; use the "
                          "newer livegrind that wrote it",
                          c->store->path, version, COUNT_OF(migrations));
    for (; c->rc == 0 && version < (int64_t)COUNT_OF(migrations); version++) {
        char *sql =
            xasprintf("%s PRAGMA user_version = %" PRId64, migrations[version], version + 1);
        change_execute(c, sql);
        free(sql);
    }
}

static int set_up(struct store *store, struct error *err)
{
    struct sqlite_store *s = (struct sqlite_store *)store;
    if (s->ready)
        return 0;
    struct change c = { s, 0, err };
    uv_mutex_lock(&s->write_lock);
    if (!s->writer)
        c.rc = connect_to(s, SQLITE_OPEN_READWRITE, &s->writer, err);
    if (change_run(&c, change_prepare(&c, "PRAGMA page_count")) == 0)
        change_execute(&c, "PRAGMA auto_vacuum = INCREMENTAL");
    change_execute(
        &c, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;"
            "PRAGMA journal_size_limit = 8388608");
    /* Some builds overwrite freed pages, which would make the log as large as a dropped table. */
    bool overwrites = change_run(&c, change_prepare(&c, "PRAGMA secure_delete")) == 1;
    change_execute(&c, "PRAGMA secure_delete = FAST");
    migrate(&c);
    if (overwrites)
        sqlite3_exec(s->writer, "PRAGMA secure_delete = ON", NULL, NULL, NULL);
    int rc = change_commit(&c);
    if (rc == 0)
        s->ready = true;
    return rc;
}

static void close_store(struct store *store)
{
    struct sqlite_store *s = (struct sqlite_store *)store;
    for (size_t i = 0; i < s->idle_readers.count; i++)
        sqlite3_close(s->idle_readers.items[i]);
    for (sqlite3_stmt *statement; s->writer && (statement = sqlite3_next_stmt(s->writer, NULL));)
        sqlite3_finalize(statement);
    sqlite3_close(s->writer); /* last, so that it folds the log into the database */
    uv_mutex_destroy(&s->write_lock);
    uv_mutex_destroy(&s->readers_lock);
    vector_free(&s->idle_readers);
    free(s->path);
    free(s);
}

int store_open_sqlite(const char *path, struct store **out, struct error *err)
{
    /* SQLite would let everyone read it. Its log files take the mode of this one. */
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_set(err, errno, "cannot open %s: %m", path);
    close(fd);

    struct sqlite_store *s = xcalloc(1, sizeof *s);
    s->store = (struct store){ .prepare = set_up,
                               .put = put,
                               .mark = mark,
                               .replace = replace,
                               .saw_hosts = saw_hosts,
                               .tidy = tidy,
                               .close = close_store };
    sqlite_add_queries(&s->store);
    sqlite_add_figures(&s->store);
    sqlite_add_subtotals(&s->store);
    s->path = xstrdup(path);
    uv_mutex_init(&s->write_lock);
    uv_mutex_init(&s->readers_lock);

    /* A full disk must not keep the daemon from starting, or nobody could switch a target off. */
    int rc = set_up(&s->store, err);
    if (rc < 0 && rc != -ENOSPC) {
        close_store(&s->store);
        return rc;
    }
    *out = &s->store;
    return 0;
}
