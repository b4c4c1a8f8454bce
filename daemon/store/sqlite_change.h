/* sqlite_change.h - a transaction on the SQLite store. Its first failure sticks, and every step
 * after it does nothing. */
#ifndef DAEMON_STORE_SQLITE_CHANGE_H
#define DAEMON_STORE_SQLITE_CHANGE_H

#include "daemon/store/sqlite.h"

struct change {
    struct sqlite_store *store;
    int rc;
    struct error *err;
};

/* Holds the write lock until change_commit(), which rolls back after a failure and returns it. */
struct change change_begin(struct store *store, struct error *err);
int change_commit(struct change *c);

void change_execute(struct change *c, const char *sql);
/* The writer keeps the statement, so `sql` must be one of a fixed few. */
sqlite3_stmt *change_prepare(struct change *c, const char *sql);
/* The same, with each :name in sql taken from row, which must outlast the statement's run. */
sqlite3_stmt *change_bind(struct change *c, const char *sql, const cJSON *row);
/* Moves to the next row. After the last it returns false, and the statement is ready for reuse. */
bool change_step(struct change *c, sqlite3_stmt *statement);
/* Returns the first column of the first row, or 0 if there is none. */
int64_t change_run(struct change *c, sqlite3_stmt *statement);
int64_t change_run_on(struct change *c, const char *sql, const cJSON *row);

#endif
