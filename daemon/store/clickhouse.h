/* clickhouse.h - what the parts of the ClickHouse store share.
 *
 * It speaks HTTP to one server, and reaches the other shards through Distributed tables. Inserts
 * wait for their shard, and a query fails if any shard does, so no answer is ever partial. The SQL
 * is what both version 18.16 and current ones accept. */
#ifndef DAEMON_STORE_CLICKHOUSE_H
#define DAEMON_STORE_CLICKHOUSE_H

#include <uv.h>

#include "daemon/base/fetch.h"
#include "daemon/store/sql.h"

#define DAY_NS INT64_C(86400000000000)

struct clickhouse_store {
    struct store store; /* first, so that one is the other */
    char *url, *immediate_url, *public_url;
    uv_mutex_t setup_lock;
    _Atomic bool ready, sharded;
    uv_mutex_t fetchers_lock;
    VECTOR(struct fetcher *) idle_fetchers;
    _Atomic bool defers_inserts; /* the server can, unless immediate_url tells it not to */
    _Atomic int64_t next_tidy_ns;
};

/* Creates or migrates the tables, if that has not been done. */
int clickhouse_prepare(struct store *store, struct error *err);
/* Appends the name of the table that holds all shards' rows, or this shard's. Comes after
 * clickhouse_prepare(). */
void clickhouse_table(struct sql *sql, const struct store *store, const char *name,
                      bool this_shard);
/* These send a statement, and free it. `out` may be NULL; the caller frees it, also after a
 * failure. */
int clickhouse_run(struct store *store, struct sql *sql, struct buffer *out, struct error *err);
/* *rows is an array of objects, or NULL after a failure. */
int clickhouse_select(struct store *store, struct sql *sql, cJSON **rows, struct error *err);

/* Appends "id IN (...)" for up to `limit` rows from `row` on, and returns the row after them. */
const cJSON *clickhouse_ids(struct sql *sql, const cJSON *row, size_t limit);

/* Appends FROM and a WHERE for the query, with `joined` between them. */
void clickhouse_add_search(struct sql *sql, const struct store *store,
                           const struct store_query *query, const char *joined);
/* Sends a SELECT whose one row has an integer called `value`. */
int clickhouse_select_value(struct store *store, struct sql *sql, int64_t *value,
                            struct error *err);
/* Visits the bodies of these rows in a table, which `newest` orders where an id has several. */
int clickhouse_bodies(struct store *store, const char *table, const char *newest, const cJSON *rows,
                      store_body_visitor *visit, void *context, struct error *err);

/* Each fills in its operations. */
void clickhouse_add_figures(struct store *store);
void clickhouse_add_subtotals(struct store *store);
void clickhouse_add_tidying(struct store *store);
void clickhouse_add_changes(struct store *store);
void clickhouse_add_queries(struct store *store);

#endif
