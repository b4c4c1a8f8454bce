/* clickhouse_query.c - reading the ClickHouse store. The shards do the filtering. */
#include <errno.h>
#include <inttypes.h>

#include "daemon/store/clickhouse.h"
#include "daemon/store/row_binary.h"

#define BODIES_AT_ONCE 200

/* PREWHERE drops rows before their arrays are merged and joined, which is most of a query's work.
 * All versions of a row have the same labels, but for its tombstone, which must still hide it. */
static void add_labels(struct sql *sql, const struct filter *f)
{
    for (size_t i = 0; i < f->labels.count; i++) {
        sql_add(sql, i ? " AND" : " PREWHERE deleted = 1 OR");
        sql_text(sql, " has(label_keys, ", f->labels.items[i].key);
        sql_text(sql, ") AND label_values[indexOf(label_keys, ", f->labels.items[i].key);
        sql_text(sql, ")] = ", f->labels.items[i].value);
    }
}

void clickhouse_add_search(struct sql *sql, const struct store *store,
                           const struct store_query *query, const char *joined)
{
    const struct filter *f = &query->filter;
    sql_add(sql, " FROM");
    clickhouse_table(sql, store, "profiles", query->this_shard);
    sql_add(sql, " FINAL %s", joined);
    add_labels(sql, f);
    sql_add(sql, " WHERE deleted = 0");
    if (f->since_ns)
        sql_add(sql, " AND day >= %" PRId64, f->since_ns / DAY_NS);
    if (f->until_ns)
        sql_add(sql, " AND day <= %" PRId64, f->until_ns / DAY_NS);
    sql_conditions(sql, query, "end_ns");
}

static int list(struct store *store, const struct store_query *query, cJSON **rows,
                struct error *err)
{
    *rows = NULL;
    int rc = clickhouse_prepare(store, err);
    if (rc < 0)
        return rc;
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    sql_add(&sql, "SELECT " STORE_COLUMNS);
    clickhouse_add_search(&sql, store, query, "");
    sql_order(&sql, query, "end_ns", "stored_ns");
    return clickhouse_select(store, &sql, rows, err);
}

static int visit_outline(struct row_binary *in, bool with_traits, store_outline_visitor *visit,
                         void *context, struct error *err)
{
    struct store_outline outline = { 0 };
    const char *id = row_binary_text(in);
    outline.sampled = row_binary_int(in);
    outline.key = store_key_of(id, row_binary_int(in));
    outline.end_ns = row_binary_int(in);
    outline.stored_ns = row_binary_int(in);
    outline.size = row_binary_int(in);
    outline.owner = row_binary_int(in);
    for (int i = 0; with_traits && i < TRAITS; i++)
        outline.traits[i] = row_binary_text(in);
    return row_binary_check(in, err) ?: visit(context, &outline, err);
}

static int scan(struct store *store, const struct store_query *query, bool with_traits,
                store_outline_visitor *visit, void *context, struct error *err)
{
    int rc = clickhouse_prepare(store, err);
    if (rc < 0)
        return rc;
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    struct row_binary in = { 0 };
    sql_add(&sql, "SELECT id, toInt64(sampled), " STORE_NUMBERS "%s",
            with_traits ? ", " STORE_TRAITS : "");
    clickhouse_add_search(&sql, store, query, "");
    if (query->limit)
        sql_add(&sql, " LIMIT %" PRId64, query->limit);
    sql_add(&sql, " FORMAT RowBinary");
    for (rc = clickhouse_run(store, &sql, &in.bytes, err); rc == 0 && row_binary_more(&in);)
        rc = visit_outline(&in, with_traits, visit, context, err);
    buffer_free(&in.bytes);
    return rc;
}

int clickhouse_bodies(struct store *store, const char *table, const char *newest, const cJSON *rows,
                      store_body_visitor *visit, void *context, struct error *err)
{
    int missing = cJSON_GetArraySize(rows), rc = clickhouse_prepare(store, err);
    for (const cJSON *row = rows->child; row && rc == 0;) {
        struct sql sql = { .dialect = SQL_CLICKHOUSE };
        struct row_binary in = { 0 };
        sql_add(&sql, "SELECT id, body FROM");
        clickhouse_table(&sql, store, table, false);
        sql_add(&sql, " PREWHERE");
        row = clickhouse_ids(&sql, row, BODIES_AT_ONCE);
        sql_add(&sql, " WHERE body != '' ORDER BY id, %s DESC LIMIT 1 BY id FORMAT RowBinary",
                newest);
        for (rc = clickhouse_run(store, &sql, &in.bytes, err); rc == 0 && row_binary_more(&in);
             missing--) {
            const char *id = row_binary_text(&in);
            struct buffer body = row_binary_bytes(&in);
            rc = row_binary_check(&in, err) ?: visit(context, id, body.data, body.size, err);
        }
        buffer_free(&in.bytes);
    }
    if (rc == 0 && missing > 0)
        return error_set(err, EAGAIN, "a profile was summed or removed meanwhile; try again");
    return rc;
}

static int bodies(struct store *store, const cJSON *rows, store_body_visitor *visit, void *context,
                  struct error *err)
{
    return clickhouse_bodies(store, "bodies", "version", rows, visit, context, err);
}

static int hosts(struct store *store, int64_t since_ns, int64_t until_ns, cJSON **out,
                 struct error *err)
{
    int rc = clickhouse_prepare(store, err);
    if (rc < 0)
        return rc;
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    sql_add(&sql, "SELECT host, last_seen_ns FROM");
    clickhouse_table(&sql, store, "hosts", false);
    sql_add(&sql,
            " FINAL WHERE last_seen_ns >= %" PRId64 " AND last_seen_ns < %" PRId64 " ORDER BY host",
            since_ns, until_ns);
    return clickhouse_select(store, &sql, out, err);
}

static int aggregate(struct store *store, const char *expression, int64_t *value, struct error *err)
{
    int rc = clickhouse_prepare(store, err);
    if (rc < 0)
        return rc;
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    sql_add(&sql, "SELECT %s AS value", expression);
    clickhouse_add_search(&sql, store, &(struct store_query){ .owner = OWNER_ANY }, "");
    return clickhouse_select_value(store, &sql, value, err);
}

static int totals(struct store *store, struct store_totals *out, struct error *err)
{
    return aggregate(store, "count()", &out->profiles, err)
               ?: aggregate(store, "countIf(forwarded = 0)", &out->unforwarded, err);
}

static int size(struct store *store, int64_t *bytes, struct error *err)
{
    return aggregate(store, "sum(size)", bytes, err);
}

void clickhouse_add_queries(struct store *store)
{
    store->list = list;
    store->bodies = bodies;
    store->scan = scan;
    store->hosts = hosts;
    store->totals = totals;
    store->size = size;
}
