/* clickhouse_query.c - reading the ClickHouse store. The shards do the filtering and summing. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/store/clickhouse.h"
#include "daemon/store/names.h"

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

/* Moves `rest` past a RowBinary string, and returns it, or one without data if it is cut short. */
static struct buffer take_binary_string(struct buffer *rest)
{
    uint64_t size = 0;
    for (int shift = 0, more = 1; more; shift += 7, rest->data++, rest->size--) {
        if (!rest->size || shift > 56)
            return (struct buffer){ 0 };
        size |= (uint64_t)(*rest->data & 0x7f) << shift;
        more = *rest->data & 0x80;
    }
    if (size > rest->size)
        return (struct buffer){ 0 };
    rest->data += size;
    rest->size -= size;
    return (struct buffer){ .data = rest->data - size, .size = size };
}

/* Returns how many it visited, or -errno. */
static int visit_bodies(struct buffer rest, store_body_visitor *visit, void *context,
                        struct error *err)
{
    int count = 0, rc = 0;
    for (; rest.size && rc == 0; count++) {
        struct buffer id = take_binary_string(&rest), body = take_binary_string(&rest);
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

/* Starts a SELECT with the columns `key`, the profile's group, and `place`, where its arrays list
 * the function, or 0. */
static void begin_trend(struct sql *sql, const struct store_trend *t)
{
    static const char *const groups[] = {
        [BY_HOST] = "host",
        [BY_SERVICE] = "service",
        [BY_BUILD] = "build",
        [BY_PROFILE] = "id",
        [BY_HOUR] = "intDiv(end_ns, 3600000000000)",
        [BY_DAY] = "day",
    };
    sql_text(sql, "WITH indexOf(cost_names, ", t->function);
    if (t->event)
        sql_text(sql, ") * (event = ", t->event);
    sql_add(sql, ") AS place SELECT ");
    if (t->by == BY_LABEL) {
        sql_text(sql, "label_values[indexOf(label_keys, ", t->label);
        sql_add(sql, ")] AS key");
    } else {
        sql_add(sql, "toString(%s) AS key", groups[t->by]);
    }
}

static void add_moments(struct sql *sql, const char *name, const char *divisor)
{
    char *x = xasprintf("(cost_inclusive[place] / %s)", divisor);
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
                        const struct store_trend *t, struct error *err)
{
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    cJSON *rows;
    begin_trend(&sql, t);
    sql_add(&sql, ", event, sampled, count() AS members, min(end_ns) AS first_ns, "
                  "max(end_ns) AS last_ns, sum(cost_calls[place]) AS calls, "
                  "sum(cost_self[place]) AS self, sum(cost_inclusive[place]) AS inclusive, "
                  "sum(total) AS whole");
    add_moments(&sql, "per_call", "cost_calls[place]");
    add_moments(&sql, "share", "total");
    add_search(&sql, store, query);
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

/* names_may_hold(), in SQL. */
static void add_may_hold(struct sql *sql, const char *name)
{
    uint32_t probes[NAMES_PROBES];
    names_probes(name, probes);
    for (int i = 0; i < NAMES_PROBES; i++)
        sql_add(sql, " AND bitAnd(names[%u %% greatest(length(names), 1) + 1], %u) > 0",
                probes[i] / 8, 1u << probes[i] % 8);
}

static int name_unlisted(struct store *store, const struct store_query *query,
                         const struct store_trend *t, struct error *err)
{
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    cJSON *rows;
    begin_trend(&sql, t);
    sql_add(&sql, ", id");
    add_search(&sql, store, query);
    add_may_hold(&sql, t->function);
    sql_add(&sql, " AND place = 0 LIMIT %d", MAX_UNLISTED);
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
    return clickhouse_prepare(store, err)
               ?: tally_listed(store, query, t, err) ?: name_unlisted(store, query, t, err);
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
