#include "daemon/fleet/monitor.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "daemon/archive/roster.h"
#include "daemon/base/log.h"

#define FRESH_NS NS_PER_SECOND
#define MAX_SKIPPING_HOSTS 10000

struct gauges {
    bool up;
    struct store_totals totals;
    int64_t bytes, hosts, silent_hosts;
};

struct monitor {
    struct archive *archive;
    uv_mutex_t lock; /* for what follows */
    struct gauges gauges;
    bool up;
    int64_t gauges_stale_ns, health_stale_ns;
    struct error last;
};

struct skipping_host {
    char *name;
    int64_t count, heard_ns;
};

/* Not in the monitor, so that they outlast a reload. */
static _Atomic int64_t counts[COUNTER_KINDS];
static struct {
    pthread_mutex_t lock;
    VECTOR(struct skipping_host) hosts;
} skipping = { .lock = PTHREAD_MUTEX_INITIALIZER };

struct monitor *monitor_new(struct archive *a)
{
    struct monitor *m = xcalloc(1, sizeof *m);
    m->archive = a;
    uv_mutex_init(&m->lock);
    return m;
}

void monitor_free(struct monitor *m)
{
    uv_mutex_destroy(&m->lock);
    free(m);
}

void monitor_count(enum counter counter, size_t amount)
{
    counts[counter] += (int64_t)amount;
}

void monitor_note_skipped(const char *host, int64_t count)
{
    pthread_mutex_lock(&skipping.lock);
    for (size_t i = 0; i < skipping.hosts.count; i++)
        if (strcmp(skipping.hosts.items[i].name, host) == 0) {
            free(skipping.hosts.items[i].name);
            skipping.hosts.items[i] = skipping.hosts.items[--skipping.hosts.count];
            break;
        }
    if (count > 0 && skipping.hosts.count < MAX_SKIPPING_HOSTS)
        vector_push(&skipping.hosts, (struct skipping_host){ xstrdup(host), MIN(count, INT32_MAX),
                                                             clock_ns(CLOCK_MONOTONIC) });
    pthread_mutex_unlock(&skipping.lock);
}

/* A host that has gone silent may be telling another hub by now. */
static int64_t count_skipped(const struct config *config)
{
    int64_t sum = 0, silent_ns = clock_ns(CLOCK_MONOTONIC) - config->hub.silent_after_ns;
    pthread_mutex_lock(&skipping.lock);
    for (size_t i = 0; i < skipping.hosts.count; i++)
        if (skipping.hosts.items[i].heard_ns > silent_ns)
            sum += skipping.hosts.items[i].count;
    pthread_mutex_unlock(&skipping.lock);
    return sum;
}

bool monitor_healthy(struct monitor *m)
{
    struct store *store = m->archive->store;
    struct store_query none = { .filter.since_ns = INT64_MAX, .owner = OWNER_ANY, .limit = 1 };
    uv_mutex_lock(&m->lock);
    if (clock_ns(CLOCK_MONOTONIC) >= m->health_stale_ns) {
        cJSON *rows = NULL;
        struct error err;
        m->up = store->list(store, &none, &rows, &err) == 0;
        m->health_stale_ns = clock_ns(CLOCK_MONOTONIC) + FRESH_NS;
        log_outcome("reading the store", m->up ? NULL : &err, &m->last);
        cJSON_Delete(rows);
    }
    bool up = m->up;
    uv_mutex_unlock(&m->lock);
    return up;
}

static struct gauges measure(struct archive *a)
{
    struct gauges g = { 0 };
    struct archive_call call = { .archive = a, .caller.sees_all = true };
    struct error err;
    g.up = a->store->totals(a->store, &g.totals, &err) == 0 &&
           a->store->size(a->store, &g.bytes, &err) == 0 && roster_list(&call, &err) == 0;
    for (const cJSON *host = g.up ? call.result->child : NULL; host; host = host->next) {
        g.hosts++;
        g.silent_hosts += json_get_bool(host, "silent", false);
    }
    cJSON_Delete(call.result);
    return g;
}

static void print_metric(struct buffer *out, const char *type, const char *name, const char *help,
                         int64_t value)
{
    buffer_printf(out, "# HELP livegrind_%s %s\n# TYPE livegrind_%s %s\nlivegrind_%s %" PRId64 "\n",
                  name, help, name, type, name, value);
}

void monitor_print(struct monitor *m, struct buffer *out)
{
    uv_mutex_lock(&m->lock);
    if (clock_ns(CLOCK_MONOTONIC) >= m->gauges_stale_ns) {
        m->gauges = measure(m->archive);
        m->gauges_stale_ns = clock_ns(CLOCK_MONOTONIC) + FRESH_NS;
    }
    struct gauges g = m->gauges;
    uv_mutex_unlock(&m->lock);

#define PRINT_COUNTER(id, name, help) print_metric(out, "counter", name, help, counts[COUNT_##id]);
    COUNTERS(PRINT_COUNTER)
    print_metric(out, "gauge", "skipped_profiles",
                 "Profiles that do not get through to a hub, and stay on their hosts.",
                 count_skipped(m->archive->config));
    print_metric(out, "gauge", "store_up", "Whether the whole store answers.", g.up);
    if (!g.up)
        return;
    print_metric(out, "gauge", "profiles", "Profiles in the store.", g.totals.profiles);
    print_metric(out, "gauge", "store_bytes", "Bytes that they take.", g.bytes);
    print_metric(out, "gauge", "hosts", "Hosts that have been heard from.", g.hosts);
    print_metric(out, "gauge", "silent_hosts", "Those of them that have gone silent.",
                 g.silent_hosts);
    if (m->archive->config->forward.url)
        print_metric(out, "gauge", "unforwarded_profiles", "Profiles that wait for the next hub.",
                     g.totals.unforwarded);
}
