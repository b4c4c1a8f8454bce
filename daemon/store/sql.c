#include "daemon/store/sql.h"

#include <inttypes.h>

void sql_text(struct sql *sql, const char *before, const char *value)
{
    sql_add(sql, "%s'", before);
    for (; *value; value++) {
        if (*value == '\'' || (*value == '\\' && sql->dialect == SQL_CLICKHOUSE))
            buffer_append(&sql->text, value, 1); /* doubled */
        buffer_append(&sql->text, value, 1);
    }
    sql_add(sql, "'");
}

static void add_equal(struct sql *sql, const char *column, const char *value)
{
    if (value) {
        sql_add(sql, " AND %s", column);
        sql_text(sql, " = ", value);
    }
}

/* A range, which an index can serve. The column is hexadecimal, so 'g' follows all its digits. */
static void add_prefix(struct sql *sql, const char *column, const char *prefix)
{
    if (!prefix)
        return;
    char *end = xasprintf("%sg", prefix);
    sql_add(sql, " AND %s", column);
    sql_text(sql, " BETWEEN ", prefix);
    sql_text(sql, " AND ", end);
    free(end);
}

/* `totals` is a JSON object on one line, in which a key follows a brace or a comma. */
static void add_event(struct sql *sql, const char *event)
{
    if (!event)
        return;
    cJSON *name = cJSON_CreateString(event);
    char *quoted = cJSON_PrintUnformatted(name);
    for (const char *before = "{,"; *before; before++) {
        char *key = xasprintf("%c%s:", *before, quoted);
        sql_add(sql, "%s%s(totals", *before == '{' ? " AND (" : " OR ",
                sql->dialect == SQL_CLICKHOUSE ? "position" : "instr");
        sql_text(sql, ", ", key);
        sql_add(sql, ") > 0");
        free(key);
    }
    sql_add(sql, ")");
    free(quoted);
    cJSON_Delete(name);
}

void sql_conditions(struct sql *sql, const struct store_query *query, const char *end_ns)
{
    const struct filter *f = &query->filter;
    add_equal(sql, "service", f->service);
    add_equal(sql, "host", f->host);
    add_equal(sql, "engine", f->engine);
    add_event(sql, f->event);
    add_prefix(sql, "build", f->build);
    add_prefix(sql, "id", query->id_prefix);
    if (f->kind != FILTER_ANY)
        sql_add(sql, " AND sampled = %d", f->kind == FILTER_SAMPLED);
    if (f->since_ns)
        sql_add(sql, " AND %s >= %" PRId64, end_ns, f->since_ns);
    if (query->before_end_ns)
        sql_add(sql, " AND %s <= %" PRId64 " AND (%s < %" PRId64 " OR stored_ns < %" PRId64 ")",
                end_ns, query->before_end_ns, end_ns, query->before_end_ns,
                query->before_stored_ns);
    if (f->until_ns)
        sql_add(sql, " AND %s < %" PRId64, end_ns, f->until_ns);
    if (query->owner != OWNER_ANY)
        sql_add(sql, " AND owner = %" PRId64, query->owner);
    if (query->stored_until_ns) /* the sum keeps a planner from searching by it */
        sql_add(sql, " AND stored_ns%s < %" PRId64,
                query->order == ORDER_FIRST_STORED ? "" : " + 0", query->stored_until_ns);
    if (query->periodic) /* as in the index profiles_to_sum */
        sql_add(sql, " AND (`trigger` IN ('--every', '" TRIGGER_HOURLY "', '" TRIGGER_DAILY
                     "') OR `trigger` LIKE '--dump-every%%')");
    if (query->unpinned)
        sql_add(sql, " AND pinned = 0");
    if (query->forwarded || query->unforwarded)
        sql_add(sql, " AND forwarded = %d", query->forwarded);
    if (query->raw || query->period)
        sql_add(sql, " AND period = %" PRId64, query->period);
}

void sql_subtotal_conditions(struct sql *sql, const struct store_query *query)
{
    const struct filter *f = &query->filter;
    struct store_query kept = { .filter = { .service = f->service,
                                            .host = f->host,
                                            .since_ns = f->since_ns,
                                            .until_ns = f->until_ns },
                                .owner = OWNER_ANY };
    sql_conditions(sql, &kept, "end_ns");
}

void sql_order(struct sql *sql, const struct store_query *query, const char *end_ns,
               const char *stored_ns)
{
    const char *direction =
        query->order == ORDER_OLDEST || query->order == ORDER_FIRST_STORED ? "ASC" : "DESC";
    if (query->order == ORDER_LAST_STORED || query->order == ORDER_FIRST_STORED)
        sql_add(sql, " ORDER BY %s %s", stored_ns, direction);
    else
        sql_add(sql, " ORDER BY %s %s, %s %s", end_ns, direction, stored_ns, direction);
    if (query->limit)
        sql_add(sql, " LIMIT %" PRId64 ", %" PRId64, query->offset, query->limit);
}
