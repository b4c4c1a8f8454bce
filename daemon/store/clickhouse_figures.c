/* clickhouse_figures.c - trends and spreads from the ClickHouse store. Each shard adds up its own
 * profiles, and only the groups' figures reach the hub. */
#include <inttypes.h>
#include <sys/param.h>

#include "daemon/store/clickhouse.h"
#include "daemon/store/minor.h"

#define MAX_UNLISTED 100000 /* more than a trend will open */
#define FUNCTIONS_AT_ONCE 2000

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
    clickhouse_add_search(&sql, store, query, "");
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
    clickhouse_add_search(&sql, store, query, "");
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

/* Appends a list of the functions' names, or of their keys. */
static void add_functions(struct sql *sql, const struct store_spreads *s, bool minor)
{
    for (size_t i = 0; i < s->count; i++) {
        if (minor)
            sql_add(sql, "%s%" PRIu64, i ? "," : "", minor_key(s->items[i].function));
        else
            sql_text(sql, i ? "," : "", s->items[i].function);
    }
}

/* Appends a SELECT of what each unit spent in each function, by the main or the minor arrays. The
 * functions are numbered from 1. */
static void select_units(struct sql *sql, const struct store *store,
                         const struct store_query *query, const struct store_spreads *s, bool minor)
{
    char *joined =
        xasprintf("ARRAY JOIN %2$s AS name, %1$s_calls AS c, %1$s_self AS s, %1$s_inclusive AS i",
                  minor ? "minor" : "cost", minor ? "minor_keys" : "cost_names");
    sql_add(sql, "SELECT transform(name, [");
    add_functions(sql, s, minor);
    sql_add(sql, "], [");
    for (size_t i = 0; i < s->count; i++)
        sql_add(sql, "%s%zu", i ? "," : "", i + 1);
    sql_add(sql,
            "], 0) AS number, %s AS unit, sum(c) AS part_calls, sum(s) AS part_self, sum(i) AS "
            "part_cost",
            s->by_profile ? "id" : "host");
    clickhouse_add_search(sql, store, query, joined);
    sql_text(sql, " AND event = ", s->event);
    sql_add(sql, " AND number > 0 GROUP BY number, unit");
    free(joined);
}

static int fill_spreads(struct store *store, const struct store_query *query,
                        const struct store_spreads *s, struct error *err)
{
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    cJSON *rows;
    sql_add(&sql, "SELECT number, sum(its_calls) AS calls, sum(its_self) AS self, sum(its_cost) AS "
                  "inclusive");
    add_moments(&sql, "per_call", "its_calls");
    sql_add(&sql,
            " FROM (SELECT number, unit, sum(part_calls) AS its_calls, sum(part_self) AS its_self, "
            "sum(part_cost) AS its_cost FROM (");
    select_units(&sql, store, query, s, false);
    sql_add(&sql, " UNION ALL ");
    select_units(&sql, store, query, s, true);
    sql_add(&sql, ") GROUP BY number, unit) GROUP BY number");
    int rc = clickhouse_select(store, &sql, &rows, err);
    for (const cJSON *row = rc == 0 ? rows->child : NULL; row; row = row->next) {
        uint64_t i = json_get_int(row, "number", 0) - 1;
        if (i < s->count)
            s->items[i] = (struct store_spread){
                s->items[i].function, json_get_int(row, "calls", 0), json_get_int(row, "self", 0),
                json_get_int(row, "inclusive", 0), read_moments(json_get(row, "per_call"))
            };
    }
    cJSON_Delete(rows);
    return rc;
}

static int spreads(struct store *store, const struct store_query *query,
                   const struct store_spreads *s, struct error *err)
{
    int rc = clickhouse_prepare(store, err);
    for (size_t done = 0; done < s->count && rc == 0; done += FUNCTIONS_AT_ONCE) {
        struct store_spreads some = *s;
        some.items += done;
        some.count = MIN(FUNCTIONS_AT_ONCE, s->count - done);
        rc = fill_spreads(store, query, &some, err);
    }
    return rc;
}

void clickhouse_add_figures(struct store *store)
{
    store->trend = trend;
    store->spreads = spreads;
}
