/* clickhouse_change.c - changing the ClickHouse store, which is always an insert.
 *
 * Of the rows with one key, the highest version counts: a new profile's is how many it sums, a
 * mark's is the time, and a deletion's is the highest there is. So sending a profile again undoes
 * nothing. Bodies go in first, because one without a row is harmless. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "daemon/store/clickhouse.h"
#include "daemon/store/minor.h"
#include "daemon/store/row_binary.h"

#define IDS_AT_ONCE 10000
#define PARTITIONS_AT_ONCE 50 /* ClickHouse refuses an insert into over 100 */

static int64_t day_of(const cJSON *row)
{
    return json_get_int(row, "end_ns", 0) / DAY_NS;
}

/* At least as many partitions as the rows of an insert touch. */
struct partitions {
    int count;
    int64_t last_week;
};

static bool has_room(struct partitions *p, const cJSON *row)
{
    p->count += p->count == 0 || day_of(row) / 7 != p->last_week;
    p->last_week = day_of(row) / 7;
    return p->count <= PARTITIONS_AT_ONCE;
}

/* How many rows from this one on one insert can take. */
static size_t count_insertable(const cJSON *row)
{
    size_t count = 0;
    for (struct partitions p = { 0 }; row && has_room(&p, row); row = row->next)
        count++;
    return count;
}

static void begin_insert(struct sql *sql, const struct store *store, const char *table,
                         const char *format)
{
    sql_add(sql, "INSERT INTO");
    clickhouse_table(sql, store, table, false);
    sql_add(sql, " FORMAT %s\n", format);
}

/* Takes object. */
static void add_line(struct sql *sql, cJSON *object)
{
    char *text = cJSON_PrintUnformatted(object);
    sql_add(sql, "%s\n", text);
    free(text);
    cJSON_Delete(object);
}

static int insert_bodies(struct store *store, struct store_entry *const *entries, size_t count,
                         struct error *err)
{
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    begin_insert(&sql, store, "bodies", "RowBinary");
    for (size_t i = 0; i < count; i++) {
        const cJSON *row = entries[i]->row;
        const char *id = json_get_string(row, "id", ""), *host = json_get_string(row, "host", "");
        int64_t day_and_version[] = { day_of(row), json_get_int(row, "summed", 1) };
        row_binary_put_text(&sql.text, id);
        row_binary_put_text(&sql.text, host);
        buffer_append(&sql.text, day_and_version, sizeof day_and_version);
        row_binary_put_bytes(&sql.text, entries[i]->body);
    }
    return clickhouse_run(store, &sql, NULL, err);
}

static void add_labels(cJSON *row)
{
    cJSON *labels = cJSON_Parse(json_get_string(row, "labels", "{}"));
    cJSON *keys = cJSON_AddArrayToObject(row, "label_keys");
    cJSON *values = cJSON_AddArrayToObject(row, "label_values");
    for (const cJSON *label = labels->child; label; label = label->next) {
        cJSON_AddItemToArray(keys, cJSON_CreateString(label->string));
        cJSON_AddItemToArray(values, cJSON_CreateString(label->valuestring));
    }
    cJSON_Delete(labels);
}

static void add_functions(cJSON *row, const struct store_entry *entry)
{
    static const char *const columns[2][4] = {
        { "cost_names", "cost_calls", "cost_self", "cost_inclusive" },
        { "minor_keys", "minor_calls", "minor_self", "minor_inclusive" },
    };
    cJSON *arrays[2][4];
    for (int kind = 0; kind < 2; kind++)
        for (int column = 0; column < 4; column++)
            arrays[kind][column] = cJSON_AddArrayToObject(row, columns[kind][column]);
    for (size_t i = 0; i < entry->costs.count; i++) {
        const struct store_cost *cost = &entry->costs.items[i];
        bool minor = i >= entry->listed;
        cJSON_AddItemToArray(arrays[minor][0], minor ? json_new_int((int64_t)minor_key(cost->name))
                                                     : cJSON_CreateString(cost->name));
        cJSON_AddItemToArray(arrays[minor][1], json_new_int(cost->calls));
        cJSON_AddItemToArray(arrays[minor][2], json_new_int(cost->self));
        cJSON_AddItemToArray(arrays[minor][3], json_new_int(cost->inclusive));
    }
}

static void add_entry(struct sql *sql, const struct store_entry *entry)
{
    cJSON *row = cJSON_Duplicate(entry->row, true);
    add_labels(row);
    add_functions(row, entry);
    json_add_int(row, "day", day_of(row));
    json_add_int(row, "version", json_get_int(row, "summed", 1));
    add_line(sql, row);
}

static void add_deletion(struct sql *sql, const cJSON *old)
{
    static const char *const kept[] = { "id", "host", "service", "end_ns" };
    cJSON *row = cJSON_CreateObject();
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        cJSON_AddItemToObject(row, kept[i], cJSON_Duplicate(json_get(old, kept[i]), false));
    json_add_int(row, "stored_ns", clock_ns(CLOCK_REALTIME));
    json_add_int(row, "day", day_of(old));
    json_add_int(row, "version", INT64_MAX);
    json_add_int(row, "deleted", true);
    add_line(sql, row);
}

static int insert_entries(struct store *store, struct store_entry *const *entries, size_t count,
                          struct error *err)
{
    int rc = insert_bodies(store, entries, count, err);
    if (rc < 0)
        return rc;
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    begin_insert(&sql, store, "profiles", "JSONEachRow");
    for (size_t i = 0; i < count; i++)
        add_entry(&sql, entries[i]);
    return clickhouse_run(store, &sql, NULL, err);
}

static int put(struct store *store, struct store_entry *const *entries, size_t count,
               struct error *err)
{
    int rc = clickhouse_prepare(store, err);
    for (size_t first = 0, end = 0; first < count && rc == 0; first = end) {
        for (struct partitions p = { 0 }; end < count && has_room(&p, entries[end]->row);)
            end++;
        rc = insert_entries(store, entries + first, end - first, err);
    }
    return rc;
}

static int mark(struct store *store, const cJSON *rows, const char *column, int64_t value,
                struct error *err)
{
    static const char *const marks[] = { "pinned", "forwarded", "period" };
    static const char others[] =
        "id, stored_ns, owner, host, service, build, labels, command, note, `trigger`, engine, "
        "sampled, start_ns, end_ns, wall_ns, user_ns, system_ns, event, total, totals, summed, "
        "size, label_keys, label_values, cost_names, cost_calls, cost_self, cost_inclusive, "
        "minor_keys, minor_calls, minor_self, minor_inclusive, day, deleted, incomplete";
    int rc = clickhouse_prepare(store, err);
    for (const cJSON *row = rows->child; row && rc == 0;) {
        struct sql sql = { .dialect = SQL_CLICKHOUSE };
        sql_add(&sql, "INSERT INTO");
        clickhouse_table(&sql, store, "profiles", false);
        sql_add(&sql, " (%s, pinned, forwarded, period, version) SELECT %s", others, others);
        for (size_t i = 0; i < COUNT_OF(marks); i++) {
            if (strcmp(marks[i], column) == 0)
                sql_add(&sql, ", toInt64(%" PRId64 ") AS marked", value);
            else
                sql_add(&sql, ", %s", marks[i]);
        }
        sql_add(&sql, ", greatest(version + 1, toInt64(%" PRId64 ")) AS later FROM",
                clock_ns(CLOCK_REALTIME));
        clickhouse_table(&sql, store, "profiles", false);
        sql_add(&sql, " FINAL WHERE deleted = 0 AND");
        row = clickhouse_ids(&sql, row, MIN(IDS_AT_ONCE, count_insertable(row)));
        rc = clickhouse_run(store, &sql, NULL, err);
    }
    return rc;
}

static int check_unchanged(struct store *store, const cJSON *rows, struct error *err)
{
    int64_t found = 0;
    int rc = 0;
    for (const cJSON *row = rows->child; row && rc == 0;) {
        struct sql sql = { .dialect = SQL_CLICKHOUSE };
        int64_t count;
        sql_add(&sql, "SELECT count() AS value FROM");
        clickhouse_table(&sql, store, "profiles", false);
        sql_add(&sql, " FINAL WHERE deleted = 0 AND pinned = 0 AND");
        row = clickhouse_ids(&sql, row, IDS_AT_ONCE);
        rc = clickhouse_select_value(store, &sql, &count, err);
        found += count;
    }
    if (rc == 0 && found < cJSON_GetArraySize(rows))
        return error_set(err, EAGAIN, "a profile was pinned or removed meanwhile; try again");
    return rc;
}

static int replace(struct store *store, const cJSON *rows, struct store_entry *sum,
                   struct error *err)
{
    int rc = clickhouse_prepare(store, err) ?: check_unchanged(store, rows, err);
    if (rc < 0 || (sum && (rc = insert_bodies(store, &sum, 1, err)) < 0))
        return rc;
    /* A sum and its members are of one day, and so make one insert. */
    for (const cJSON *row = rows->child; row && rc == 0;) {
        struct sql sql = { .dialect = SQL_CLICKHOUSE };
        begin_insert(&sql, store, "profiles", "JSONEachRow");
        for (size_t left = count_insertable(row); row && left; left--, row = row->next)
            add_deletion(&sql, row);
        if (sum)
            add_entry(&sql, sum);
        rc = clickhouse_run(store, &sql, NULL, err);
    }
    return rc;
}

static int saw_hosts(struct store *store, const cJSON *times, struct error *err)
{
    int rc = clickhouse_prepare(store, err);
    if (rc < 0)
        return rc;
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    begin_insert(&sql, store, "hosts", "JSONEachRow");
    for (const cJSON *time = times->child; time; time = time->next) {
        cJSON *row = cJSON_CreateObject();
        json_add_string(row, "host", time->string);
        json_add_int(row, "last_seen_ns", json_int(time, 0));
        add_line(&sql, row);
    }
    return clickhouse_run(store, &sql, NULL, err);
}

void clickhouse_add_changes(struct store *store)
{
    store->put = put;
    store->mark = mark;
    store->replace = replace;
    store->saw_hosts = saw_hosts;
}
