/* clickhouse_query.c - reading the ClickHouse store. The shards do the filtering and summing. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/varint.h"
#include "daemon/store/clickhouse.h"
#include "daemon/store/minor.h"

#define BODIES_AT_ONCE 200
#define MAX_UNLISTED 100000 /* more than a trend will open */

static void add_search(struct sql *sql, const struct store *store, const struct store_query *query)
{
    const struct filter *f = &query->filter;
    sql_add(sql, " FROM");
    clickhouse_table(sql, store, "profiles", query->this_shard);
    sql_add(sql, " FINAL WHERE deleted = 0");
    if (f->since_ns)
        sql_add(sql, " AND day >= %" PRId64, f->since_ns / DAY_NS);
    if (f->until_ns)
        sql_add(sql, " AND day <= %" PRId64, f->until_ns / DAY_NS);
    for (size_t i = 0; i < f->labels.count; i++) {
        sql_text(sql, " AND has(label_keys, ", f->labels.items[i].key);
        sql_text(sql, ") AND label_values[indexOf(label_keys, ", f->labels.items[i].key);
        sql_text(sql, ")] = ", f->labels.items[i].value);
    }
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
    add_search(&sql, store, query);
    sql_order(&sql, query, "end_ns", "stored_ns");
    return clickhouse_select(store, &sql, rows, err);
}

/* Moves *at past a RowBinary string, and returns it, or one without data if it is cut short. */
static struct buffer take_binary_string(const uint8_t **at, const uint8_t *end)
{
    uint64_t size;
    if (!varint_take(at, end, &size) || size > (uint64_t)(end - *at))
        return (struct buffer){ 0 };
    *at += size;
    return (struct buffer){ .data = (char *)*at - size, .size = size };
}

/* Returns how many it visited, or -errno. */
static int visit_bodies(struct buffer answer, store_body_visitor *visit, void *context,
                        struct error *err)
{
    int count = 0, rc = 0;
    const uint8_t *at = (uint8_t *)answer.data, *end = at + answer.size;
    for (; at < end && rc == 0; count++) {
        struct buffer id = take_binary_string(&at, end), body = take_binary_string(&at, end);
        if (!id.data || !body.data)
            return error_set(err, EIO, "ClickHouse's answer broke off");
        char *text = xasprintf("%.*s", (int)id.size, id.data);
        rc = visit(context, text, body.data, body.size, err);
        free(text);
    }
    return rc < 0 ? rc : count;
}

static int bodies(struct store *store, const cJSON *rows, store_body_visitor *visit, void *context,
                  struct error *err)
{
    int missing = cJSON_GetArraySize(rows), rc = clickhouse_prepare(store, err);
    for (const cJSON *row = rows->child; row && rc >= 0; missing -= rc) {
        struct sql sql = { .dialect = SQL_CLICKHOUSE };
        struct buffer answer;
        sql_add(&sql, "SELECT id, body FROM");
        clickhouse_table(&sql, store, "bodies", false);
        sql_add(&sql, " WHERE");
        row = clickhouse_ids(&sql, row, BODIES_AT_ONCE);
        sql_add(&sql, " ORDER BY id, version DESC LIMIT 1 BY id FORMAT RowBinary");
        rc = clickhouse_run(store, &sql, &answer, err) ?: visit_bodies(answer, visit, context, err);
        buffer_free(&answer);
    }
    if (rc >= 0 && missing > 0)
        return error_set(err, EAGAIN, "a profile was summed or removed meanwhile; try again");
    return rc < 0 ? rc : 0;
}

/* Starts a SELECT with `key`, the profile's group. `place` is where the main or the minor arrays
 * hold the function, or 0, and `its_calls`, `its_self` and `its_cost` are what they hold. */
static void begin_trend(struct sql *sql, const struct store_trend *t, bool minor)
{
    static const char *const groups[] = {
        [BY_HOST] = "host",
        [BY_SERVICE] = "service",
        [BY_BUILD] = "build",
        [BY_PROFILE] = "id",
        [BY_HOUR] = "intDiv(end_ns, 3600000000000)",
        [BY_DAY] = "day",
    };
    const char *kind = minor ? "minor" : "cost";
    if (minor)
        sql_add(sql, "WITH indexOf(minor_keys, toInt64(%" PRIu64 ")", minor_key(t->function));
    else
        sql_text(sql, "WITH indexOf(cost_names, ", t->function);
    sql_add(sql,
            ") AS place, %s_calls[place] AS its_calls, %s_self[place] AS its_self, "
            "%s_inclusive[place] AS its_cost SELECT ",
            kind, kind, kind);
    if (t->by == BY_LABEL) {
        sql_text(sql, "label_values[indexOf(label_keys, ", t->label);
        sql_add(sql, ")] AS key");
    } else {
        sql_add(sql, "toString(%s) AS key", groups[t->by]);
    }
}

static void add_moments(struct sql *sql, const char *name, const char *divisor)
{
    char *x = xasprintf("(its_cost / %s)", divisor);
    sql_add(sql,
            ", [toFloat64(countIf(%2$s > 0)), sumIf(%1$s, %2$s > 0), sumIf(%1$s * %1$s, %2$s > 0), "
            "minIf(%1$s, %2$s > 0), maxIf(%1$s, %2$s > 0)] AS %3$s",
            x, divisor, name);
    free(x);
}

static struct moments read_moments(const cJSON *array)
{
    double values[5];
    for (int i = 0; i < (int)COUNT_OF(values); i++) {
        const cJSON *item = cJSON_GetArrayItem(array, i);
        values[i] = cJSON_IsNumber(item) ? item->valuedouble : (double)json_int(item, 0);
    }
    return (struct moments){ values[0], values[1], values[2], values[3], values[4] };
}

static int tally_listed(struct store *store, const struct store_query *query,
                        const struct store_trend *t, bool minor, struct error *err)
{
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    cJSON *rows;
    begin_trend(&sql, t, minor);
    sql_add(&sql, ", event, sampled, count() AS members, min(end_ns) AS first_ns, "
                  "max(end_ns) AS last_ns, sum(its_calls) AS calls, "
                  "sum(its_self) AS self, sum(its_cost) AS inclusive, "
                  "sum(total) AS whole");
    add_moments(&sql, "per_call", "its_calls");
    add_moments(&sql, "share", "total");
    add_search(&sql, store, query);
    if (t->event)
        sql_text(&sql, " AND event = ", t->event);
    sql_add(&sql, " AND place > 0 GROUP BY key, event, sampled");
    int rc = clickhouse_select(store, &sql, &rows, err);
    for (const cJSON *row = rc == 0 ? rows->child : NULL; row; row = row->next) {
        struct store_tally tally = {
            .group = json_get_string(row, "key", ""),
            .event = json_get_string(row, "event", ""),
            .sampled = json_get_int(row, "sampled", 0),
            .profiles = json_get_int(row, "members", 0),
            .first_ns = json_get_int(row, "first_ns", 0),
            .last_ns = json_get_int(row, "last_ns", 0),
            .calls = json_get_int(row, "calls", 0),
            .self = json_get_int(row, "self", 0),
            .inclusive = json_get_int(row, "inclusive", 0),
            .total = json_get_int(row, "whole", 0),
            .per_call = read_moments(json_get(row, "per_call")),
            .share = read_moments(json_get(row, "share")),
        };
        t->on_tally(t->context, &tally);
    }
    cJSON_Delete(rows);
    return rc;
}

static int name_unlisted(struct store *store, const struct store_query *query,
                         const struct store_trend *t, bool minor, struct error *err)
{
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    cJSON *rows;
    begin_trend(&sql, t, minor);
    sql_add(&sql, ", id");
    add_search(&sql, store, query);
    sql_text(&sql, " AND event != ", t->event);
    sql_add(&sql, " AND place > 0 LIMIT %d", MAX_UNLISTED);
    int rc = clickhouse_select(store, &sql, &rows, err);
    for (const cJSON *row = rc == 0 ? rows->child : NULL; row && rc == 0; row = row->next)
        rc = t->on_unlisted(t->context, json_get_string(row, "id", ""),
                            json_get_string(row, "key", ""), err);
    cJSON_Delete(rows);
    return rc;
}

static int trend(struct store *store, const struct store_query *query, const struct store_trend *t,
                 struct error *err)
{
    int rc = clickhouse_prepare(store, err);
    for (int minor = false; minor <= true && rc == 0; minor++) {
        rc = tally_listed(store, query, t, minor, err);
        if (rc == 0 && t->event)
            rc = name_unlisted(store, query, t, minor, err);
    }
    return rc;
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
    cJSON *rows;
    sql_add(&sql, "SELECT %s AS value", expression);
    add_search(&sql, store, &(struct store_query){ .owner = OWNER_ANY });
    rc = clickhouse_select(store, &sql, &rows, err);
    *value = json_get_int(cJSON_GetArrayItem(rows, 0), "value", 0);
    cJSON_Delete(rows);
    return rc;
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
    store->trend = trend;
    store->hosts = hosts;
    store->totals = totals;
    store->size = size;
}
