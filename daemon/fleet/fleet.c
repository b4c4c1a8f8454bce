#include "daemon/fleet/fleet.h"

#include <errno.h>
#include <systemd/sd-daemon.h>

#include "daemon/base/worker.h"
#include "daemon/fleet/forward.h"
#include "daemon/fleet/hub.h"

struct fleet {
    struct archive *archive;
    struct hub *hub;
    struct forwarder *forwarder;
};

static int check(const struct config *config, struct error *err)
{
    return forward_check(config, err) ?: hub_check(config, err);
}

static struct fleet *create(struct archive *a)
{
    struct fleet *f = xcalloc(1, sizeof *f);
    f->archive = a;
    f->forwarder = forwarder_new(a);
    return f;
}

static int run_hub(struct fleet *f, const struct config *config, struct error *err)
{
    hub_stop(f->hub);
    return hub_start(f->archive, config, &f->hub, err);
}

static void run_forwarder(struct fleet *f)
{
    f->archive->forwarder = worker_start("forwarder", forwarder_turn, f->forwarder);
}

static void describe(struct fleet *f, const struct caller *caller, cJSON *info)
{
    forwarder_describe(f->forwarder, caller, info);
}

static void stop(struct fleet *f)
{
    hub_stop(f->hub);
    f->hub = NULL;
    if (f->archive->forwarder)
        worker_stop(f->archive->forwarder);
}

static void destroy(struct fleet *f)
{
    struct worker *forwarder = f->archive->forwarder;
    f->archive->forwarder = NULL;
    if (forwarder)
        worker_free(forwarder);
    forwarder_free(f->forwarder);
    free(f);
}

static int passed_socket(int *fd, struct error *err)
{
    int count = sd_listen_fds(true);
    *fd = count > 0 ? SD_LISTEN_FDS_START : -1;
    if (count > 1 || (count == 1 && sd_is_socket_unix(*fd, SOCK_STREAM, true, NULL, 0) <= 0))
        return error_set(err, EINVAL,
                         "socket activation must pass one listening Unix stream socket; use a "
                         "single ListenStream= with Accept=no");
    return 0;
}

static void tell_manager(const char *state)
{
    sd_notify(false, state);
}

static uint64_t watchdog_us(void)
{
    uint64_t period_us = 0;
    sd_watchdog_enabled(false, &period_us);
    return period_us;
}

const struct fleet_ops fleet_ops = {
    .check = check,
    .open_store = store_open_clickhouse,
    .create = create,
    .run_hub = run_hub,
    .run_forwarder = run_forwarder,
    .describe = describe,
    .stop = stop,
    .destroy = destroy,
    .passed_socket = passed_socket,
    .tell_manager = tell_manager,
    .watchdog_us = watchdog_us,
};
