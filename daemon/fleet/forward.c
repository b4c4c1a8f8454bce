#include "daemon/fleet/forward.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "common/fault.h"
#include "common/file.h"
#include "daemon/base/log.h"
#include "daemon/base/worker.h"
#include "daemon/fleet/monitor.h"
#include "daemon/fleet/remote.h"
#include "daemon/fleet/skipped.h"
#include "schema/formats/formats.h"
#include "schema/profile/commands.h"
#include "schema/profile/measured.h"
#include "schema/protocol/tokens.h"

#define PATIENCE_SECONDS 30
#define ROWS_AT_ONCE 100
#define MAX_TOKEN_FILE 4096
#define MAX_CA_FILE (16 << 20)
#define FIRST_RETRY_NS (NS_PER_SECOND / 4)
#define LAST_RETRY_NS (60 * NS_PER_SECOND)
#define LONGEST_HEARTBEAT_NS (3600 * NS_PER_SECOND)
#define MAX_STRIKES 3

/* Times are of CLOCK_MONOTONIC. */
struct forwarder {
    struct archive *archive;
    const struct config *config; /* of the last turn */
    struct fetcher *fetcher;
    struct fetch_request hub;
    int64_t heartbeat_due_ns, retry_due_ns, failing_since_ns;
    unsigned strikes; /* failed uploads in a row, after each of which the hub did answer */
    uint32_t skipped_told;
    struct error last;
    uv_mutex_t lock; /* for what follows, which only the forwarder's thread changes */
    struct table skipped;
    struct error failure;
};

struct forwarder *forwarder_new(struct archive *a)
{
    struct forwarder *f = xcalloc(1, sizeof *f);
    f->archive = a;
    uv_mutex_init(&f->lock);
    skipped_init(&f->skipped);
    return f;
}

void forwarder_free(struct forwarder *f)
{
    table_free(&f->skipped);
    uv_mutex_destroy(&f->lock);
    free(f);
}

void forwarder_describe(struct forwarder *f, const struct caller *caller, cJSON *info)
{
    if (!f->archive->config->forward.url)
        return;
    cJSON *forwarding = cJSON_AddObjectToObject(info, "forwarding");
    uv_mutex_lock(&f->lock);
    json_add_string(forwarding, "failure", f->failure.code ? f->failure.message : NULL);
    json_add_int(forwarding, "skipped", f->skipped.count);
    json_set(forwarding, "profiles", skipped_list(&f->skipped, caller));
    uv_mutex_unlock(&f->lock);
}

/* Read for every turn, so that a token can be changed without a reload. */
static int read_token(const struct config *config, char **token, struct error *err)
{
    struct buffer text = { 0 };
    int rc = file_read(config->forward.token_file, MAX_TOKEN_FILE, &text, err);
    *token = token_trim(text.data ?: "");
    buffer_free(&text);
    if (rc == 0 && !**token)
        return error_set(err, EINVAL,
                         "%s is empty; put in it what 'livegrind token NAME --scope write' prints "
                         "on the hub",
                         config->forward.token_file);
    return rc;
}

int forward_check(const struct config *config, struct error *err)
{
    if (!config->forward.url)
        return 0;
    if (fetch_check_url(config->forward.url, true, err) < 0)
        return config_blame(config, "forward", "url", err);
    char *token;
    struct buffer certificates = { 0 };
    int rc = read_token(config, &token, err);
    if (rc < 0)
        config_blame(config, "forward", "token-file", err);
    else if (config->forward.ca_file &&
             (rc = file_read(config->forward.ca_file, MAX_CA_FILE, &certificates, err)) < 0)
        config_blame(config, "forward", "ca-file", err);
    buffer_free(&certificates);
    free(token);
    return rc;
}

static int call_hub(struct forwarder *f, const char *method, const struct buffer *body,
                    cJSON **result, struct error *err)
{
    struct fetch_request request = f->hub;
    struct buffer unused = { 0 };
    request.body = body;
    int rc = remote_call(f->fetcher, &request, method, result, &unused, err);
    buffer_free(&unused);
    return rc;
}

/* The hub says when it wants the next. */
static int send_heartbeat(struct forwarder *f, struct error *err)
{
    cJSON *params = cJSON_CreateObject(), *result;
    json_add_string(params, "host", f->config->host);
    json_add_int(params, "skipped", f->skipped_told = f->skipped.count);
    char *text = cJSON_PrintUnformatted(params);
    int rc =
        call_hub(f, "hosts.heartbeat", &(struct buffer){ text, strlen(text), 0 }, &result, err);
    int64_t interval_ns = json_get_int(result, "interval_ns", LAST_RETRY_NS);
    if (rc == 0)
        f->heartbeat_due_ns =
            clock_ns(CLOCK_MONOTONIC) + MIN(MAX(interval_ns, FIRST_RETRY_NS), LONGEST_HEARTBEAT_NS);
    cJSON_Delete(result);
    cJSON_Delete(params);
    free(text);
    return rc;
}

/* Arguments and keys may hold anything, so they stay on the host unless the configuration asks. */
static int prepare_upload(struct forwarder *f, const cJSON *rows, struct buffer *body,
                          struct error *err)
{
    struct profile *p;
    int rc = archive_body(f->archive, rows, body, err);
    if (rc < 0)
        return rc;
    if (archive_decode(body->data ?: "", body->size, &p, err) < 0)
        return -(err->code = EBADMSG);
    bool changed =
        f->config->forward.arguments ? profile_mask_secrets(p) : profile_drop_arguments(p);
    changed |= !f->config->forward.keys && profile_drop_keys(p);
    if (changed) {
        buffer_free(body);
        profile_encode(p, body);
    }
    profile_free(p);
    return 0;
}

static int send_profile(struct forwarder *f, const cJSON *row, struct error *err)
{
    struct store *store = f->archive->store;
    const char *id = json_get_string(row, "id", "");
    struct buffer body = { 0 };
    cJSON *only = cJSON_CreateArray(), *result = NULL;
    cJSON_AddItemReferenceToArray(only, (cJSON *)row);
    int rc = prepare_upload(f, only, &body, err);
    if (rc == 0)
        rc = call_hub(f, "profile.put", &body, &result, err);
    if (rc == 0 && strcmp(json_get_string(result, "id", ""), id) != 0)
        rc = error_set(err, EPROTO, "the hub did not acknowledge profile %s", id);
    if (rc == 0) {
        fault_point("forward-after-upload");
        rc = store->mark(store, only, "forwarded", true, err);
    }
    cJSON_Delete(result);
    cJSON_Delete(only);
    buffer_free(&body);
    return rc;
}

/* Whether the result of an upload is a failure that lies with that profile. Something between us
 * and the hub may also time out or hang up on it, which looks like an outage until the hub is
 * asked. */
static bool is_profiles_fault(struct forwarder *f, int rc)
{
    struct error ignored;
    bool struck = (rc == -EPROTO || rc == -EHOSTDOWN) && send_heartbeat(f, &ignored) == 0;
    f->strikes = struck ? f->strikes + 1 : 0;
    if (rc != -EBADMSG && rc != -EFBIG && f->strikes < MAX_STRIKES)
        return false;
    f->strikes = 0;
    return true;
}

static void skip(struct forwarder *f, const cJSON *row, const struct error *cause)
{
    log_line("profile %s is not forwarded, and stays here: %s", json_get_string(row, "id", ""),
             cause->message);
    uv_mutex_lock(&f->lock);
    skipped_add(&f->skipped, row, cause->message);
    uv_mutex_unlock(&f->lock);
}

static void keep_skipped(struct forwarder *f, const cJSON *rows)
{
    uv_mutex_lock(&f->lock);
    skipped_keep(&f->skipped, rows);
    uv_mutex_unlock(&f->lock);
    monitor_note_skipped("", f->skipped.count);
}

/* Leaves in `rows` those that were not sent. */
static int send_rows(struct forwarder *f, cJSON *rows, struct error *err)
{
    for (cJSON *row = rows->child, *next; row; row = next) {
        next = row->next;
        if (skipped_holds(&f->skipped, row))
            continue;
        int rc = archive_check_running(f->archive, err) ?: send_profile(f, row, err);
        if (is_profiles_fault(f, rc))
            skip(f, row, err);
        else if (rc < 0)
            return rc;
        else
            cJSON_Delete(cJSON_DetachItemViaPointer(rows, row));
    }
    return 0;
}

/* Returns 1 if more may be waiting, 0 if not, or -errno. */
static int send_oldest(struct forwarder *f, struct error *err)
{
    struct store *store = f->archive->store;
    struct store_query query = { .owner = OWNER_ANY,
                                 .unforwarded = true,
                                 .order = ORDER_OLDEST,
                                 .limit = ROWS_AT_ONCE + f->skipped.count };
    cJSON *rows;
    int rc = store->list(store, &query, &rows, err);
    if (rc < 0)
        return rc;
    int listed = cJSON_GetArraySize(rows);
    rc = send_rows(f, rows, err);
    if (cJSON_GetArraySize(rows) < listed)
        worker_wake(f->archive->keeper, NS_PER_SECOND); /* retention may take them now */
    keep_skipped(f, rows);
    cJSON_Delete(rows);
    return rc < 0 ? rc : listed == query.limit;
}

/* The connection is not kept between turns: a hub serves far more hosts than connections. */
static int visit_hub(struct forwarder *f, struct error *err)
{
    char *token;
    int rc = read_token(f->config, &token, err);
    f->fetcher = fetcher_new();
    f->hub = (struct fetch_request){ .url = f->config->forward.url,
                                     .token = token,
                                     .ca_file = f->config->forward.ca_file,
                                     .patience_seconds = PATIENCE_SECONDS,
                                     .cancel = &f->archive->stopping };
    if (rc == 0 && clock_ns(CLOCK_MONOTONIC) >= f->heartbeat_due_ns)
        rc = send_heartbeat(f, err);
    if (rc == 0)
        rc = send_oldest(f, err);
    if (f->skipped.count != f->skipped_told)
        f->heartbeat_due_ns = 0;
    fetcher_free(f->fetcher);
    free(token);
    return rc;
}

/* Waits a quarter as long as the trouble has lasted, give or take, so a short outage is made up for
 * at once, and a fleet does not come back in step after a long one. */
static int64_t plan_retry(struct forwarder *f, int64_t now_ns)
{
    f->failing_since_ns = f->failing_since_ns ?: now_ns;
    int64_t wait_ns = MIN(MAX((now_ns - f->failing_since_ns) / 4, FIRST_RETRY_NS), LAST_RETRY_NS);
    wait_ns = wait_ns / 100 * (50 + arc4random_uniform(100));
    f->retry_due_ns = now_ns + wait_ns;
    return wait_ns;
}

int64_t forwarder_turn(void *forwarder)
{
    struct forwarder *f = forwarder;
    const struct config *config = f->archive->config;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (config != f->config) {
        f->config = config;
        f->heartbeat_due_ns = f->retry_due_ns = f->failing_since_ns = 0;
        keep_skipped(f, NULL);
    }
    if (!config->forward.url)
        return LONGEST_HEARTBEAT_NS;
    if (now_ns < f->retry_due_ns)
        return f->retry_due_ns - now_ns;

    struct error err;
    int rc = visit_hub(f, &err);
    uv_mutex_lock(&f->lock);
    f->failure = rc < 0 ? err : (struct error){ 0 };
    uv_mutex_unlock(&f->lock);
    if (!f->archive->stopping)
        log_outcome("forwarding", rc < 0 ? &err : NULL, &f->last);
    now_ns = clock_ns(CLOCK_MONOTONIC);
    if (rc < 0)
        return plan_retry(f, now_ns);
    f->failing_since_ns = 0;
    return rc > 0 ? 0 : MAX(f->heartbeat_due_ns - now_ns, 0);
}
