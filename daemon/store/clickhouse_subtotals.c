/* clickhouse_subtotals.c - subtotals in the ClickHouse store. They are written to this hub's shard
 * and read from all. One is dropped by a row that has its id, `deleted` and no body. */
#include <inttypes.h>
#include <sys/param.h>

#include "common/clock.h"
#include "daemon/store/clickhouse.h"
#include "daemon/store/row_binary.h"

#define ROWS_AT_ONCE 64 /* and so no more partitions than an insert may touch */

static void add_row(struct buffer *out, const struct store_subtotal *t, bool deleted)
{
    static const struct buffer none = { "", 0, 0 };
    int64_t numbers[] = { t->end_ns, t->size, clock_ns(CLOCK_REALTIME) };
    uint8_t switches[] = { t->aside, deleted };
    row_binary_put_text(out, t->id);
    buffer_append(out, numbers, sizeof numbers);
    buffer_append(out, switches, sizeof switches);
    row_binary_put_text(out, deleted ? "" : t->service);
    row_binary_put_text(out, deleted ? "" : t->host);
    row_binary_put_bytes(out, deleted ? &none : &t->members);
    row_binary_put_bytes(out, deleted ? &none : &t->body);
}

static int insert(struct store *store, const struct store_subtotal *subtotals, size_t count,
                  bool deleted, struct error *err)
{
    int rc = clickhouse_prepare(store, err);
    for (size_t i = 0; i < count && rc == 0;) {
        struct sql sql = { .dialect = SQL_CLICKHOUSE };
        sql_add(&sql, "INSERT INTO livegrind.subtotals_local (id, end_ns, size, stored_ns, aside, "
                      "deleted, service, host, members, body) FORMAT RowBinary\n");
        for (size_t end = MIN(count, i + ROWS_AT_ONCE); i < end; i++)
            add_row(&sql.text, &subtotals[i], deleted);
        rc = clickhouse_run(store, &sql, NULL, err);
    }
    return rc;
}

static int put_subtotals(struct store *store, const struct store_subtotal *subtotals, size_t count,
                         struct error *err)
{
    return insert(store, subtotals, count, false, err);
}

static int drop_subtotals(struct store *store, const struct store_subtotal *subtotals, size_t count,
                          struct error *err)
{
    return insert(store, subtotals, count, true, err);
}

static int visit_subtotal(struct row_binary *in, store_subtotal_visitor *visit, void *context,
                          struct error *err)
{
    struct store_subtotal t = { 0 };
    snprintf(t.id, sizeof t.id, "%s", row_binary_text(in));
    t.end_ns = row_binary_int(in);
    t.size = row_binary_int(in);
    t.aside = row_binary_int(in);
    t.members = row_binary_bytes(in);
    return row_binary_check(in, err) ?: visit(context, &t, err);
}

/* The ids, which the table is ordered by, narrow the search to the filter's slots. */
static int subtotals(struct store *store, const struct store_query *query,
                     store_subtotal_visitor *visit, void *context, struct error *err)
{
    int rc = clickhouse_prepare(store, err);
    if (rc < 0)
        return rc;
    const struct filter *f = &query->filter;
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    struct row_binary in = { 0 };
    sql_add(&sql, "SELECT id, end_ns, size, toInt64(aside), members FROM");
    clickhouse_table(&sql, store, "subtotals", query->this_shard);
    sql_add(&sql,
            " WHERE id BETWEEN '" SLOT_FORMAT "' AND '" SLOT_FORMAT "g' AND deleted = 0 AND "
            "id NOT IN (SELECT id FROM livegrind.subtotals_local WHERE deleted = 1)",
            f->since_ns >> SLOT_BITS, (f->until_ns ?: INT64_MAX) >> SLOT_BITS);
    sql_subtotal_conditions(&sql, query);
    sql_add(&sql, " FORMAT RowBinary");
    for (rc = clickhouse_run(store, &sql, &in.bytes, err); rc == 0 && row_binary_more(&in);)
        rc = visit_subtotal(&in, visit, context, err);
    buffer_free(&in.bytes);
    return rc;
}

static int subtotal_bodies(struct store *store, const cJSON *rows, store_body_visitor *visit,
                           void *context, struct error *err)
{
    return clickhouse_bodies(store, "subtotals", "stored_ns", rows, visit, context, err);
}

/* Without FINAL, which is dear: a profile may count twice until its parts are merged. */
static int slots(struct store *store, slot_list *list, struct error *err)
{
    int rc = clickhouse_prepare(store, err);
    if (rc < 0)
        return rc;
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    struct row_binary in = { 0 };
    sql_add(&sql,
            "SELECT toInt64(intDiv(end_ns, %" PRId64 ")) AS number, toInt64(countIf(deleted = 0)), "
            "toInt64(sum(intHash64(stored_ns))), max(stored_ns * deleted) "
            "FROM livegrind.profiles_local GROUP BY number ORDER BY number FORMAT RowBinary",
            INT64_C(1) << SLOT_BITS);
    for (rc = clickhouse_run(store, &sql, &in.bytes, err); rc == 0 && row_binary_more(&in);) {
        struct store_slot slot = { .number = row_binary_int(&in) };
        slot.profiles = row_binary_int(&in);
        slot.revision = row_binary_int(&in);
        slot.removed_ns = row_binary_int(&in);
        vector_push(list, slot);
        rc = row_binary_check(&in, err);
    }
    buffer_free(&in.bytes);
    return rc;
}

void clickhouse_add_subtotals(struct store *store)
{
    store->slots = slots;
    store->subtotals = subtotals;
    store->subtotal_bodies = subtotal_bodies;
    store->put_subtotals = put_subtotals;
    store->drop_subtotals = drop_subtotals;
}
