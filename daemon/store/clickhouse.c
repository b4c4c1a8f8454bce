/* clickhouse.c - the ClickHouse store: reaching the server, and setting up its tables. */
#include "daemon/store/clickhouse.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/base/log.h"

#define HTTP_OK 200
#define PATIENCE_SECONDS 120
#define MAX_IDLE_FETCHERS 8
#define CLUSTER "livegrind"

/* Without wait_end_of_query, a failure in mid-answer would come with status 200. */
#define SETTINGS                                                                       \
    "wait_end_of_query=1&skip_unavailable_shards=0&insert_distributed_sync=1"          \
    "&connect_timeout_with_failover_ms=2000&output_format_json_quote_64bit_integers=0" \
    "&max_query_size=8388608&max_ast_elements=1000000"

static const char *const migrations[] = {
#include "migrations/clickhouse.inc"
};

static const char *const tables[] = { "profiles", "bodies", "hosts", "subtotals" };

static struct fetcher *borrow_fetcher(struct clickhouse_store *s)
{
    uv_mutex_lock(&s->fetchers_lock);
    struct fetcher *f =
        s->idle_fetchers.count ? s->idle_fetchers.items[--s->idle_fetchers.count] : fetcher_new();
    uv_mutex_unlock(&s->fetchers_lock);
    return f;
}

static void return_fetcher(struct clickhouse_store *s, struct fetcher *f)
{
    uv_mutex_lock(&s->fetchers_lock);
    if (s->idle_fetchers.count < MAX_IDLE_FETCHERS)
        vector_push(&s->idle_fetchers, f);
    else
        fetcher_free(f);
    uv_mutex_unlock(&s->fetchers_lock);
}

/* The server's message starts "Code: N". */
static int explain_refusal(const struct clickhouse_store *s, char *message, struct error *err)
{
    enum { DUPLICATE_COLUMN = 15, ILLEGAL_COLUMN = 44, UNKNOWN_TABLE = 60, UNKNOWN_DATABASE = 81 };
    static const long unreachable[] = { 32, 209, 210, 279 };
    long code = strncmp(message, "Code: ", 6) == 0 ? strtol(message + 6, NULL, 10) : 0;
    for (char *end = message; (end = strchr(end, '\n'));)
        *end = ' ';
    for (size_t i = 0; i < COUNT_OF(unreachable); i++)
        if (code == unreachable[i])
            return error_set(
                err, EIO,
                "a ClickHouse shard is down, so nothing is answered or stored in part; "
                "try again when it is back (%.400s)",
                message);
    if (code == UNKNOWN_TABLE || code == UNKNOWN_DATABASE)
        return error_set(
            err, EIO,
            "a ClickHouse shard lacks livegrind's tables; start or upgrade a hub whose store is "
            "that shard (%.400s)",
            message);
    return error_set(err, code == DUPLICATE_COLUMN || code == ILLEGAL_COLUMN ? EEXIST : EIO,
                     "ClickHouse at %s failed: %.600s", s->public_url, message);
}

int clickhouse_run(struct store *store, struct sql *sql, struct buffer *out, struct error *err)
{
    struct clickhouse_store *s = (struct clickhouse_store *)store;
    struct fetch_request request = { .url = s->defers_inserts ? s->immediate_url : s->url,
                                     .body = &sql->text,
                                     .patience_seconds = PATIENCE_SECONDS };
    struct fetch_response response;
    struct error cause;
    struct fetcher *f = borrow_fetcher(s);
    int rc = fetch(f, &request, &response, &cause);
    return_fetcher(s, f);
    if (rc < 0)
        rc = error_set(err, EIO, "the ClickHouse shard at %s is down: %s", s->public_url,
                       cause.message);
    else if (response.status != HTTP_OK)
        rc = explain_refusal(s, response.body.data, err);
    if (out)
        *out = response.body;
    else
        buffer_free(&response.body);
    buffer_free(&sql->text);
    return rc;
}

int clickhouse_select(struct store *store, struct sql *sql, cJSON **rows, struct error *err)
{
    struct buffer text;
    sql_add(sql, " FORMAT JSONEachRow");
    int rc = clickhouse_run(store, sql, &text, err);
    *rows = cJSON_CreateArray();
    for (const char *line = text.data; rc == 0 && *line;) {
        const char *end = strchrnul(line, '\n');
        cJSON *row;
        if (json_parse(line, end - line, &row, NULL) < 0)
            rc = error_set(err, EIO, "ClickHouse's answer broke off: %.400s", line);
        cJSON_AddItemToArray(*rows, row);
        line = *end ? end + 1 : end;
    }
    buffer_free(&text);
    if (rc < 0) {
        cJSON_Delete(*rows);
        *rows = NULL;
    }
    return rc;
}

int clickhouse_select_value(struct store *store, struct sql *sql, int64_t *value, struct error *err)
{
    cJSON *rows;
    int rc = clickhouse_select(store, sql, &rows, err);
    *value = json_get_int(cJSON_GetArrayItem(rows, 0), "value", 0);
    cJSON_Delete(rows);
    return rc;
}

void clickhouse_table(struct sql *sql, const struct store *store, const char *name, bool this_shard)
{
    bool distributed = ((const struct clickhouse_store *)store)->sharded && !this_shard;
    sql_add(sql, " livegrind.%s%s", name, distributed ? "" : "_local");
}

const cJSON *clickhouse_ids(struct sql *sql, const cJSON *row, size_t limit)
{
    for (size_t count = 0; row && count < limit; row = row->next)
        sql_text(sql, count++ ? "," : " id IN (", json_get_string(row, "id", ""));
    sql_add(sql, ")");
    return row;
}

static int run_script(struct store *store, const char *script, struct error *err)
{
    int rc = 0;
    for (const char *end; rc == 0 && (end = strstr(script, ";\n")); script = end + 2) {
        struct sql sql = { .dialect = SQL_CLICKHOUSE };
        sql_add(&sql, "%.*s", (int)(end - script), script);
        bool adds_column = strstr(sql.text.data, " ADD COLUMN ");
        rc = clickhouse_run(store, &sql, NULL, err);
        if (adds_column && rc == -EEXIST) /* version 18.16 has no IF NOT EXISTS for it */
            rc = 0;
    }
    return rc;
}

static int migrate(struct store *store, struct error *err)
{
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    int64_t version;
    int rc = run_script(store,
                        "CREATE DATABASE IF NOT EXISTS livegrind;\n"
                        "CREATE TABLE IF NOT EXISTS livegrind.migrations (version Int64) "
                        "ENGINE = MergeTree() ORDER BY version;\n",
                        err);
    if (rc < 0)
        return rc;
    sql_add(&sql, "SELECT max(version) AS value FROM livegrind.migrations");
    rc = clickhouse_select_value(store, &sql, &version, err);
    if (version < 0 || version > (int64_t)COUNT_OF(migrations))
        return error_set(err, EIO,
                         "the ClickHouse tables have layout %" PRId64 " and this release knows up "
                         "to %zu; upgrade this hub",
                         version, COUNT_OF(migrations));
    for (; rc == 0 && version < (int64_t)COUNT_OF(migrations); version++) {
        char *script = xasprintf("%sINSERT INTO livegrind.migrations VALUES (%" PRId64 ");\n",
                                 migrations[version], version + 1);
        rc = run_script(store, script, err);
        free(script);
    }
    return rc;
}

/* By default ClickHouse acknowledges an insert that a power cut would lose, and replaces synced
 * parts by merged ones that are not. A server that has no settings for that can only be warned of.
 * They are no migration, because the server may be upgraded after the tables are made. */
static int make_durable(struct clickhouse_store *s, struct error *err)
{
    static const char *const irreplaceable[] = { "profiles_local", "bodies_local" };
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    int64_t can_sync, can_defer = 0;
    sql_add(&sql, "SELECT count() AS value FROM system.merge_tree_settings WHERE name = "
                  "'fsync_after_insert'");
    int rc = clickhouse_select_value(&s->store, &sql, &can_sync, err);
    if (rc == 0 && !can_sync)
        log_line(
            "the ClickHouse at %s is too old to sync what it stores, so a power cut can lose the "
            "latest uploads; upgrade it",
            s->public_url);
    for (size_t i = 0; i < COUNT_OF(irreplaceable) && can_sync && rc == 0; i++) {
        sql_add(&sql,
                "ALTER TABLE livegrind.%s MODIFY SETTING fsync_after_insert = 1, "
                "fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1",
                irreplaceable[i]);
        rc = clickhouse_run(&s->store, &sql, NULL, err);
    }
    if (rc < 0)
        return rc;
    sql_add(&sql, "SELECT count() AS value FROM system.settings WHERE name = 'async_insert'");
    rc = clickhouse_select_value(&s->store, &sql, &can_defer, err);
    s->defers_inserts = can_defer;
    return rc;
}

/* Taking a shard for the whole would give partial answers, so a lone cluster of several shards is
 * used whatever its name. Those that ClickHouse ships as examples do not count. */
static int distribute(struct clickhouse_store *s, struct error *err)
{
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    cJSON *clusters;
    sql_add(&sql, "SELECT cluster FROM system.clusters WHERE cluster = '" CLUSTER "' OR "
                  "(shard_num > 1 AND substring(cluster, 1, 5) != 'test_') "
                  "GROUP BY cluster ORDER BY cluster != '" CLUSTER "'");
    int rc = clickhouse_select(&s->store, &sql, &clusters, err);
    const char *name = json_get_string(cJSON_GetArrayItem(clusters, 0), "cluster", NULL);
    if (name && strcmp(name, CLUSTER) != 0 && cJSON_GetArraySize(clusters) > 1)
        rc = error_set(err, EIO, "ClickHouse has several clusters; name the one to use " CLUSTER);
    for (size_t i = 0; i < COUNT_OF(tables) && name && rc == 0; i++) {
        sql_add(&sql, "CREATE TABLE IF NOT EXISTS livegrind.%s AS livegrind.%s_local ENGINE = ",
                tables[i], tables[i]);
        sql_text(&sql, "Distributed(", name);
        sql_add(&sql, ", 'livegrind', '%s_local', cityHash64(host))", tables[i]);
        rc = clickhouse_run(&s->store, &sql, NULL, err);
    }
    s->sharded = name != NULL;
    cJSON_Delete(clusters);
    return rc;
}

int clickhouse_prepare(struct store *store, struct error *err)
{
    struct clickhouse_store *s = (struct clickhouse_store *)store;
    uv_mutex_lock(&s->setup_lock);
    int rc = s->ready ? 0 : migrate(store, err) ?: make_durable(s, err) ?: distribute(s, err);
    s->ready = rc == 0;
    uv_mutex_unlock(&s->setup_lock);
    return rc;
}

static void close_store(struct store *store)
{
    struct clickhouse_store *s = (struct clickhouse_store *)store;
    for (size_t i = 0; i < s->idle_fetchers.count; i++)
        fetcher_free(s->idle_fetchers.items[i]);
    vector_free(&s->idle_fetchers);
    uv_mutex_destroy(&s->setup_lock);
    uv_mutex_destroy(&s->fetchers_lock);
    free(s->url);
    free(s->immediate_url);
    free(s->public_url);
    free(s);
}

struct store *store_open_clickhouse(const char *url)
{
    struct clickhouse_store *s = xcalloc(1, sizeof *s);
    s->store = (struct store){ .prepare = clickhouse_prepare, .close = close_store };
    clickhouse_add_changes(&s->store);
    clickhouse_add_queries(&s->store);
    clickhouse_add_figures(&s->store);
    clickhouse_add_subtotals(&s->store);
    clickhouse_add_tidying(&s->store);
    s->url = xasprintf("%s%c" SETTINGS, url, strchr(url, '?') ? '&' : '?');
    s->immediate_url = xasprintf("%s&async_insert=0", s->url);
    s->public_url = fetch_public_url(url);
    uv_mutex_init(&s->setup_lock);
    uv_mutex_init(&s->fetchers_lock);
    return &s->store;
}
