/* clickhouse_tidy.c - erasing what was deleted from this hub's shard.
 *
 * A deletion only adds a tombstone, which hides the older rows of its id. Those are erased first,
 * and the tombstone only when none is left, or they would show again. What remains to be done is
 * read from the tables each time, so nothing is forgotten, whichever hub deleted it. */
#include <inttypes.h>
#include <sys/param.h>

#include "common/clock.h"
#include "daemon/store/clickhouse.h"

/* Erasing rewrites the parts that it touches. The pause after it keeps that to about this rate. */
#define REWRITTEN_BYTES_PER_SECOND (10 << 20)
#define LONGEST_PAUSE_SECONDS 3600
#define LOOKING_SHARE 50 /* of the time, looking for work takes one part in so many */

#define BURIED_IN(table) "id IN (SELECT id FROM livegrind." table "_local WHERE deleted = 1)"

struct erasure {
    const char *table, *condition;
};

/* Starts erasing, which ClickHouse does in the background. Returns whether there was anything to
 * erase, or -errno. */
static int erase(struct store *store, const struct erasure *erasures, size_t count,
                 struct error *err)
{
    int rc = 0, erased = false;
    for (const struct erasure *e = erasures; e < erasures + count && rc == 0; e++) {
        struct sql sql = { .dialect = SQL_CLICKHOUSE };
        int64_t rows;
        sql_add(&sql, "SELECT count() AS value FROM livegrind.%s_local WHERE %s", e->table,
                e->condition);
        if ((rc = clickhouse_select_value(store, &sql, &rows, err)) < 0 || rows == 0)
            continue;
        sql_add(&sql, "ALTER TABLE livegrind.%s_local DELETE WHERE %s", e->table, e->condition);
        rc = clickhouse_run(store, &sql, NULL, err);
        erased = true;
    }
    return rc < 0 ? rc : erased;
}

static int erase_next(struct store *store, struct error *err)
{
    static const struct erasure hidden[] = {
        { "bodies", BURIED_IN("profiles") },
        { "profiles", "deleted = 0 AND " BURIED_IN("profiles") },
        { "subtotals", "deleted = 0 AND " BURIED_IN("subtotals") },
    };
    int rc = erase(store, hidden, COUNT_OF(hidden), err);
    if (rc != 0)
        return rc;
    char *expired = xasprintf("deleted = 1 AND stored_ns < %" PRId64,
                              clock_ns(CLOCK_REALTIME) - REMEMBER_REMOVED_NS);
    const struct erasure tombstones[] = { { "profiles", expired }, { "subtotals", expired } };
    rc = erase(store, tombstones, COUNT_OF(tombstones), err);
    free(expired);
    return rc;
}

static int ask_system(struct store *store, const char *question, int64_t *value, struct error *err)
{
    struct sql sql = { .dialect = SQL_CLICKHOUSE };
    sql_add(&sql, "%s AND database = 'livegrind'", question);
    return clickhouse_select_value(store, &sql, value, err);
}

static int tidy(struct store *store, bool urgent, struct error *err)
{
    struct clickhouse_store *s = (struct clickhouse_store *)store;
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC), under_way = 0, bytes = 0;
    if (!urgent && start_ns < s->next_tidy_ns)
        return 0;
    int rc = clickhouse_prepare(store, err);
    if (rc == 0 && !urgent)
        rc = ask_system(store, "SELECT count() AS value FROM system.mutations WHERE NOT is_done",
                        &under_way, err);
    if (rc == 0 && !under_way && (rc = erase_next(store, err)) > 0)
        rc = ask_system(store, "SELECT sum(bytes_on_disk) AS value FROM system.parts WHERE active",
                        &bytes, err);
    int64_t pause_ns = MAX(bytes / REWRITTEN_BYTES_PER_SECOND * NS_PER_SECOND,
                           LOOKING_SHARE * (clock_ns(CLOCK_MONOTONIC) - start_ns));
    s->next_tidy_ns = start_ns + MIN(pause_ns, LONGEST_PAUSE_SECONDS * NS_PER_SECOND);
    return rc;
}

void clickhouse_add_tidying(struct store *store)
{
    store->tidy = tidy;
}
