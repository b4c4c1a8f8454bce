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
    _Atomic bool untidy; /* something was removed since tidy() */
    uv_mutex_t write_lock;
    sqlite3 *writer;
    uv_mutex_t readers_lock;
    VECTOR(sqlite3 *) idle_readers;
};

/* The error that `db` has just had, in words for the user. */
int sqlite_error(const struct sqlite_store *s, sqlite3 *db, struct error *err);

/* A reading connection, which sees the store at one moment until it is given back. */
int sqlite_borrow_reader(struct store *store, sqlite3 **db, struct error *err);
/* Accepts NULL. Closes the connection if the work on it failed. */
void sqlite_return_reader(struct store *store, sqlite3 *db, bool failed);

/* Calls visit, which returns 0 or -errno, for each row of a query on a reading connection. */
typedef int sqlite_visitor(void *context, sqlite3_stmt *row, struct error *err);
int sqlite_select(struct store *store, const char *sql, sqlite_visitor *visit, void *context,
                  struct error *err);
/* The same on a borrowed one. */
int sqlite_select_on(struct store *store, sqlite3 *db, const char *sql, sqlite_visitor *visit,
                     void *context, struct error *err);
/* Gives each row as a JSON object. The caller owns *out, which is NULL after a failure. */
int sqlite_select_objects(struct store *store, const char *sql, cJSON **out, struct error *err);

/* These two are borrowed from the row. */
static inline const char *sqlite_text(sqlite3_stmt *row, int column)
{
    return (const char *)sqlite3_column_text(row, column) ?: "";
}

static inline struct buffer sqlite_blob(sqlite3_stmt *row, int column)
{
    char *data = (char *)sqlite3_column_blob(row, column) ?: "";
    return (struct buffer){ .data = data, .size = sqlite3_column_bytes(row, column) };
}

/* From three columns: calls, self and inclusive. */
static inline struct store_cost sqlite_cost(sqlite3_stmt *row, int column)
{
    return (struct store_cost){ NULL, sqlite3_column_int64(row, column),
                                sqlite3_column_int64(row, column + 1),
                                sqlite3_column_int64(row, column + 2) };
}

/* Appends FROM, with the profiles as p, and a WHERE for the query. */
void sqlite_add_search(struct sql *sql, struct store *store, const struct store_query *query);
/* Visits the bodies that `select` gives, as id and body, for the ids of these rows. */
int sqlite_bodies(struct store *store, const char *select, const cJSON *rows,
                  store_body_visitor *visit, void *context, struct error *err);

/* In subtotal_costs, the function whose row shows that a subtotal has its members' costs. */
#define COSTS_PRESENT (-1)

/* Each fills in its operations. */
void sqlite_add_queries(struct store *store);
void sqlite_add_figures(struct store *store);
void sqlite_add_subtotals(struct store *store);

#endif
