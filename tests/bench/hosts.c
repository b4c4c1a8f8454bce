/* hosts.c - a simulated fleet for tests/bench/fleet: 1,000 hosts that each have the same real
 * profile, under ids, times, services and labels of their own.
 *
 *     hosts upload PROFILE COUNT URL CA-FILE    sends them to a hub, and prints how many a second
 *     hosts fill PROFILE COUNT DATABASE         writes them straight into a store
 *
 * Whatever their count, they cover the same 30 days and ten versions, so a query has as many rows
 * of answer in a large store as in a small one. */
#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <uv.h>

#include "common/clock.h"
#include "daemon/fleet/remote.h"
#include "daemon/store/store.h"
#include "schema/formats/formats.h"
#include "schema/protocol/spool.h"

#define HOSTS 1000
#define SERVICES 10
#define VERSIONS 10
#define SENDERS 32
#define FILLED_AT_ONCE 100
#define START_NS (1700000000 * NS_PER_SECOND)
#define SPAN_NS (NS_PER_SECOND * 86400 * 30)

struct identity {
    char id[PROFILE_ID_LENGTH + 1], host[16], service[16], version[24];
    int64_t end_ns;
};

static struct identity identity_of(long number, long count)
{
    struct identity i = { .end_ns = START_NS + SPAN_NS / count * number };
    profile_id_new(i.id);
    snprintf(i.host, sizeof i.host, "host-%ld", number % HOSTS);
    snprintf(i.service, sizeof i.service, "cache-%ld", number % SERVICES);
    snprintf(i.version, sizeof i.version, "%ld", 1 + number * VERSIONS / count);
    return i;
}

static void check(int rc, const struct error *err)
{
    if (rc < 0) {
        fprintf(stderr, "hosts: %s\n", err->message);
        exit(1);
    }
}

static void encode_as(struct profile *p, struct identity i, struct buffer *body)
{
    p->meta.id = profile_string(p, i.id);
    p->meta.host = profile_string(p, i.host);
    p->meta.service = profile_string(p, i.service);
    p->meta.end_ns = i.end_ns;
    profile_label(p, "version", i.version);
    profile_encode(p, body);
}

struct uploads {
    struct fetch_request hub;
    struct buffer *bodies;
    long count;
    _Atomic long next;
};

/* A new connection, and so a TLS handshake, for each profile, as with real hosts. */
static void send_some(void *argument)
{
    struct uploads *u = argument;
    for (long number; (number = u->next++) < u->count;) {
        struct fetcher *f = fetcher_new();
        struct fetch_request request = u->hub;
        struct error err;
        cJSON *result;
        request.body = &u->bodies[number];
        check(remote_call(f, &request, "profile.put", &result, NULL, &err), &err);
        cJSON_Delete(result);
        fetcher_free(f);
    }
}

static void upload(struct profile *p, long count, const char *url, const char *ca_file)
{
    struct uploads u = { .hub = { url, getenv("LIVEGRIND_TOKEN"), ca_file, .patience_seconds = 60 },
                         .bodies = xcalloc(count, sizeof *u.bodies),
                         .count = count };
    for (long number = 0; number < count; number++)
        encode_as(p, identity_of(number, count), &u.bodies[number]);
    uv_thread_t senders[SENDERS];
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    for (int i = 0; i < SENDERS; i++)
        uv_thread_create(&senders[i], send_some, &u);
    for (int i = 0; i < SENDERS; i++)
        uv_thread_join(&senders[i]);
    printf("%.0f\n", 1e9 * (double)count / (double)(clock_ns(CLOCK_MONOTONIC) - start_ns));
    for (long number = 0; number < count; number++)
        buffer_free(&u.bodies[number]);
    free(u.bodies);
}

/* Shares all but its row with the model. */
static struct store_entry entry_like(const struct store_entry *model, struct identity i)
{
    struct store_entry entry = *model;
    char labels[64];
    snprintf(labels, sizeof labels, "{\"version\":\"%s\"}", i.version);
    entry.row = cJSON_Duplicate(model->row, true);
    json_set(entry.row, "id", cJSON_CreateString(i.id));
    json_set(entry.row, "host", cJSON_CreateString(i.host));
    json_set(entry.row, "service", cJSON_CreateString(i.service));
    json_set(entry.row, "labels", cJSON_CreateString(labels));
    json_set(entry.row, "end_ns", json_new_int(i.end_ns));
    json_set(entry.row, "stored_ns", json_new_int(i.end_ns));
    return entry;
}

/* Oldest first, and packed as they arrive, as by a daemon. */
static void fill(struct profile *p, long count, const char *database)
{
    static struct store_entry entries[FILLED_AT_ONCE], *batch[FILLED_AT_ONCE];
    struct store_entry model;
    struct buffer body = { 0 };
    struct store *store;
    struct error err;
    encode_as(p, identity_of(0, count), &body);
    check(store_entry_init(&model, p, &body, OWNER_REMOTE, &err), &err);
    check(store_open_sqlite(database, &store, &err), &err);
    for (long number = 0; number < count;) {
        size_t size = 0;
        for (; size < FILLED_AT_ONCE && number < count; size++) {
            entries[size] = entry_like(&model, identity_of(number++, count));
            batch[size] = &entries[size];
        }
        check(store->put(store, batch, size, &err), &err);
        for (int rc; (rc = store->pack(store, &err));)
            check(rc, &err);
        while (size)
            cJSON_Delete(entries[--size].row);
    }
    store->close(store);
    store_entry_free(&model);
    buffer_free(&body);
}

int main(int argc, char **argv)
{
    struct profile *p;
    struct error err;
    bool uploading = argc == 6 && strcmp(argv[1], "upload") == 0;
    if (!uploading && argc != 5)
        check(error_set(&err, EINVAL, "see the top of tests/bench/hosts.c for usage"), &err);
    check(profile_load(argv[2], &p, &err), &err);
    if (uploading)
        upload(p, strtol(argv[3], NULL, 10), argv[4], argv[5]);
    else
        fill(p, strtol(argv[3], NULL, 10), argv[4]);
    profile_free(p);
    return 0;
}
