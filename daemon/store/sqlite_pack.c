/* sqlite_pack.c - gathers loose profiles into blocks. A block never changes. It is dropped when one
 * of its profiles is removed, or to be made again with newer ones. */
#include "daemon/store/block.h"
#include "daemon/store/minor.h"
#include "daemon/store/sqlite_change.h"

/* So many loose profiles cost a trend about a millisecond. */
#define MAX_LOOSE 64
/* Bounds the time for which uploads wait. */
#define MAX_MEMBERS 1024
#define LEAST_WITH_COLUMNS 8
#define LEAST_WITH_SUMS 32

/* Pieces of SQL. */
#define DAY_NS "86400000000000"
#define SERIES "service, labels, build, owner, engine, event, sampled"
#define OF_SERIES "(" SERIES ") = (:service, :labels, :build, :owner, :engine, :event, :sampled)"
#define IN_SERIES OF_SERIES " AND end_ns >= :day_ns AND end_ns < :day_ns + " DAY_NS
#define LOOSE_IN_SERIES \
    "SELECT stored_ns FROM profiles INDEXED BY profiles_to_pack WHERE block = 0 AND " IN_SERIES

/* A series that has reached a new day will add little to the last, which can then be one block. */
static void loosen_day_before(struct change *c, const cJSON *series)
{
    change_run_on(c,
                  "WITH small AS (SELECT id FROM blocks WHERE profiles < :most AND " OF_SERIES
                  " AND end_ns >= :day_ns - " DAY_NS " AND end_ns < :day_ns) "
                  "DELETE FROM blocks WHERE id IN small AND (SELECT count(*) FROM small) > 1",
                  series);
}

/* Dissolves the series' smaller blocks, so that it has few, yet a profile is packed only a few
 * times: each time, its block grows by half at least. Returns whether any block remains. */
static bool make_room(struct change *c, const cJSON *series)
{
    int64_t loose =
        change_run_on(c, "SELECT count(*) FROM (" LOOSE_IN_SERIES " LIMIT :most)", series);
    for (;;) {
        sqlite3_stmt *smallest = change_bind(
            c,
            "SELECT id, profiles, thin FROM blocks WHERE " IN_SERIES " ORDER BY profiles LIMIT 1",
            series);
        if (!change_step(c, smallest))
            return false;
        int64_t id = sqlite3_column_int64(smallest, 0), size = sqlite3_column_int64(smallest, 1);
        bool thin = sqlite3_column_int(smallest, 2);
        sqlite3_reset(smallest);
        if (!thin && (size > 2 * loose || size + loose > MAX_MEMBERS))
            return true;
        sqlite3_stmt *removal = change_prepare(c, "DELETE FROM blocks WHERE id = ?");
        sqlite3_bind_int64(removal, 1, id);
        change_run(c, removal);
        loose += size;
    }
}

static void add_main_costs(struct change *c, struct block *b, int64_t profile)
{
    sqlite3_stmt *row = change_prepare(
        c, "SELECT name, calls, self, inclusive FROM bodies b, json_each(b.listed) j "
           "CROSS JOIN functions f ON f.id = j.value "
           "CROSS JOIN costs c ON c.function = f.id AND c.profile = b.profile WHERE b.profile = ?");
    sqlite3_bind_int64(row, 1, profile);
    while (change_step(c, row))
        block_add_cost(b, minor_key(sqlite_text(row, 0)),
                       &(struct store_cost){ NULL, sqlite3_column_int64(row, 1),
                                             sqlite3_column_int64(row, 2),
                                             sqlite3_column_int64(row, 3) });
}

static void read_members(struct change *c, struct block *b, int64_t id)
{
    sqlite3_stmt *row =
        change_prepare(c, "SELECT host, end_ns, total, stored_ns, costs FROM profiles "
                          "CROSS JOIN minor_costs ON profile = stored_ns WHERE block = ?");
    sqlite3_bind_int64(row, 1, id);
    while (change_step(c, row)) {
        block_add_member(b, sqlite_text(row, 0), sqlite3_column_int64(row, 1),
                         sqlite3_column_int64(row, 2));
        add_main_costs(c, b, sqlite3_column_int64(row, 3));
        struct buffer rest = sqlite_blob(row, 4);
        struct store_cost cost;
        for (uint64_t key; minor_take(&rest, &key, &cost);)
            block_add_cost(b, key, &cost);
    }
}

static void write_block(struct change *c, const struct block *b, int64_t id)
{
    sqlite3_stmt *row = change_prepare(c, "INSERT INTO block_members VALUES (?, ?, ?)");
    sqlite3_bind_int64(row, 1, id);
    sqlite3_bind_blob64(row, 2, b->members.items, b->members.count * sizeof *b->members.items,
                        SQLITE_STATIC);
    sqlite3_bind_blob64(row, 3, b->hosts.data, b->hosts.size, SQLITE_STATIC);
    change_run(c, row);

    row = change_prepare(c, "INSERT INTO block_columns VALUES (?, ?, ?, ?)");
    for (uint32_t i = 0; i < b->columns.count; i++) {
        const struct block_column *column = table_value(&b->columns, i);
        const void *sum = column->sum.profiles >= LEAST_WITH_SUMS ? BLOCK_SUM(&column->sum) : NULL;
        sqlite3_bind_int64(row, 1, id);
        sqlite3_bind_int64(row, 2, *(const int64_t *)table_key(&b->columns, i));
        sqlite3_bind_blob64(row, 3, sum, BLOCK_SUM_BYTES, SQLITE_STATIC);
        sqlite3_bind_blob64(row, 4, column->costs.data, column->costs.size, SQLITE_STATIC);
        change_run(c, row);
    }
}

/* Makes a block of the series' oldest loose profiles, if it still has any. */
static void pack_series(struct change *c, cJSON *series)
{
    json_add_int(series, "most", MAX_MEMBERS);
    bool alone = !make_room(c, series);
    if (alone)
        loosen_day_before(c, series);
    /* Beside a block, however few are left over get columns too, or each day would leave some. */
    json_add_int(series, "least", alone ? LEAST_WITH_COLUMNS : 1);
    int64_t id = change_run_on(
        c,
        "INSERT INTO blocks SELECT NULL, " SERIES ", min(end_ns), max(end_ns), count(*), "
        "count(*) < :least FROM profiles WHERE stored_ns IN (" LOOSE_IN_SERIES
        " ORDER BY end_ns LIMIT :most) GROUP BY service RETURNING id",
        series);
    if (!id)
        return;
    json_add_int(series, "id", id);
    change_run_on(c,
                  "UPDATE profiles SET block = :id WHERE stored_ns IN (" LOOSE_IN_SERIES
                  " ORDER BY end_ns LIMIT :most)",
                  series);
    if (change_run_on(c, "SELECT thin FROM blocks WHERE id = :id", series))
        return;
    struct block b;
    block_init(&b);
    read_members(c, &b, id);
    write_block(c, &b, id);
    block_free(&b);
}

/* The choice is made on a reading connection, so that an idle store is not written to, and so that
 * uploads get their turn at the lock between two blocks. */
int sqlite_pack(struct store *store, struct error *err)
{
    cJSON *oldest;
    char *sql = xasprintf(
        "SELECT " SERIES ", end_ns - end_ns %% " DAY_NS " AS day_ns FROM profiles "
        "INDEXED BY profiles_by_block WHERE block = 0 AND (SELECT 1 FROM profiles "
        "INDEXED BY profiles_by_block WHERE block = 0 LIMIT %d, 1) ORDER BY stored_ns LIMIT 1",
        MAX_LOOSE);
    int rc = sqlite_select_objects(store, sql, &oldest, err);
    if (rc == 0 && oldest->child) {
        struct change c = change_begin(store, err);
        pack_series(&c, oldest->child);
        rc = change_commit(&c) ?: 1;
    }
    cJSON_Delete(oldest);
    free(sql);
    return rc;
}
