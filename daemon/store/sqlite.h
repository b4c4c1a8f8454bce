/* sqlite.h - what the parts of the SQLite store share. The database is in WAL mode: one connection
 * writes, under a lock, and any number read beside it. */
#ifndef DAEMON_STORE_SQLITE_H
#define DAEMON_STORE_SQLITE_H

#include <sqlite3.h>
#include <uv.h>

#include "daemon/store/sql.h"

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
/* The same for several queries, up to one without sql, which all see the store at one moment. */
struct sqlite_read {
    const char *sql;
    sqlite_visitor *visit;
};
int sqlite_select_all(struct store *store, const struct sqlite_read *reads, void *context,
                      struct error *err);
/* Gives each row as a JSON object. The caller owns *out, which is NULL after a failure. */
int sqlite_select_objects(struct store *store, const char *sql, cJSON **out, struct error *err);

/* These three are borrowed from the row. */
static inline const char *sqlite_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column) ?: "";
}

static inline struct buffer sqlite_blob(sqlite3_stmt *row, int column)
{
    char *data = (char *)sqlite3_column_blob(row, column) ?: "";
    return (struct buffer){ .data = data, .size = sqlite3_column_bytes(row, column) };
}

/* A blob that is sure to be followed by a NUL. */
static inline struct buffer sqlite_string(sqlite3_stmt *row, int column)
{
    char *data = (char *)sqlite_text(row, column);
    return (struct buffer){ .data = data, .size = sqlite3_column_bytes(row, column) };
}

/* Appends FROM, with the profiles as p, then `joined`, and a WHERE for the query. They are found
 * through `index`, or if that is NULL in the quickest way. */
void sqlite_add_search(struct sql *sql, struct store *store, const struct store_query *query,
                       const char *index, const char *joined);

/* The store's operations that are not in sqlite.c. */
void sqlite_add_queries(struct store *store);
int sqlite_trend(struct store *store, const struct store_query *query, const struct store_trend *t,
                 struct error *err);
int sqlite_pack(struct store *store, struct error *err);

#endif
