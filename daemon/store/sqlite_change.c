#include "daemon/store/sqlite_change.h"

#include <errno.h>
#include <string.h>

static void check(struct change *c, int code)
{
    if (c->rc == 0 && code != SQLITE_OK && code != SQLITE_DONE && code != SQLITE_ROW)
        c->rc = sqlite_error(c->store, c->store->writer, c->err);
}

struct change change_begin(struct store *store, struct error *err)
{
    struct change c = { (struct sqlite_store *)store, store->prepare(store, err), err };
    uv_mutex_lock(&c.store->write_lock);
    change_execute(&c, "BEGIN IMMEDIATE");
    return c;
}

int change_commit(struct change *c)
{
    change_execute(c, "COMMIT");
    if (c->rc < 0)
        sqlite3_exec(c->store->writer, "ROLLBACK", NULL, NULL, NULL);
    if (c->rc == -ENOSPC) /* lets the next change, perhaps a deletion, reuse the log's space */
        sqlite3_wal_checkpoint(c->store->writer, NULL);
    uv_mutex_unlock(&c->store->write_lock);
    return c->rc;
}

void change_execute(struct change *c, const char *sql)
{
    if (c->rc == 0)
        check(c, sqlite3_exec(c->store->writer, sql, NULL, NULL, NULL));
}

sqlite3_stmt *change_prepare(struct change *c, const char *sql)
{
    sqlite3_stmt *statement = NULL;
    while ((statement = sqlite3_next_stmt(c->store->writer, statement)))
        if (strcmp(sqlite3_sql(statement), sql) == 0)
            return statement;
    check(c, sqlite3_prepare_v3(c->store->writer, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement,
                                NULL));
    return statement;
}

sqlite3_stmt *change_bind(struct change *c, const char *sql, const cJSON *row)
{
    sqlite3_stmt *statement = change_prepare(c, sql);
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) {
        const cJSON *value = json_get(row, sqlite3_bind_parameter_name(statement, i) + 1);
        if (cJSON_IsString(value))
            sqlite3_bind_text(statement, i, value->valuestring, -1, SQLITE_STATIC);
        else
            sqlite3_bind_int64(statement, i, json_int(value, 0));
    }
    return statement;
}

bool change_step(struct change *c, sqlite3_stmt *statement)
{
    int code = c->rc == 0 ? sqlite3_step(statement) : SQLITE_DONE;
    check(c, code);
    if (code != SQLITE_ROW)
        sqlite3_reset(statement);
    return code == SQLITE_ROW;
}

int64_t change_run(struct change *c, sqlite3_stmt *statement)
{
    int64_t value = change_step(c, statement) ? sqlite3_column_int64(statement, 0) : 0;
    check(c, sqlite3_reset(statement));
    return value;
}

int64_t change_run_on(struct change *c, const char *sql, const cJSON *row)
{
    return change_run(c, change_bind(c, sql, row));
}
