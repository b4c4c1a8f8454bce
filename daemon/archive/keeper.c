#include "daemon/archive/keeper.h"

#include <errno.h>
#include <nettle/base16.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/sha256.h"
#include "daemon/archive/intake.h"
#include "daemon/archive/litter.h"
#include "daemon/archive/roster.h"
#include "daemon/archive/subtotals.h"
#include "daemon/archive/summing.h"
#include "daemon/base/log.h"
#include "daemon/base/worker.h"
#include "schema/formats/formats.h"
#include "schema/protocol/spool.h"

#define HOUR_SECONDS 3600
#define DAY_SECONDS 86400
#define TURN_NS (10 * NS_PER_SECOND)
#define ROWS_AT_ONCE 500
#define MAX_SUMMED_AT_ONCE 10000
#define ROW_OVERHEAD_BYTES 4096

struct retention {
    struct archive *archive;
    struct store *store;
    const struct config *config;
    struct store_query free_to_take; /* oldest first */
    bool for_size;                   /* stop as soon as the store fits */
    int64_t excess_bytes;
};

static bool same_text(const cJSON *a, const cJSON *b, const char *key)
{
    return strcmp(json_get_string(a, key, ""), json_get_string(b, key, "")) == 0;
}

static bool same_events(const cJSON *a, const cJSON *b)
{
    cJSON *left = cJSON_Parse(json_get_string(a, "totals", "{}"));
    cJSON *right = cJSON_Parse(json_get_string(b, "totals", "{}"));
    bool same = left && cJSON_GetArraySize(left) == cJSON_GetArraySize(right);
    for (const cJSON *event = same ? left->child : NULL; event; event = event->next)
        same &= json_get(right, event->string) != NULL;
    cJSON_Delete(left);
    cJSON_Delete(right);
    return same;
}

/* Of two rows that share host, service, owner and period. */
static bool same_series(const cJSON *a, const cJSON *b)
{
    static const char *const texts[] = { "command", "note", "build", "labels", "engine" };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (!same_text(a, b, texts[i]))
            return false;
    return json_get_int(a, "sampled", 0) == json_get_int(b, "sampled", 0) &&
           json_get_int(a, "forwarded", 0) == json_get_int(b, "forwarded", 0) && same_events(a, b);
}

/* Derived from the member that was stored first, so that two hubs which sum the same hour at the
 * same time write the same profile, and not two. */
static void name_sum(struct profile *sum, const cJSON *rows)
{
    const cJSON *first = rows->child;
    for (const cJSON *row = first; row; row = row->next)
        if (json_get_int(row, "stored_ns", 0) < json_get_int(first, "stored_ns", 0))
            first = row;
    const char *seed = json_get_string(first, "id", "");
    uint8_t digest[SHA256_DIGEST_SIZE];
    char id[PROFILE_ID_LENGTH + 1] = "";
    sha256_of_text(seed, digest);
    base16_encode_update(id, PROFILE_ID_LENGTH / 2, digest);
    sum->meta.id = profile_string(sum, id);
}

/* The sum takes its members' place in every order and filter. */
static void inherit(cJSON *sum, const cJSON *rows, int64_t period)
{
    int64_t summed = 0, stored_ns = 0;
    for (const cJSON *row = rows->child; row; row = row->next) {
        summed += json_get_int(row, "summed", 1);
        stored_ns = MAX(stored_ns, json_get_int(row, "stored_ns", 0));
    }
    json_set(sum, "summed", json_new_int(summed));
    json_set(sum, "stored_ns", json_new_int(stored_ns));
    json_set(sum, "period", json_new_int(period));
    json_set(sum, "forwarded", json_new_int(json_get_int(rows->child, "forwarded", 0)));
    json_set(sum, "build", cJSON_Duplicate(json_get(rows->child, "build"), false));
}

static int replace_by_sum(struct retention *r, const cJSON *rows, int64_t period, struct error *err)
{
    struct profile *sum;
    int rc = sum_rows(r->archive, rows, &sum, err);
    if (rc < 0)
        return rc;
    struct buffer body = { 0 };
    struct store_entry entry;
    name_sum(sum, rows);
    sum->meta.trigger =
        profile_string(sum, period == HOUR_SECONDS ? TRIGGER_HOURLY : TRIGGER_DAILY);
    profile_encode(sum, &body);
    rc = store_entry_init(&entry, sum, &body, json_get_int(rows->child, "owner", 0), err);
    if (rc == 0) {
        inherit(entry.row, rows, period);
        rc = r->store->replace(r->store, rows, &entry, err);
    }
    store_entry_free(&entry);
    buffer_free(&body);
    profile_free(sum);
    return rc;
}

/* Sums `seed` with the rest of its series in its hour or day. */
static int sum_series(struct retention *r, const cJSON *seed, int64_t period, struct error *err)
{
    struct store_query query = r->free_to_take;
    int64_t period_ns = period * NS_PER_SECOND, end_ns = json_get_int(seed, "end_ns", 0);
    query.filter.host = (char *)json_get_string(seed, "host", "");
    query.filter.service = (char *)json_get_string(seed, "service", "");
    query.filter.since_ns = end_ns - end_ns % period_ns;
    query.filter.until_ns = query.filter.since_ns + period_ns;
    query.owner = json_get_int(seed, "owner", 0);
    query.periodic = true;
    query.limit = MAX_SUMMED_AT_ONCE;
    cJSON *rows;
    int rc = r->store->list(r->store, &query, &rows, err);
    if (rc < 0)
        return rc;
    bool has_seed = false;
    for (cJSON *row = rows->child, *next; row; row = next) {
        next = row->next;
        has_seed |= same_text(row, seed, "id");
        if (!same_series(row, seed) || json_get_int(row, "period", 0) > period)
            cJSON_Delete(cJSON_DetachItemViaPointer(rows, row));
    }
    /* One that is alone keeps its id and note. So does one that another hub has just summed. */
    if (has_seed && rows->child->next) {
        rc = replace_by_sum(r, rows, period, err);
    } else {
        cJSON *alone = cJSON_CreateArray();
        cJSON_AddItemReferenceToArray(alone, (cJSON *)seed);
        rc = r->store->mark(r->store, alone, "period", period, err);
        cJSON_Delete(alone);
    }
    cJSON_Delete(rows);
    return rc;
}

/* Returns 1 if the work should go on, 0 if not, or -errno. */
static int should_go_on(struct retention *r, struct error *err)
{
    if (!r->for_size || r->archive->stopping)
        return !r->archive->stopping;
    int64_t bytes;
    int rc = r->store->size(r->store, &bytes, err);
    r->excess_bytes = rc < 0 ? 0 : bytes - (int64_t)r->config->max_size;
    return rc < 0 ? rc : r->excess_bytes > 0;
}

/* The oldest rows that match, if the work should go on. Returns how many they are, or -errno. */
static int list_oldest(struct retention *r, const struct store_query *query, cJSON **rows,
                       struct error *err)
{
    *rows = NULL;
    int rc = should_go_on(r, err);
    if (rc <= 0 || (rc = r->store->list(r->store, query, rows, err)) < 0)
        return rc;
    return cJSON_GetArraySize(*rows);
}

/* Sums what has the period `from` into whole periods `to` that ended by until_ns. Each step takes
 * its seed out of `from`, so this ends. */
static int sum_older(struct retention *r, int64_t from, int64_t to, int64_t until_ns,
                     struct error *err)
{
    struct store_query query = r->free_to_take;
    query.filter.until_ns = MAX(1, until_ns - until_ns % (to * NS_PER_SECOND));
    query.periodic = true;
    query.raw = from == 0;
    query.period = from;
    query.limit = 1;
    for (int rc = 0;;) {
        cJSON *seeds;
        int count = list_oldest(r, &query, &seeds, err);
        if (count > 0)
            rc = sum_series(r, seeds->child, to, err);
        cJSON_Delete(seeds);
        if (count <= 0 || rc < 0)
            return rc < 0 ? rc : count;
    }
}

/* Keeps the rows that make up about half of the excess, so that the next look at the size comes
 * before too much has gone. */
static void cut_to_excess(const struct retention *r, cJSON *rows)
{
    int64_t bytes = 0;
    for (cJSON *row = rows->child, *next; row; row = next) {
        next = row->next;
        if (bytes > r->excess_bytes / 2)
            cJSON_Delete(cJSON_DetachItemViaPointer(rows, row));
        else
            bytes += json_get_int(row, "size", 0) + ROW_OVERHEAD_BYTES;
    }
}

/* Deletes what ended before until_ns, or at any time if that is 0, in the order of storing. */
static int delete_older(struct retention *r, int64_t until_ns, struct error *err)
{
    struct store_query query = r->free_to_take;
    query.filter.until_ns = until_ns;
    query.order = ORDER_FIRST_STORED;
    query.limit = ROWS_AT_ONCE;
    for (int rc = 0;;) {
        cJSON *rows;
        int count = list_oldest(r, &query, &rows, err);
        if (count > 0 && r->for_size)
            cut_to_excess(r, rows);
        if (count > 0)
            rc = r->store->replace(r->store, rows, NULL, err);
        cJSON_Delete(rows);
        if (count <= 0 || rc < 0)
            return rc < 0 ? rc : count;
    }
}

/* Spares what was stored after a moment, however long ago it ended. Returns the moment. */
static int64_t spare_after(struct retention *r, int64_t moment_ns)
{
    return r->free_to_take.stored_until_ns = MAX(1, moment_ns);
}

static int apply_ages(struct retention *r, int64_t now_ns, struct error *err)
{
    const struct config *c = r->config;
    int rc = c->keep_ns ? delete_older(r, spare_after(r, now_ns - c->keep_ns), err) : 0;
    if (rc == 0 && c->daily_after_ns) {
        int64_t until_ns = spare_after(r, now_ns - c->daily_after_ns);
        rc = sum_older(r, HOUR_SECONDS, DAY_SECONDS, until_ns, err)
                 ?: sum_older(r, 0, DAY_SECONDS, until_ns, err);
    }
    if (rc == 0 && c->hourly_after_ns)
        rc = sum_older(r, 0, HOUR_SECONDS, spare_after(r, now_ns - c->hourly_after_ns), err);
    return rc;
}

static int apply_size(struct retention *r, struct error *err)
{
    struct store_query latest = { .owner = OWNER_ANY, .order = ORDER_LAST_STORED, .limit = 1 };
    cJSON *rows;
    r->for_size = true;
    int rc = should_go_on(r, err);
    if (rc <= 0 || (rc = r->store->list(r->store, &latest, &rows, err)) < 0)
        return rc;
    /* Someone may be about to look at the last one. What follows it waits for the next turn. */
    spare_after(r, json_get_int(rows->child, "stored_ns", 1));
    cJSON_Delete(rows);
    return sum_older(r, 0, HOUR_SECONDS, INT64_MAX, err)
               ?: sum_older(r, HOUR_SECONDS, DAY_SECONDS, INT64_MAX, err)
               ?: delete_older(r, 0, err);
}

int retention_apply(struct archive *a, int64_t now_ns, struct error *err)
{
    struct retention r = { .archive = a, .store = a->store, .config = a->config };
    r.free_to_take = (struct store_query){ .owner = OWNER_ANY,
                                           .this_shard = true,
                                           .unpinned = true,
                                           .forwarded = r.config->forward.url != NULL,
                                           .order = ORDER_OLDEST };
    int rc = apply_ages(&r, now_ns, err);
    if (rc == 0 && r.config->max_size)
        rc = apply_size(&r, err);
    return rc;
}

int64_t keeper_turn(void *keeper)
{
    struct keeper *k = keeper;
    struct error err;
    struct store *store = k->archive->store;
    int rc = store->prepare(store, &err);
    log_outcome("setting up the store", rc < 0 ? &err : NULL, &k->last_setup);
    if (rc < 0)
        return NS_PER_SECOND;
    if (!k->archive->surveyor)
        k->archive->surveyor = worker_start("surveyor", subtotals_turn, k->archive->subtotals);
    intake_sweep(k->archive);
    litter_expire(k->archive, clock_ns(CLOCK_REALTIME));
    roster_flush(k->archive, NULL);
    rc = retention_apply(k->archive, clock_ns(CLOCK_REALTIME), &err);
    log_outcome("retention", rc < 0 ? &err : NULL, &k->last_retention);
    rc = store->tidy(store, false, &err);
    log_outcome("erasing what was removed", rc < 0 ? &err : NULL, &k->last_tidying);
    int64_t keep_ns = k->archive->config->keep_ns;
    return keep_ns ? MIN(TURN_NS, MAX(keep_ns / 10, NS_PER_SECOND / 2)) : TURN_NS;
}
