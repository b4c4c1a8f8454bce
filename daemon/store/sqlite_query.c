/* sqlite_query.c - reading the SQLite store, in time that grows with the answer and not with the
 * store. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/store/sqlite.h"

#define PROBE_LIMIT 2000

static int add_object(void *array, sqlite3_stmt *row, struct error *err)
{
    (void)err;
    cJSON *object = json_append_object(array);
    for (int i = 0; i < sqlite3_column_count(row); i++) {
        if (sqlite3_column_type(row, i) == SQLITE_INTEGER)
            json_add_int(object, sqlite3_column_name(row, i), sqlite3_column_int64(row, i));
        else
            json_add_string(object, sqlite3_column_name(row, i), sqlite_text(row, i));
    }
    return 0;
}

int sqlite_select_objects(struct store *store, const char *sql, cJSON **out, struct error *err)
{
    cJSON *array = cJSON_CreateArray();
    int rc = sqlite_select(store, sql, add_object, array, err);
    if (rc < 0)
        cJSON_Delete(array);
    *out = rc < 0 ? NULL : array;
    return rc;
}

static int copy_integers(void *values, sqlite3_stmt *row, struct error *err)
{
    (void)err;
    for (int i = 0; i < sqlite3_column_count(row); i++)
        ((int64_t *)values)[i] = sqlite3_column_int64(row, i);
    return 0;
}

/* A way to find the matching profiles in order of time: an index of profiles, or one label. */
struct access {
    const char *index;
    struct filter_label label;
    struct store_query served; /* the conditions that it serves */
};

static void add_label(struct sql *sql, const char *table, const struct filter_label *label)
{
    sql_add(sql, " AND %s.key", table);
    sql_text(sql, " = ", label->key);
    sql_add(sql, " AND %s.value", table);
    sql_text(sql, " = ", label->value);
}

/* How many rows an access would visit, counted only as far as matters. */
static int64_t probe(struct store *store, const struct access *access, int64_t enough)
{
    struct sql sql = { SQL_SQLITE };
    sql_add(&sql, "SELECT count(*) FROM (SELECT 1 FROM %s WHERE 1",
            access->label.key ? "labels" : "profiles");
    if (access->label.key)
        add_label(&sql, "labels", &access->label);
    sql_conditions(&sql, &access->served, "end_ns");
    sql_add(&sql, " LIMIT %" PRId64 ")", enough);
    int64_t count = enough;
    sqlite_select(store, sql.text.data, copy_integers, &count, NULL); /* the query will say why */
    buffer_free(&sql.text);
    return count;
}

/* SQLite's planner knows only averages, but one host or label may cover most profiles and another
 * next to none. So where there is a choice, look. */
static struct access choose_access(struct store *store, const struct store_query *q)
{
    const struct filter *f = &q->filter;
    struct access any = { .served = {
                              .filter = { .since_ns = f->since_ns, .until_ns = f->until_ns },
                              .owner = OWNER_ANY } };
    struct access ways[FILTER_MAX_LABELS + 3];
    size_t count = 0;
    if (q->id_prefix || q->order == ORDER_LAST_STORED || q->order == ORDER_FIRST_STORED)
        return any;
    if (f->host) {
        ways[count] = any;
        ways[count].index = "profiles_by_host";
        ways[count++].served.filter.host = f->host;
    }
    if (f->service) {
        ways[count] = any;
        ways[count].index = "profiles_by_service";
        ways[count++].served.filter.service = f->service;
    }
    for (size_t i = 0; i < f->labels.count; i++) {
        ways[count] = any;
        ways[count++].label = f->labels.items[i];
    }
    if (q->owner != OWNER_ANY) {
        ways[count] = any;
        ways[count].index = "profiles_by_owner";
        ways[count++].served.owner = q->owner;
    }
    size_t best = 0;
    int64_t fewest = PROBE_LIMIT;
    for (size_t i = 0; i < count && count > 1; i++) {
        int64_t rows = probe(store, &ways[i], fewest);
        best = rows < fewest ? i : best;
        fewest = rows;
    }
    return count ? ways[best] : any;
}

static void add_search(struct sql *sql, struct access access, const struct store_query *query,
                       bool ordered)
{
    const char *end_ns = access.label.key ? "l.time_ns" : "p.end_ns";
    if (access.label.key)
        sql_add(sql, " FROM (SELECT key, value, end_ns AS time_ns, profile FROM labels) l "
                     "CROSS JOIN profiles p ON p.stored_ns = l.profile");
    else
        sql_add(sql, " FROM profiles p%s%s", access.index ? " INDEXED BY " : "",
                access.index ?: "");
    sql_add(sql, " WHERE 1");
    if (access.label.key)
        add_label(sql, "l", &access.label);
    for (size_t i = 0; i < query->filter.labels.count; i++) {
        const struct filter_label *label = &query->filter.labels.items[i];
        if (access.label.key && strcmp(label->key, access.label.key) == 0)
            continue;
        sql_add(sql, " AND EXISTS (SELECT 1 FROM labels m "
                     "WHERE m.end_ns = p.end_ns AND m.profile = p.stored_ns");
        add_label(sql, "m", label);
        sql_add(sql, ")");
    }
    sql_conditions(sql, query, end_ns);
    if (ordered)
        sql_order(sql, query, end_ns, access.label.key ? "l.profile" : "p.stored_ns");
}

void sqlite_add_search(struct sql *sql, struct store *store, const struct store_query *query)
{
    add_search(sql, choose_access(store, query), query, false);
}

static int list(struct store *store, const struct store_query *query, cJSON **rows,
                struct error *err)
{
    struct sql sql = { SQL_SQLITE };
    sql_add(&sql, "SELECT " STORE_COLUMNS);
    add_search(&sql, choose_access(store, query), query, true);
    int rc = sqlite_select_objects(store, sql.text.data, rows, err);
    buffer_free(&sql.text);
    return rc;
}

struct outline_search {
    store_outline_visitor *visit;
    void *context;
};

static int visit_outline(void *context, sqlite3_stmt *row, struct error *err)
{
    enum { AT_ID, AT_SAMPLED, AT_SUMMED, AT_END, AT_STORED, AT_SIZE, AT_OWNER, AT_TRAITS };
    struct outline_search *search = context;
    struct store_outline outline = {
        .key = store_key_of(sqlite_text(row, AT_ID), sqlite3_column_int64(row, AT_SUMMED)),
        .end_ns = sqlite3_column_int64(row, AT_END),
        .stored_ns = sqlite3_column_int64(row, AT_STORED),
        .size = sqlite3_column_int64(row, AT_SIZE),
        .owner = sqlite3_column_int64(row, AT_OWNER),
        .sampled = sqlite3_column_int(row, AT_SAMPLED),
    };
    for (int i = AT_TRAITS; i < sqlite3_column_count(row); i++)
        outline.traits[i - AT_TRAITS] = sqlite_text(row, i);
    return search->visit(search->context, &outline, err);
}

static int scan(struct store *store, const struct store_query *query, bool with_traits,
                store_outline_visitor *visit, void *context, struct error *err)
{
    struct sql sql = { SQL_SQLITE };
    sql_add(&sql, "SELECT id, sampled, " STORE_NUMBERS "%s", with_traits ? ", " STORE_TRAITS : "");
    sqlite_add_search(&sql, store, query);
    sql_add(&sql, " LIMIT %" PRId64, query->limit ?: -1);
    int rc = sqlite_select(store, sql.text.data, visit_outline,
                           &(struct outline_search){ visit, context }, err);
    buffer_free(&sql.text);
    return rc;
}

struct body_search {
    store_body_visitor *visit;
    void *context;
    size_t missing;
};

static int visit_body(void *context, sqlite3_stmt *row, struct error *err)
{
    struct body_search *search = context;
    const void *bytes = sqlite3_column_blob(row, 1);
    search->missing--;
    return search->visit(search->context, sqlite_text(row, 0), bytes, sqlite3_column_bytes(row, 1),
                         err);
}

int sqlite_bodies(struct store *store, const char *select, const cJSON *rows,
                  store_body_visitor *visit, void *context, struct error *err)
{
    struct body_search search = { visit, context, 0 };
    struct sql sql = { SQL_SQLITE };
    sql_add(&sql, "%s WHERE id IN (", select);
    for (const cJSON *row = rows->child; row; row = row->next)
        sql_text(&sql, search.missing++ ? "," : "", json_get_string(row, "id", ""));
    sql_add(&sql, ")");
    int rc = sqlite_select(store, sql.text.data, visit_body, &search, err);
    buffer_free(&sql.text);
    if (rc == 0 && search.missing)
        return error_set(err, EAGAIN, "a profile was summed or removed meanwhile; try again");
    return rc;
}

static int bodies(struct store *store, const cJSON *rows, store_body_visitor *visit, void *context,
                  struct error *err)
{
    return sqlite_bodies(store,
                         "SELECT id, body FROM profiles CROSS JOIN bodies ON profile = stored_ns",
                         rows, visit, context, err);
}

static int hosts(struct store *store, int64_t since_ns, int64_t until_ns, cJSON **out,
                 struct error *err)
{
    char *sql = xasprintf("SELECT host, last_seen_ns FROM hosts WHERE last_seen_ns >= %" PRId64
                          " AND last_seen_ns < %" PRId64 " ORDER BY host",
                          since_ns, until_ns);
    int rc = sqlite_select_objects(store, sql, out, err);
    free(sql);
    return rc;
}

static int totals(struct store *store, struct store_totals *out, struct error *err)
{
    int64_t values[2] = { 0 };
    int rc = sqlite_select(store,
                           "SELECT (SELECT count(*) FROM profiles), "
                           "(SELECT count(*) FROM profiles WHERE forwarded = 0)",
                           copy_integers, values, err);
    *out = (struct store_totals){ values[0], values[1] };
    return rc;
}

static int size(struct store *store, int64_t *bytes, struct error *err)
{
    return sqlite_select(store,
                         "SELECT (page_count - freelist_count) * page_size "
                         "FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
                         copy_integers, bytes, err);
}

void sqlite_add_queries(struct store *store)
{
    store->list = list;
    store->scan = scan;
    store->bodies = bodies;
    store->hosts = hosts;
    store->totals = totals;
    store->size = size;
}
