#include "daemon/archive/roster.h"

#include "common/clock.h"
#include "daemon/base/worker.h"

#define FLUSH_DELAY_NS NS_PER_SECOND
#define FORGET_AFTER_NS (NS_PER_SECOND * 86400 * 30)

struct roster {
    uv_mutex_t lock, flush_lock;
    cJSON *times; /* a host may be there more than once */
};

struct roster *roster_new(void)
{
    struct roster *roster = xcalloc(1, sizeof *roster);
    uv_mutex_init(&roster->lock);
    uv_mutex_init(&roster->flush_lock);
    roster->times = cJSON_CreateObject();
    return roster;
}

void roster_free(struct roster *roster)
{
    uv_mutex_destroy(&roster->lock);
    uv_mutex_destroy(&roster->flush_lock);
    cJSON_Delete(roster->times);
    free(roster);
}

void roster_note(struct archive *a, const char *host)
{
    uv_mutex_lock(&a->roster->lock);
    json_add_int(a->roster->times, host, clock_ns(CLOCK_REALTIME));
    uv_mutex_unlock(&a->roster->lock);
    worker_wake(a->keeper, FLUSH_DELAY_NS);
}

/* Sightings that cannot be stored are dropped: each host's next heartbeat makes up for them. */
int roster_flush(struct archive *a, struct error *err)
{
    uv_mutex_lock(&a->roster->flush_lock);
    uv_mutex_lock(&a->roster->lock);
    cJSON *times = a->roster->times;
    a->roster->times = cJSON_CreateObject();
    uv_mutex_unlock(&a->roster->lock);
    int rc = times->child ? a->store->saw_hosts(a->store, times, err) : 0;
    uv_mutex_unlock(&a->roster->flush_lock);
    cJSON_Delete(times);
    return rc;
}

int roster_list(struct archive_call *call, struct error *err)
{
    struct archive *a = call->archive;
    if (!call->caller.sees_all) {
        call->result = cJSON_CreateArray();
        return 0;
    }
    roster_flush(a, NULL); /* a full disk is no reason not to answer */
    int64_t now_ns = clock_ns(CLOCK_REALTIME), silent_ns = now_ns - a->config->hub.silent_after_ns;
    int64_t until_ns = json_get_bool(call->params, "silent", false) ? silent_ns : INT64_MAX;
    int rc = a->store->hosts(a->store, now_ns - FORGET_AFTER_NS, until_ns, &call->result, err);
    for (cJSON *host = rc == 0 ? call->result->child : NULL; host; host = host->next)
        cJSON_AddBoolToObject(host, "silent", json_get_int(host, "last_seen_ns", 0) < silent_ns);
    return rc;
}
