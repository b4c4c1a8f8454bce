/* archive.h - an archive for unit tests, on a real store: SQLite, or the ClickHouse servers in
 * TEST_CLICKHOUSE_URLS (one for each shard). */
#ifndef TESTS_LIB_ARCHIVE_H
#define TESTS_LIB_ARCHIVE_H

#include "tests/lib/unit.h"

#include <unistd.h>

#include "common/clock.h"
#include "daemon/archive/keeper.h"
#include "daemon/archive/subtotals.h"
#include "schema/formats/formats.h"

#define MINUTE_NS (60 * NS_PER_SECOND)
#define HOUR_NS (60 * MINUTE_NS)
#define DAY_NS (24 * HOUR_NS)
#define MIDNIGHT_NS (20000 * DAY_NS)

static char folder[] = "/tmp/livegrind-store.XXXXXX";
static struct config config = { .host = "here", .hub.silent_after_ns = HOUR_NS };
static VECTOR(struct archive *) shards;
static struct error err;
static struct buffer received;

static inline int call_as(struct caller caller, const char *method, const struct buffer *sent,
                          const char *text, cJSON **result)
{
    cJSON *params = NULL;
    assert_int_equal(json_parse(text, strlen(text), &params, &err), 0);
    struct archive_call call = { shards.items[0], caller, params, .sent = sent };
    int rc = archive_method(method)->run(&call, &err);
    cJSON_Delete(params);
    buffer_free(&received);
    received = call.body;
    cJSON_Delete(*result);
    *result = call.result;
    return rc;
}

/* The latest result, which lasts until the next call. Parameters use ' for ". */
static cJSON *answer;

static inline int try_as(int64_t uid, const char *method, const char *params)
{
    char *text = xstrdup(params);
    for (char *quote = text; (quote = strchr(quote, '\''));)
        *quote = '"';
    int rc = call_as((struct caller){ uid, 0, uid == 0, uid == 0 }, method, NULL, text, &answer);
    free(text);
    return rc;
}

static inline cJSON *ask(const char *method, const char *params)
{
    if (try_as(0, method, params) < 0)
        fail_msg("%s %s: %s", method, params, err.message);
    return answer;
}

/* Between begin_batch() and end_batch(), profiles wait for one commit, which is far quicker. */
static bool batching;
static VECTOR(struct store_entry *) batch;

static inline void put_profile(const struct profile *p, int64_t owner)
{
    struct buffer *body = xcalloc(1, sizeof *body);
    profile_encode(p, body);
    if (batching) {
        vector_push(&batch, xcalloc(1, sizeof **batch.items));
        assert_int_equal(store_entry_init(batch.items[batch.count - 1], p, body, owner, &err), 0);
        return;
    }
    if (call_as((struct caller){ .uid = owner }, "profile.put", body, "{}", &answer) < 0)
        fail_msg("%s", err.message);
    buffer_free(body);
    free(body);
}

static inline void begin_batch(void)
{
    batching = true;
}

static inline void end_batch(void)
{
    struct store *store = shards.items[0]->store;
    if (store->put(store, batch.items, batch.count, &err) < 0)
        fail_msg("%s", err.message);
    for (size_t i = 0; i < batch.count; i++) {
        struct buffer *body = (struct buffer *)batch.items[i]->body;
        buffer_free(body);
        free(body);
        store_entry_free(batch.items[i]);
        free(batch.items[i]);
    }
    vector_free(&batch);
    batching = false;
}

static inline void retain(struct config settings, int64_t now_ns)
{
    for (size_t i = 0; i < shards.count; i++) {
        shards.items[i]->config = &settings;
        if (retention_apply(shards.items[i], now_ns, &err) < 0)
            fail_msg("%s", err.message);
        shards.items[i]->config = &config;
    }
}

/* Makes the subtotals that the daemon would, given time. */
static inline void settle(void)
{
    for (size_t i = 0; i < shards.count; i++)
        if (subtotals_settle(shards.items[i], clock_ns(CLOCK_REALTIME) + DAY_NS, &err) < 0)
            fail_msg("%s", err.message);
}

static inline int open_store(UNUSED void **state)
{
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    struct store *store;
    for (char *url, *urls = getenv("TEST_CLICKHOUSE_URLS"); (url = strsep(&urls, " "));) {
        store = store_open_clickhouse(url);
        if (store->prepare(store, &err) < 0)
            fail_msg("%s", err.message);
        vector_push(&shards, archive_new(store, folder, &config));
    }
    if (!shards.count) {
        assert_int_equal(store_open_sqlite("livegrind.db", &store, &err), 0);
        vector_push(&shards, archive_new(store, folder, &config));
    }
    return 0;
}

static inline int close_store(UNUSED void **state)
{
    for (size_t i = 0; i < shards.count; i++)
        archive_free(shards.items[i]);
    unlink("livegrind.db");
    return rmdir(folder);
}

#endif
