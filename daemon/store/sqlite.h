/* sqlite.h - what the parts of the SQLite store share. The database is in WAL mode: one connection
 * writes, under a lock, and any number read beside it. */
#ifndef DAEMON_STORE_SQLITE_H
#define DAEMON_STORE_SQLITE_H

#include <sqlite3.h>
#include <uv.h>

#include "daemon/store/store.h"

struct sqlite_store {
    struct store store; /* first, so that one is the other */
    char *path;
    _Atomic bool ready;
    uv_mutex_t write_lock;
    sqlite3 *writer;
    uv_mutex_t readers_lock;
    VECTOR(sqlite3 *) idle_readers;
};

/* The error that `db` has just had, in words for the user. */
int sqlite_error(const struct sqlite_store *s, sqlite3 *db, struct error *err);

/* Calls visit, which returns 0 or -errno, for each row of a query on a reading connection. */
typedef int sqlite_visitor(void *context, sqlite3_stmt *row, struct error *err);
int sqlite_select(struct store *store, const char *sql, sqlite_visitor *visit, void *context,
                  struct error *err);
/* Fills in the operations that only read. */
void sqlite_add_queries(struct store *store);

#endif
