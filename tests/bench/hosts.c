/* hosts.c - a simulated fleet for tests/bench/fleet. Each of its 1,000 hosts reports one of some
 * real profiles, with all counts multiplied by a number of its own, so that no two are alike.
 *
 *     hosts upload COUNT URL PROFILE...    sends them to a hub, and prints how many a second
 *     hosts fill COUNT STORE PROFILE...    writes them straight into a database file or a
 *                                          ClickHouse, and prints the sum of their totals
 *
 * Whatever their count, a fifth of them cover 30 days, ten services and versions 1 to 8. The rest
 * are of the service cache-0 in the hour after that, during which version 10 replaces 9. */
#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <uv.h>

#include "common/clock.h"
#include "daemon/fleet/remote.h"
#include "daemon/store/store.h"
#include "schema/formats/formats.h"

#define HOSTS 1000
#define SERVICES 10
#define OLD_VERSIONS 8
#define SENDERS 32
#define FILLERS 2
#define FILLED_AT_ONCE 100
#define START_NS (1700000000 * NS_PER_SECOND)
#define MONTH_NS (NS_PER_SECOND * 86400 * 30)
#define HOUR_NS (NS_PER_SECOND * 3600)

struct fleet {
    long count;
    char **paths;
    int path_count;
    _Atomic long next;
    struct fetch_request hub;
    struct buffer *bodies;
    struct store *store;
    _Atomic int64_t total;
};

/* One thread's copy of a real profile. */
struct model {
    struct profile *real, *scaled;
};

static void check(int rc, const struct error *err)
{
    if (rc < 0) {
        fprintf(stderr, "hosts: %s\n", err->message);
        exit(1);
    }
}

static struct model *load_models(const struct fleet *f)
{
    struct model *models = xcalloc(f->path_count, sizeof *models);
    struct error err;
    for (int i = 0; i < f->path_count; i++)
        check(profile_load(f->paths[i], &models[i].real, &err)
                  ?: profile_load(f->paths[i], &models[i].scaled, &err),
              &err);
    return models;
}

static void free_models(const struct fleet *f, struct model *models)
{
    for (int i = 0; i < f->path_count; i++) {
        profile_free(models[i].real);
        profile_free(models[i].scaled);
    }
    free(models);
}

static void scale(const struct table *real, struct table *scaled, int64_t factor)
{
    size_t words = (real->row_size - real->key_size) / sizeof(int64_t);
    for (uint32_t row = 0; row < real->count; row++)
        for (size_t i = 0; i < words; i++)
            ((int64_t *)table_value(scaled, row))[i] =
                ((int64_t *)table_value(real, row))[i] * factor;
}

static const char *numbered(struct profile *p, const char *prefix, long number)
{
    char text[32];
    snprintf(text, sizeof text, "%s%ld", prefix, number);
    return profile_string(p, text);
}

static void place(struct profile *p, long number, long count)
{
    long old = count / 5, recent = number - old, host = number % HOSTS;
    char id[PROFILE_ID_LENGTH + 1];
    profile_id_new(id);
    p->meta.id = profile_string(p, id);
    p->meta.host = numbered(p, "host-", host);
    p->meta.service = numbered(p, "cache-", number < old ? number % SERVICES : 0);
    p->meta.end_ns = START_NS + (number < old ? MONTH_NS / old * number
                                              : MONTH_NS + HOUR_NS / (count - old) * recent);
    bool upgraded = recent * 2 * HOSTS / (count - old) > host;
    profile_label(
        p, "version",
        numbered(p, "",
                 number < old ? 1 + number * OLD_VERSIONS / old : 1 + OLD_VERSIONS + upgraded));
}

/* The result lasts until the models are used again. */
static const struct profile *invent(const struct fleet *f, struct model *models, long number,
                                    struct buffer *body)
{
    struct model *m = &models[arc4random_uniform(f->path_count)];
    int64_t factor = 1 + arc4random_uniform(10000);
    for (size_t i = 0; i < m->real->parts.count; i++) {
        const struct profile_part *real = m->real->parts.items[i];
        struct profile_part *scaled = m->scaled->parts.items[i];
        scale(&real->self, &scaled->self, factor);
        scale(&real->calls, &scaled->calls, factor);
        scale(&real->paths, &scaled->paths, factor);
        scale(&real->jumps, &scaled->jumps, factor);
        scale(&real->inclusive, &scaled->inclusive, factor);
    }
    place(m->scaled, number, f->count);
    profile_encode(m->scaled, body);
    return m->scaled;
}

static void run_threads(int count, uv_thread_cb work, struct fleet *f)
{
    uv_thread_t threads[SENDERS];
    for (int i = 0; i < count; i++)
        uv_thread_create(&threads[i], work, f);
    for (int i = 0; i < count; i++)
        uv_thread_join(&threads[i]);
}

/* A new connection, and so a TLS handshake, for each profile, as with real hosts. */
static void send_some(void *fleet)
{
    struct fleet *f = fleet;
    for (long number; (number = f->next++) < f->count;) {
        struct fetcher *fetcher = fetcher_new();
        struct fetch_request request = f->hub;
        struct error err;
        cJSON *result;
        request.body = &f->bodies[number];
        check(remote_call(fetcher, &request, "profile.put", &result, NULL, &err), &err);
        cJSON_Delete(result);
        fetcher_free(fetcher);
        buffer_free(&f->bodies[number]);
    }
}

static void upload(struct fleet *f, const char *url)
{
    struct model *models = load_models(f);
    f->hub = (struct fetch_request){ url, getenv("LIVEGRIND_TOKEN"), getenv("LIVEGRIND_CA_FILE"),
                                     .patience_seconds = 60 };
    f->bodies = xcalloc(f->count, sizeof *f->bodies);
    for (long number = 0; number < f->count; number++)
        invent(f, models, number, &f->bodies[number]);
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    run_threads(SENDERS, send_some, f);
    printf("%.0f\n", 1e9 * (double)f->count / (double)(clock_ns(CLOCK_MONOTONIC) - start_ns));
    free(f->bodies);
    free_models(f, models);
}

static void fill_some(void *fleet)
{
    struct fleet *f = fleet;
    struct model *models = load_models(f);
    struct store_entry entries[FILLED_AT_ONCE], *batch[FILLED_AT_ONCE];
    struct buffer bodies[FILLED_AT_ONCE] = { 0 };
    struct error err;
    for (long first; (first = atomic_fetch_add(&f->next, FILLED_AT_ONCE)) < f->count;) {
        long size = 0;
        for (; size < FILLED_AT_ONCE && first + size < f->count; size++) {
            batch[size] = &entries[size];
            check(store_entry_init(batch[size], invent(f, models, first + size, &bodies[size]),
                                   &bodies[size], OWNER_REMOTE, &err),
                  &err);
            f->total += json_get_int(batch[size]->row, "total", 0);
        }
        check(f->store->put(f->store, batch, size, &err), &err);
        while (size--) {
            store_entry_free(&entries[size]);
            buffer_free(&bodies[size]);
        }
    }
    free_models(f, models);
}

static void fill(struct fleet *f, const char *store)
{
    struct error err;
    if (strstr(store, "://"))
        f->store = store_open_clickhouse(store);
    else
        check(store_open_sqlite(store, &f->store, &err), &err);
    run_threads(FILLERS, fill_some, f);
    f->store->close(f->store);
    printf("%" PRId64 "\n", (int64_t)f->total);
}

int main(int argc, char **argv)
{
    struct error err;
    if (argc < 5)
        check(error_set(&err, EINVAL, "see the top of tests/bench/hosts.c for usage"), &err);
    struct fleet f = { .count = strtol(argv[2], NULL, 10),
                       .paths = argv + 4,
                       .path_count = argc - 4 };
    (strcmp(argv[1], "upload") == 0 ? upload : fill)(&f, argv[3]);
    return 0;
}
