/* sqlite_trend.c - a trend from the SQLite store: from blocks where there are any, and profile by
 * profile for the rest. */
#include <inttypes.h>
#include <string.h>

#include "daemon/store/block.h"
#include "daemon/store/minor.h"
#include "daemon/store/sqlite.h"
#include "daemon/store/tally.h"

/* Both kinds of row begin alike. */
enum { AT_GROUP, AT_EVENT, AT_SAMPLED, AT_REST };
enum { AT_END = AT_REST, AT_TOTAL, AT_CALLS, AT_SELF, AT_INCLUSIVE, AT_MINOR, AT_ID };
enum { AT_SUM = AT_REST, AT_MEMBERS, AT_HOSTS, AT_COSTS };

static const char *const groups[] = {
    [BY_LABEL] = "p.labels",
    [BY_HOST] = "host",
    [BY_SERVICE] = "service",
    [BY_BUILD] = "build",
    [BY_PROFILE] = "p.id",
    [BY_HOUR] = "p.end_ns / 3600000000000",
    [BY_DAY] = "p.end_ns / 86400000000000",
};

struct search {
    const struct store_query *query;
    const struct store_trend *trend;
    uint64_t key;
    /* The labels of the previous row, which most rows repeat, as text and parsed. */
    char *labels_text;
    cJSON *labels;
};

static const char *group_of(struct search *s, sqlite3_stmt *row)
{
    const char *text = sqlite_text(row, AT_GROUP);
    if (s->trend->by != BY_LABEL)
        return text;
    if (!s->labels_text || strcmp(s->labels_text, text) != 0) {
        free(s->labels_text);
        cJSON_Delete(s->labels);
        s->labels_text = xstrdup(text);
        s->labels = cJSON_Parse(text);
    }
    return json_get_string(s->labels, s->trend->label, "");
}

static struct store_tally empty_tally(struct search *s, sqlite3_stmt *row)
{
    return (struct store_tally){ .group = group_of(s, row),
                                 .event = sqlite_text(row, AT_EVENT),
                                 .sampled = sqlite3_column_int(row, AT_SAMPLED) };
}

static int visit_profile(void *context, sqlite3_stmt *row, struct error *err)
{
    struct search *s = context;
    const struct store_trend *t = s->trend;
    struct store_cost cost = { NULL, sqlite3_column_int64(row, AT_CALLS),
                               sqlite3_column_int64(row, AT_SELF),
                               sqlite3_column_int64(row, AT_INCLUSIVE) };
    if (sqlite3_column_type(row, AT_CALLS) == SQLITE_NULL &&
        !minor_find(sqlite_blob(row, AT_MINOR), s->key, &cost))
        return 0;
    struct store_tally tally = empty_tally(s, row);
    if (t->event && strcmp(t->event, tally.event) != 0)
        return t->on_unlisted(t->context, sqlite_text(row, AT_ID), tally.group, err);
    struct store_tally own = store_tally_of(&cost, sqlite3_column_int64(row, AT_TOTAL),
                                            sqlite3_column_int64(row, AT_END));
    store_tally_add(&tally, &own);
    t->on_tally(t->context, &tally);
    return 0;
}

static int visit_block(void *context, sqlite3_stmt *row, struct error *err)
{
    (void)err;
    struct search *s = context;
    struct buffer sum = sqlite_blob(row, AT_SUM);
    struct block_slice slice = { empty_tally(s, row), sqlite_blob(row, AT_MEMBERS),
                                 sqlite_string(row, AT_HOSTS), sqlite_blob(row, AT_COSTS) };
    if (sum.size == BLOCK_SUM_BYTES) {
        memcpy(BLOCK_SUM(&slice.series), sum.data, sum.size);
        s->trend->on_tally(s->trend->context, &slice.series);
    } else {
        block_tally(&slice, &s->query->filter, s->trend);
    }
    return 0;
}

/* Appends " AND ..." so that the blocks, as p, are those that may hold a profile that matches. */
static void add_block_conditions(struct sql *sql, const struct store_query *query)
{
    const struct filter *f = &query->filter;
    struct store_query of_series = *query;
    of_series.filter.host = NULL;
    of_series.filter.until_ns = 0;
    sql_conditions(sql, &of_series, "p.end_ns");
    if (f->until_ns)
        sql_add(sql, " AND first_end_ns < %" PRId64, f->until_ns);
    if (f->host) {
        sql_text(sql, " AND p.id IN (SELECT block FROM profiles WHERE host = ", f->host);
        sql_add(sql, ")");
    }
    for (size_t i = 0; i < f->labels.count; i++) {
        sql_text(sql, " AND EXISTS (SELECT 1 FROM json_each(p.labels) WHERE key = ",
                 f->labels.items[i].key);
        sql_text(sql, " AND value = ", f->labels.items[i].value);
        sql_add(sql, ")");
    }
}

/* Appends whether a block has columns for the event that is wanted. */
static void add_has_columns(struct sql *sql, const struct store_trend *t)
{
    sql_add(sql, "(NOT thin");
    if (t->event)
        sql_text(sql, " AND event = ", t->event);
    sql_add(sql, ")");
}

static void select_blocks(struct sql *sql, const struct search *s)
{
    const struct filter *f = &s->query->filter;
    bool divided = f->host || s->trend->by == BY_HOST || s->trend->by == BY_HOUR;
    sql_add(sql,
            "SELECT key, event, sampled, iif(whole, sum, NULL), "
            "(SELECT members FROM block_members m WHERE m.block = id AND NOT whole), "
            "(SELECT hosts FROM block_members m WHERE m.block = id AND %d), "
            "iif(whole, NULL, costs) FROM (SELECT %s AS key, *, %d AND sum NOTNULL AND "
            "first_end_ns >= %" PRId64 " AND end_ns <= %" PRId64 " AS whole FROM blocks p "
            "CROSS JOIN block_columns c ON c.block = id AND function = %" PRIu64 " WHERE ",
            f->host || s->trend->by == BY_HOST,
            s->trend->by == BY_HOST ? "''" : groups[s->trend->by], !divided, f->since_ns,
            f->until_ns ? f->until_ns - 1 : INT64_MAX, s->key);
    add_has_columns(sql, s->trend);
    add_block_conditions(sql, s->query);
    sql_add(sql, ")");
}

/* Selects the profiles that match, or with `unpacked` only those that select_blocks() leaves. */
static void select_profiles(struct sql *sql, struct store *store, const struct search *s,
                            bool unpacked)
{
    struct sql joined = { SQL_SQLITE };
    sql_text(&joined,
             "LEFT JOIN costs c ON c.profile = p.stored_ns AND c.function = "
             "(SELECT id FROM functions WHERE name = ",
             s->trend->function);
    sql_add(&joined, ")");
    sql_add(
        sql,
        "SELECT %s, event, sampled, p.end_ns, total, calls, self, inclusive, "
        "iif(calls IS NULL, (SELECT costs FROM minor_costs WHERE profile = p.stored_ns), NULL), %s",
        groups[s->trend->by], s->trend->event ? "p.id" : "NULL");
    sqlite_add_search(sql, store, s->query, unpacked ? "profiles_by_block" : NULL,
                      joined.text.data);
    buffer_free(&joined.text);
    if (!unpacked)
        return;
    sql_add(sql, " AND block IN (SELECT 0 UNION ALL SELECT id FROM blocks p WHERE NOT ");
    add_has_columns(sql, s->trend);
    add_block_conditions(sql, s->query);
    sql_add(sql, ")");
}

int sqlite_trend(struct store *store, const struct store_query *query, const struct store_trend *t,
                 struct error *err)
{
    struct search s = { .query = query, .trend = t, .key = minor_key(t->function) };
    struct sql profiles = { SQL_SQLITE }, blocks = { SQL_SQLITE };
    bool by_blocks = t->by != BY_PROFILE;
    select_profiles(&profiles, store, &s, by_blocks);
    if (by_blocks)
        select_blocks(&blocks, &s);
    const struct sqlite_read reads[] = { { profiles.text.data, visit_profile },
                                         { blocks.text.data, visit_block },
                                         { 0 } };
    int rc = sqlite_select_all(store, reads, &s, err);
    free(s.labels_text);
    cJSON_Delete(s.labels);
    buffer_free(&profiles.text);
    buffer_free(&blocks.text);
    return rc;
}
