/* sqlite_figures.c - trends and spreads from the SQLite store. Both list the profiles that match,
 * and then read what each spent in the functions that are wanted: from its subtotal, or failing
 * that from its own rows. */
#include <string.h>

#include "daemon/store/minor.h"
#include "daemon/store/sqlite.h"
#include "daemon/store/tally.h"

#define MATCHES_AT_ONCE 65536
#define MAX_UNIT_COSTS (1 << 21) /* that a spread holds at once */

static const char *const group_columns[] = {
    [BY_LABEL] = "labels",
    [BY_HOST] = "host",
    [BY_SERVICE] = "service",
    [BY_BUILD] = "build",
    [BY_PROFILE] = "id",
    [BY_HOUR] = "end_ns / 3600000000000",
    [BY_DAY] = "end_ns / 86400000000000",
};

struct group {
    const char *name, *event; /* interned */
    int64_t sampled;
};

struct match {
    int64_t subtotal, place, stored_ns, end_ns, total;
    uint32_t group;
    const char *id; /* only if its first event is not the one wanted */
};

enum statement { READ_SUBTOTAL, READ_MAIN, READ_MINOR, READ_FUNCTION, STATEMENTS };

struct reading {
    struct store *store;
    sqlite3 *db;
    sqlite3_stmt *statements[STATEMENTS];
    int rc; /* the first failure sticks */
    struct error *err;
    const char *event;
    struct profile *strings;
    struct table groups; /* struct group -> struct store_tally */
    VECTOR(struct match) matches;
    struct table wanted; /* minor_key() -> its id in `functions`, or 0 */
    void (*on_cost)(struct reading *r, const struct match *match, uint32_t wanted,
                    const struct store_cost *cost);
    void *context;
};

/* Runs a statement whose parameters are bound. Its row, or NULL, lasts until it is run again. */
static sqlite3_stmt *finish(struct reading *r, sqlite3_stmt *statement)
{
    int code = r->rc == 0 ? sqlite3_step(statement) : SQLITE_DONE;
    if (code != SQLITE_ROW && code != SQLITE_DONE)
        r->rc = sqlite_error((struct sqlite_store *)r->store, r->db, r->err);
    return code == SQLITE_ROW ? statement : NULL;
}

static sqlite3_stmt *look_up(struct reading *r, enum statement which, int64_t first, int64_t second)
{
    sqlite3_stmt *statement = r->statements[which];
    sqlite3_reset(statement);
    sqlite3_bind_int64(statement, 1, first);
    if (which != READ_MINOR)
        sqlite3_bind_int64(statement, 2, second);
    return finish(r, statement);
}

static void want(struct reading *r, const char *function)
{
    sqlite3_stmt *statement = r->statements[READ_FUNCTION];
    sqlite3_reset(statement);
    sqlite3_bind_text(statement, 1, function, -1, SQLITE_STATIC);
    int64_t *id =
        table_value(&r->wanted, table_append(&r->wanted, &(uint64_t){ minor_key(function) }));
    *id = finish(r, statement) ? sqlite3_column_int64(statement, 0) : 0;
}

static int by_place(const void *left, const void *right)
{
    const struct match *a = left, *b = right;
    return (a->subtotal > b->subtotal) - (a->subtotal < b->subtotal) ?: (int)(a->place - b->place);
}

static void reading_begin(struct reading *r)
{
    static const char *const texts[STATEMENTS] = {
        [READ_SUBTOTAL] = "SELECT costs FROM subtotal_costs WHERE subtotal = ? AND function = ?",
        [READ_MAIN] = "SELECT calls, self, inclusive FROM costs WHERE profile = ? AND function = ?",
        [READ_MINOR] = "SELECT costs FROM minor_costs WHERE profile = ?",
        [READ_FUNCTION] = "SELECT id FROM functions WHERE name = ?",
    };
    r->strings = profile_new();
    table_init(&r->groups, sizeof(struct group), sizeof(struct store_tally));
    table_init(&r->wanted, sizeof(uint64_t), sizeof(int64_t));
    r->rc = sqlite_borrow_reader(r->store, &r->db, r->err);
    for (int i = 0; i < STATEMENTS && r->rc == 0; i++)
        if (sqlite3_prepare_v2(r->db, texts[i], -1, &r->statements[i], NULL) != SQLITE_OK)
            r->rc = sqlite_error((struct sqlite_store *)r->store, r->db, r->err);
}

static int reading_end(struct reading *r)
{
    for (int i = 0; i < STATEMENTS; i++)
        sqlite3_finalize(r->statements[i]);
    sqlite_return_reader(r->store, r->db, r->rc < 0);
    profile_free(r->strings);
    table_free(&r->groups);
    table_free(&r->wanted);
    vector_free(&r->matches);
    return r->rc;
}

static void read_own_rows(struct reading *r, const struct match *match)
{
    uint32_t missing = r->wanted.count;
    struct store_cost cost;
    sqlite3_stmt *row;
    for (uint32_t i = 0; i < r->wanted.count; i++) {
        int64_t function = *(int64_t *)table_value(&r->wanted, i);
        if (function && (row = look_up(r, READ_MAIN, match->stored_ns, function))) {
            cost = sqlite_cost(row, 0);
            r->on_cost(r, match, i, &cost);
            missing--;
        }
    }
    if (!missing || !(row = look_up(r, READ_MINOR, match->stored_ns, 0)))
        return;
    struct buffer rest = sqlite_blob(row, 0);
    for (uint64_t key; missing && minor_take(&rest, &key, &cost);) {
        uint32_t wanted = table_find(&r->wanted, &key);
        if (wanted != TABLE_NONE) {
            r->on_cost(r, match, wanted, &cost);
            missing--;
        }
    }
}

/* The matches from `match` to `end` are members of one subtotal, in order. */
static void read_subtotal(struct reading *r, const struct match *match, const struct match *end,
                          uint32_t wanted)
{
    sqlite3_stmt *row =
        look_up(r, READ_SUBTOTAL, match->subtotal, *(int64_t *)table_key(&r->wanted, wanted));
    if (!row)
        return;
    struct buffer costs = sqlite_blob(row, 0);
    const uint8_t *at = (const uint8_t *)costs.data, *stop = at + costs.size;
    struct store_cost cost;
    for (uint64_t place = 0, skipped;
         varint_take(&at, stop, &skipped) && minor_take_counts(&at, stop, &cost); place++) {
        place += skipped;
        while (match < end && (uint64_t)match->place < place)
            match++;
        if (match < end && (uint64_t)match->place == place)
            r->on_cost(r, match, wanted, &cost);
    }
}

static void read_costs(struct reading *r)
{
    if (r->matches.count)
        qsort(r->matches.items, r->matches.count, sizeof *r->matches.items, by_place);
    for (size_t first = 0, end = 0; first < r->matches.count && r->rc == 0; first = end) {
        const struct match *matches = r->matches.items;
        while (end < r->matches.count && matches[end].subtotal == matches[first].subtotal)
            end++;
        if (look_up(r, READ_SUBTOTAL, matches[first].subtotal, COSTS_PRESENT))
            for (uint32_t wanted = 0; wanted < r->wanted.count; wanted++)
                read_subtotal(r, matches + first, matches + end, wanted);
        else
            for (size_t i = first; i < end; i++)
                read_own_rows(r, &matches[i]);
    }
}

static int add_match(void *context, sqlite3_stmt *row, struct error *err)
{
    (void)err;
    enum {
        AT_GROUP,
        AT_EVENT,
        AT_SAMPLED,
        AT_SUBTOTAL,
        AT_PLACE,
        AT_STORED,
        AT_END,
        AT_TOTAL,
        AT_ID
    };
    struct reading *r = context;
    struct group group = { profile_string(r->strings, sqlite_text(row, AT_GROUP)),
                           profile_string(r->strings, sqlite_text(row, AT_EVENT)),
                           sqlite3_column_int(row, AT_SAMPLED) };
    bool other_event = r->event && strcmp(r->event, group.event) != 0;
    vector_push(
        &r->matches,
        (struct match){ sqlite3_column_int64(row, AT_SUBTOTAL), sqlite3_column_int64(row, AT_PLACE),
                        sqlite3_column_int64(row, AT_STORED), sqlite3_column_int64(row, AT_END),
                        sqlite3_column_int64(row, AT_TOTAL), table_intern(&r->groups, &group),
                        other_event ? profile_string(r->strings, sqlite_text(row, AT_ID)) : NULL });
    if (r->wanted.count && r->matches.count == MATCHES_AT_ONCE) {
        read_costs(r);
        r->matches.count = 0;
    }
    return r->rc;
}

/* If the wanted functions are known by now, only the last few matches are left to be read. */
static void list_matches(struct reading *r, const struct store_query *query, enum store_grouping by)
{
    struct sql sql = { SQL_SQLITE };
    sql_add(&sql, "SELECT %s, event, sampled, subtotal, place, stored_ns, end_ns, total%s",
            group_columns[by], r->event ? ", id" : "");
    sqlite_add_search(&sql, r->store, query);
    if (r->rc == 0)
        r->rc = sqlite_select_on(r->store, r->db, sql.text.data, add_match, r, r->err);
    buffer_free(&sql.text);
}

/* Sets of labels are grouped as they are, and only then opened. The name lasts as long as r. */
static const char *group_name(struct reading *r, uint32_t number)
{
    const struct store_trend *t = r->context;
    const struct group *group = table_key(&r->groups, number);
    if (t->by != BY_LABEL)
        return group->name;
    cJSON *labels = cJSON_Parse(group->name);
    const char *value = profile_string(r->strings, json_get_string(labels, t->label, ""));
    cJSON_Delete(labels);
    return value;
}

static void tally_cost(struct reading *r, const struct match *match, uint32_t wanted,
                       const struct store_cost *cost)
{
    (void)wanted;
    const struct store_trend *t = r->context;
    struct store_tally own = store_tally_of(cost, match->total, match->end_ns);
    if (!match->id)
        store_tally_add(table_value(&r->groups, match->group), &own);
    else if (r->rc == 0)
        r->rc = t->on_unlisted(t->context, match->id, group_name(r, match->group), r->err);
}

static int trend(struct store *store, const struct store_query *query, const struct store_trend *t,
                 struct error *err)
{
    struct reading r = { store, .err = err, .event = t->event, .on_cost = tally_cost,
                         .context = (void *)t };
    reading_begin(&r);
    want(&r, t->function);
    list_matches(&r, query, t->by);
    read_costs(&r);
    for (uint32_t i = 0; i < r.groups.count && r.rc == 0; i++) {
        const struct group *group = table_key(&r.groups, i);
        struct store_tally *tally = table_value(&r.groups, i);
        tally->group = group_name(&r, i);
        tally->event = group->event;
        tally->sampled = group->sampled;
        if (tally->profiles)
            t->on_tally(t->context, tally);
    }
    return reading_end(&r);
}

/* The context is a cost for each group and wanted function. */
static void add_unit_cost(struct reading *r, const struct match *match, uint32_t wanted,
                          const struct store_cost *cost)
{
    struct store_cost *sum =
        (struct store_cost *)r->context + (size_t)wanted * r->groups.count + match->group;
    if (match->id)
        return;
    cost_add(&sum->calls, &cost->calls, 1);
    cost_add(&sum->self, &cost->self, 1);
    cost_add(&sum->inclusive, &cost->inclusive, 1);
}

static void fill_spreads(struct reading *r, struct store_spread *items, size_t count)
{
    struct store_cost *costs = r->context = xcalloc(count * r->groups.count, sizeof *costs);
    table_free(&r->wanted);
    for (size_t i = 0; i < count; i++)
        want(r, items[i].function);
    read_costs(r);
    for (size_t i = 0; i < count * r->groups.count; i++)
        store_spread_add(&items[i / r->groups.count], &costs[i]);
    free(costs);
}

static int spreads(struct store *store, const struct store_query *query,
                   const struct store_spreads *s, struct error *err)
{
    struct reading r = { store, .err = err, .event = s->event, .on_cost = add_unit_cost };
    reading_begin(&r);
    list_matches(&r, query, s->by_profile ? BY_PROFILE : BY_HOST);
    size_t at_once = 1 + MAX_UNIT_COSTS / (1 + r.groups.count);
    for (size_t done = 0; done < s->count && r.groups.count && r.rc == 0; done += at_once)
        fill_spreads(&r, s->items + done, MIN(at_once, s->count - done));
    return reading_end(&r);
}

void sqlite_add_figures(struct store *store)
{
    store->trend = trend;
    store->spreads = spreads;
}
