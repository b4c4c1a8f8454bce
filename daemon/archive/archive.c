#include "daemon/archive/archive.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/hash.h"
#include "daemon/archive/changes.h"
#include "daemon/archive/intake.h"
#include "daemon/archive/roster.h"
#include "daemon/archive/subtotals.h"
#include "daemon/archive/summing.h"
#include "daemon/archive/trend.h"
#include "daemon/base/worker.h"
#include "schema/formats/formats.h"

#define MAX_SELECTED 100000
#define MAX_LISTED 10000
#define DEFAULT_LISTED 1000

struct archive *archive_new(struct store *store, const char *spool, const struct config *config)
{
    struct archive *a = xcalloc(1, sizeof *a);
    a->store = store;
    a->spool = spool;
    a->config = config;
    a->intake = intake_new();
    a->roster = roster_new();
    a->subtotals = subtotals_new(a);
    return a;
}

void archive_free(struct archive *a)
{
    if (!a)
        return;
    a->stopping = true;
    if (a->surveyor) {
        worker_stop(a->surveyor);
        worker_free(a->surveyor);
    }
    subtotals_free(a->subtotals);
    roster_flush(a, NULL);
    roster_free(a->roster);
    intake_free(a->intake);
    a->store->close(a->store);
    free(a);
}

int archive_check_running(const struct archive *a, struct error *err)
{
    return a->stopping ? error_set(err, EAGAIN, "the daemon is stopping; try again") : 0;
}

int archive_query(struct archive_call *call, struct store_query *query, struct error *err)
{
    intake_sweep(call->archive);
    *query = (struct store_query){ .owner = call->caller.sees_all ? OWNER_ANY : call->caller.uid };
    return filter_parse(&query->filter, json_get_string(call->params, "filter", ""), err);
}

int archive_decode(const void *bytes, size_t size, struct profile **out, struct error *err)
{
    return profile_decode_within(bytes, size, MAX_DECODED_BYTES, out, err);
}

static int copy_body(void *out, const char *id, const void *bytes, size_t size, struct error *err)
{
    (void)id, (void)err;
    buffer_append(out, bytes, size);
    return 0;
}

int archive_body(struct archive *a, const cJSON *rows, struct buffer *out, struct error *err)
{
    return a->store->bodies(a->store, rows, copy_body, out, err);
}

/* Narrows the query to what a reference means. It borrows `reference`, which is put in lower case
 * if it is an id. */
static int parse_reference(char *reference, struct store_query *query, bool has_filter,
                           struct error *err)
{
    if (strchr(reference, '=')) {
        query->limit = MAX_SELECTED + 1;
        return has_filter ? 0 : filter_parse(&query->filter, reference, err);
    }
    int used = 0;
    sscanf(reference, "last~%*9[0-9]%n", &used);
    if (strcmp(reference, "last") == 0 || (used && !reference[used])) {
        query->order = ORDER_LAST_STORED;
        query->offset = used ? strtoll(reference + strlen("last~"), NULL, 10) : 0;
        query->limit = 1;
        return 0;
    }
    if (!*reference || reference[strspn(reference, "0123456789abcdefABCDEF")])
        return error_set(err, EINVAL,
                         "'%s' is not a stored profile; give an id, last, last~N or a selector "
                         "like service=cache,since=2h",
                         reference);
    for (char *at = reference; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    query->id_prefix = reference;
    query->limit = 2;
    return 0;
}

static int check_selection(const char *reference, const struct store_query *query,
                           const cJSON *rows, struct error *err)
{
    int count = cJSON_GetArraySize(rows);
    if (count == 0 && strcmp(reference, "last") == 0)
        return error_set(err, ENOENT,
                         "no profile is stored yet that is your own; make one with 'livegrind run' "
                         "or 'livegrind attach', or give an id from 'livegrind history'");
    if (count == 0)
        return error_set(err, ENOENT, "no profile matches '%s'; 'livegrind history' lists them",
                         reference);
    if (count > 1 && query->id_prefix)
        return error_set(err, ENOTUNIQ, "'%s' begins several ids (%s, %s); give more of it",
                         reference, json_get_string(rows->child, "id", ""),
                         json_get_string(rows->child->next, "id", ""));
    if (count > MAX_SELECTED)
        return error_set(err, E2BIG, "'%s' matches over %d profiles; narrow it, as with since=1d",
                         reference, MAX_SELECTED);
    return 0;
}

/* The query for `reference`, which is a copy of the call's `profile`. The caller frees
 * query->filter, also after a failure. */
static int query_reference(struct archive_call *call, char *reference, struct store_query *query,
                           struct error *err)
{
    int rc = archive_query(call, query, err);
    if (rc == 0)
        rc = parse_reference(reference, query, json_get(call->params, "filter"), err);
    if (query->order == ORDER_LAST_STORED && call->caller.uid != OWNER_REMOTE)
        query->owner = call->caller.uid; /* or anyone could put a profile in the way of root's */
    return rc;
}

/* The rows that the call's `profile` refers to: at least one. The caller owns *rows, also after a
 * failure. */
static int select_rows(struct archive_call *call, cJSON **rows, struct error *err)
{
    struct store *store = call->archive->store;
    struct store_query query;
    char *reference = xstrdup(json_get_string(call->params, "profile", ""));
    int rc = query_reference(call, reference, &query, err);
    if (rc == 0)
        rc = store->list(store, &query, rows, err);
    if (rc == 0)
        rc = check_selection(reference, &query, *rows, err);
    filter_free(&query.filter);
    free(reference);
    return rc;
}

static int select_own_rows(struct archive_call *call, cJSON **rows, struct error *err)
{
    int rc = select_rows(call, rows, err);
    for (const cJSON *row = rc == 0 ? (*rows)->child : NULL; row; row = row->next)
        if (!call->caller.administers && json_get_int(row, "owner", OWNER_ANY) != call->caller.uid)
            return error_set(err, EPERM, "profile %s is another user's, so nothing was changed",
                             json_get_string(row, "id", ""));
    return rc;
}

static int get_one(struct archive_call *call, struct summed *summed, struct error *err)
{
    cJSON *rows = NULL;
    int rc = select_rows(call, &rows, err);
    if (rc == 0) {
        const char *id = json_get_string(rows->child, "id", "");
        summed->profiles = 1;
        summed->owner = json_get_int(rows->child, "owner", OWNER_ANY);
        snprintf(summed->edition, sizeof summed->edition, "%016" PRIx64, hash_text(id, strlen(id)));
    }
    if (rc == 0 && strcmp(summed->edition, summed->unless) != 0)
        rc = archive_body(call->archive, rows, &call->body, err);
    cJSON_Delete(rows);
    return rc;
}

/* A profile that is alone keeps its processes and threads. */
static int encode_sum(struct archive_call *call, struct profile *sum, const struct summed *summed,
                      struct error *err)
{
    if (summed->profiles > 1) {
        char *remark =
            xasprintf("This is the sum of %" PRId64 " stored profiles.", summed->profiles);
        profile_remark(sum, remark);
        profile_encode(sum, &call->body);
        free(remark);
        return 0;
    }
    cJSON *rows = cJSON_CreateArray();
    json_add_string(json_append_object(rows), "id", sum->meta.id);
    int rc = archive_body(call->archive, rows, &call->body, err);
    cJSON_Delete(rows);
    return rc;
}

static int get_sum(struct archive_call *call, struct summed *summed, struct error *err)
{
    struct store_query query;
    struct profile *sum = NULL;
    char *selector = xstrdup(summed->name);
    int rc = query_reference(call, selector, &query, err)
                 ?: sum_query(call->archive, &query, summed, &sum, err);
    if (sum)
        rc = encode_sum(call, sum, summed, err);
    profile_free(sum);
    filter_free(&query.filter);
    free(selector);
    return rc;
}

static int get(struct archive_call *call, struct error *err)
{
    struct summed summed = { json_get_string(call->params, "profile", ""),
                             json_get_string(call->params, "unless", ""), .owner = OWNER_ANY };
    int rc = (strchr(summed.name, '=') ? get_sum : get_one)(call, &summed, err);
    call->result = cJSON_CreateObject();
    json_add_int(call->result, "count", summed.profiles);
    json_add_string(call->result, "edition", summed.edition);
    cJSON_AddBoolToObject(call->result, "own",
                          summed.owner == call->caller.uid && summed.owner != OWNER_REMOTE);
    return rc;
}

/* Turns a row of the store into one of `history --json`. */
static void present(cJSON *row)
{
    static const char *const objects[] = { "labels", "totals" };
    static const char *const switches[] = { "sampled", "incomplete", "pinned", "forwarded" };
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        cJSON *object;
        const char *text = json_get_string(row, objects[i], "");
        json_parse(text, strlen(text), &object, NULL);
        json_set(row, objects[i], object ?: cJSON_CreateObject());
    }
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        json_set(row, switches[i], cJSON_CreateBool(json_get_int(row, switches[i], 0) != 0));
    cJSON_DeleteItemFromObjectCaseSensitive(row, "event");
    cJSON_DeleteItemFromObjectCaseSensitive(row, "total");
}

static int list(struct archive_call *call, struct error *err)
{
    struct store *store = call->archive->store;
    struct store_query query;
    int rc = archive_query(call, &query, err);
    const cJSON *after = json_get(call->params, "after");
    query.before_end_ns = json_get_int(after, "end_ns", 0);
    query.before_stored_ns = json_get_int(after, "stored_ns", 0);
    query.limit = json_get_int(call->params, "limit", DEFAULT_LISTED);
    if (query.limit <= 0 || query.limit > MAX_LISTED)
        query.limit = MAX_LISTED;
    if (rc == 0)
        rc = store->list(store, &query, &call->result, err);
    for (cJSON *row = rc == 0 ? call->result->child : NULL; row; row = row->next)
        present(row);
    filter_free(&query.filter);
    return rc;
}

static cJSON *ids_of(const cJSON *rows)
{
    cJSON *result = cJSON_CreateObject(), *ids = cJSON_AddArrayToObject(result, "ids");
    for (const cJSON *row = rows ? rows->child : NULL; row; row = row->next)
        cJSON_AddItemToArray(ids, cJSON_CreateString(json_get_string(row, "id", "")));
    return result;
}

static int pin_profiles(struct archive_call *call, struct error *err)
{
    struct store *store = call->archive->store;
    cJSON *rows = NULL;
    int rc = select_own_rows(call, &rows, err);
    if (rc == 0 && !json_get_bool(call->params, "dry_run", false))
        rc = store->mark(store, rows, "pinned", json_get_bool(call->params, "pinned", true), err);
    call->result = ids_of(rows);
    cJSON_Delete(rows);
    return rc;
}

static int check_unpinned(const cJSON *rows, struct error *err)
{
    for (const cJSON *row = rows->child; row; row = row->next) {
        const char *id = json_get_string(row, "id", "");
        if (json_get_int(row, "pinned", 0))
            return error_set(err, EBUSY,
                             "profile %s is pinned, so nothing was deleted; release it with "
                             "'livegrind pin --remove %s', or delete with --force",
                             id, id);
    }
    return 0;
}

static int delete_profiles(struct archive_call *call, struct error *err)
{
    struct store *store = call->archive->store;
    cJSON *rows = NULL;
    int rc = select_own_rows(call, &rows, err);
    if (rc == 0 && !json_get_bool(call->params, "force", false))
        rc = check_unpinned(rows, err);
    if (rc == 0 && !json_get_bool(call->params, "dry_run", false)) {
        if (check_unpinned(rows, NULL) < 0)
            rc = store->mark(store, rows, "pinned", false, err);
        if (rc == 0 && (rc = store->replace(store, rows, NULL, err)) == 0)
            store->tidy(store, true, NULL);
        worker_wake(call->archive->surveyor, 0);
    }
    call->result = ids_of(rows);
    cJSON_Delete(rows);
    return rc;
}

const struct archive_method *archive_method(const char *name)
{
    static const struct archive_method methods[] = {
        { .name = "profile.put", .run = intake_put, .changes = true },
        { .name = "profile.pin", .run = pin_profiles, .changes = true },
        { .name = "profile.delete", .run = delete_profiles, .changes = true },
        { .name = "profile.get", .run = get },
        { .name = "profile.list", .run = list },
        { .name = "profile.trend", .run = trend_compute },
        { .name = "profile.changes", .run = changes_compute },
        { .name = "hosts.list", .run = roster_list },
    };
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (strcmp(methods[i].name, name) == 0)
            return &methods[i];
    return NULL;
}
