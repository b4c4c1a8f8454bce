/* sqlite_subtotals.c - subtotals in the SQLite store. A small one also keeps what each member
 * spent in each function, in one row for the function, so that a trend reads one row for them all:
 *
 *     | members skipped, calls, self, inclusive - self | ...     as varints
 *
 * A profile's `place` is its number among those members. */
#include <sys/param.h>

#include "daemon/store/minor.h"
#include "daemon/store/sqlite_change.h"

/* The smallest subtotals, which share out the profiles among them, have under half as many. */
#define MOST_WITH_COSTS 48
#define DROPPED_AT_ONCE 32 /* while uploads wait */

struct function_row {
    struct buffer costs;
    int64_t members_passed;
};

/* `rows` leads from minor_key() to struct function_row. */
static void add_cost(struct table *rows, int64_t place, uint64_t key, const struct store_cost *cost)
{
    struct function_row *row = table_at(rows, &key);
    if (row->members_passed > place) /* two names with one key */
        return;
    varint_append(&row->costs, place - row->members_passed);
    minor_append_counts(&row->costs, cost);
    row->members_passed = place + 1;
}

static void add_costs(struct change *c, struct table *rows, int64_t profile, int64_t place)
{
    sqlite3_stmt *row = change_prepare(
        c, "SELECT name, calls, self, inclusive FROM bodies b, json_each(b.listed) j "
           "CROSS JOIN functions f ON f.id = j.value "
           "CROSS JOIN costs c ON c.function = f.id AND c.profile = b.profile WHERE b.profile = ?");
    sqlite3_bind_int64(row, 1, profile);
    while (change_step(c, row)) {
        struct store_cost cost = sqlite_cost(row, 1);
        add_cost(rows, place, minor_key(sqlite_text(row, 0)), &cost);
    }
    row = change_prepare(c, "SELECT costs FROM minor_costs WHERE profile = ?");
    sqlite3_bind_int64(row, 1, profile);
    while (change_step(c, row)) {
        struct buffer rest = sqlite_blob(row, 0);
        struct store_cost cost;
        for (uint64_t key; minor_take(&rest, &key, &cost);)
            add_cost(rows, place, key, &cost);
    }
}

static int by_key(const void *left, const void *right)
{
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

/* In the order of their keys, which fills SQLite's pages. That leaves `rows` good only to free. */
static void write_costs(struct change *c, struct table *rows, int64_t number)
{
    sqlite3_stmt *insert = change_prepare(c, "INSERT INTO subtotal_costs VALUES (?, ?, ?)");
    qsort(rows->rows, rows->count, rows->row_size, by_key);
    for (uint32_t i = 0; i < rows->count; i++) {
        struct function_row *row = table_value(rows, i);
        sqlite3_bind_int64(insert, 1, number);
        sqlite3_bind_int64(insert, 2, *(const int64_t *)table_key(rows, i));
        sqlite3_bind_blob64(insert, 3, row->costs.data ?: "", row->costs.size, SQLITE_STATIC);
        change_run(c, insert);
        buffer_free(&row->costs);
    }
}

static void insert_costs(struct change *c, const struct store_key *members, size_t count,
                         int64_t number)
{
    struct table rows;
    table_init(&rows, sizeof(uint64_t), sizeof(struct function_row));
    table_append(&rows, &(int64_t){ COSTS_PRESENT });
    for (int64_t place = 0; place < (int64_t)count; place++) {
        char id[PROFILE_ID_LENGTH + 1];
        store_key_id(&members[place], id);
        sqlite3_stmt *update = change_prepare(
            c, "UPDATE profiles SET subtotal = ?, place = ? WHERE id = ? RETURNING stored_ns");
        sqlite3_bind_int64(update, 1, number);
        sqlite3_bind_int64(update, 2, place);
        sqlite3_bind_text(update, 3, id, -1, SQLITE_STATIC);
        add_costs(c, &rows, change_run(c, update), place);
    }
    write_costs(c, &rows, number);
    table_free(&rows);
}

static void insert(struct change *c, const struct store_subtotal *t)
{
    sqlite3_stmt *row = change_prepare(
        c, "INSERT INTO subtotals VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING number");
    sqlite3_bind_text(row, 1, t->id, -1, SQLITE_STATIC);
    sqlite3_bind_int64(row, 2, t->end_ns);
    sqlite3_bind_text(row, 3, t->service, -1, SQLITE_STATIC);
    sqlite3_bind_text(row, 4, t->host, -1, SQLITE_STATIC);
    sqlite3_bind_int(row, 5, t->aside);
    sqlite3_bind_int64(row, 6, t->size);
    sqlite3_bind_blob64(row, 7, t->members.data, t->members.size, SQLITE_STATIC);
    sqlite3_bind_blob64(row, 8, t->body.data, t->body.size, SQLITE_STATIC);
    int64_t number = change_run(c, row);
    size_t count = t->members.size / sizeof(struct store_key);
    if (!t->aside && count <= MOST_WITH_COSTS)
        insert_costs(c, (const struct store_key *)t->members.data, count, number);
}

/* One transaction for each, so that uploads get their turn between them. */
static int put_subtotals(struct store *store, const struct store_subtotal *subtotals, size_t count,
                         struct error *err)
{
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++) {
        struct change c = change_begin(store, err);
        insert(&c, &subtotals[i]);
        rc = change_commit(&c);
    }
    return rc;
}

static int drop_subtotals(struct store *store, const struct store_subtotal *subtotals, size_t count,
                          struct error *err)
{
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0;) {
        struct change c = change_begin(store, err);
        sqlite3_stmt *removal = change_prepare(&c, "DELETE FROM subtotals WHERE id = ?");
        for (size_t end = MIN(count, i + DROPPED_AT_ONCE); i < end; i++) {
            sqlite3_bind_text(removal, 1, subtotals[i].id, -1, SQLITE_STATIC);
            change_run(&c, removal);
        }
        c.store->untidy = true;
        rc = change_commit(&c);
    }
    return rc;
}

struct subtotal_search {
    store_subtotal_visitor *visit;
    void *context;
};

static int visit_subtotal(void *context, sqlite3_stmt *row, struct error *err)
{
    struct subtotal_search *search = context;
    struct store_subtotal t = { .end_ns = sqlite3_column_int64(row, 1),
                                .size = sqlite3_column_int64(row, 2),
                                .aside = sqlite3_column_int(row, 3),
                                .members = sqlite_blob(row, 4) };
    snprintf(t.id, sizeof t.id, "%s", sqlite_text(row, 0));
    return search->visit(search->context, &t, err);
}

static int subtotals(struct store *store, const struct store_query *query,
                     store_subtotal_visitor *visit, void *context, struct error *err)
{
    struct sql sql = { SQL_SQLITE };
    sql_add(&sql, "SELECT id, end_ns, size, aside, members FROM subtotals "
                  "INDEXED BY subtotals_by_time WHERE 1");
    sql_subtotal_conditions(&sql, query);
    int rc = sqlite_select(store, sql.text.data, visit_subtotal,
                           &(struct subtotal_search){ visit, context }, err);
    buffer_free(&sql.text);
    return rc;
}

static int subtotal_bodies(struct store *store, const cJSON *rows, store_body_visitor *visit,
                           void *context, struct error *err)
{
    return sqlite_bodies(store, "SELECT id, body FROM subtotals", rows, visit, context, err);
}

static int add_slot(void *context, sqlite3_stmt *row, struct error *err)
{
    (void)err;
    slot_list *list = context;
    vector_push(list,
                (struct store_slot){ sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                                     sqlite3_column_int64(row, 2), sqlite3_column_int64(row, 3) });
    return 0;
}

static int slots(struct store *store, slot_list *list, struct error *err)
{
    return sqlite_select(store,
                         "SELECT number, profiles, revision, removed_ns FROM slots ORDER BY number",
                         add_slot, list, err);
}

void sqlite_add_subtotals(struct store *store)
{
    store->slots = slots;
    store->subtotals = subtotals;
    store->subtotal_bodies = subtotal_bodies;
    store->put_subtotals = put_subtotals;
    store->drop_subtotals = drop_subtotals;
}
