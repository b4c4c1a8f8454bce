#include "daemon/serve.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/units.h"
#include "daemon/archive/keeper.h"
#include "daemon/base/log.h"
#include "daemon/base/worker.h"
#include "daemon/handover.h"
#include "daemon/instance.h"
#include "daemon/local.h"

#define TICK_MS 1000
#define FAREWELL_MS 50
#define MAX_LOG_BYTES (4 << 20)

struct daemon {
    const struct paths *paths;
    const struct fleet_ops *ops; /* NULL, and fleet too, in the program without one */
    bool on_demand;
    struct instance instance;
    VECTOR(struct config *) configs; /* all that were ever in force: threads may still read them */
    struct archive *archive;
    struct keeper keeper;
    struct fleet *fleet;
    struct local *local;
    gid_t group;

    uv_loop_t loop;
    uv_signal_t signals[3];
    uv_timer_t tick, watchdog, farewell;
    uv_work_t reload;
    bool reloading, reload_again, told_to_stop, stopping;
    bool needs_fleet;  /* the outcome of a reload, in the program without one */
    bool handing_over; /* so it stops only to become the other */
};

int serve_load_config(const char *path, const struct fleet_ops *ops, struct config **out,
                      struct error *err)
{
    struct config *config;
    int rc = config_load(path, &config, err);
    if (rc < 0)
        return rc;
    if (ops && (rc = ops->check(config, err)) < 0) {
        config_free(config);
        return rc;
    }
    *out = config;
    return 0;
}

static void tell_manager(const struct daemon *d, const char *state)
{
    if (d->ops)
        d->ops->tell_manager(state);
}

/* A hub that cannot start as newly configured is started again as it was. */
static int apply_config(struct daemon *d, struct config *config, struct error *err)
{
    const struct config *old = d->archive->config;
    if (strcmp(old->hub.store ?: "", config->hub.store ?: "") != 0)
        return error_set(err, EINVAL, "a change of store needs a restart");
    int rc = 0;
    struct error cause;
    if (!d->ops && handover_is_needed(config))
        d->needs_fleet = (rc = handover_check(d->paths->config, err)) == 0;
    if (d->ops && (rc = d->ops->run_hub(d->fleet, config, err)) < 0 &&
        d->ops->run_hub(d->fleet, old, &cause) < 0)
        log_line("the hub is down: %s", cause.message);
    if (rc < 0)
        return rc;
    vector_push(&d->configs, config);
    d->archive->config = config;
    worker_wake(d->archive->keeper, 0);
    worker_wake(d->archive->forwarder, 0);
    return 0;
}

/* In the pool: it reads files, may resolve a name, and waits for the hub's requests. */
static void reload(uv_work_t *work)
{
    struct daemon *d = work->data;
    struct config *config = NULL;
    struct error err;
    d->group = local_find_group();
    if (serve_load_config(d->paths->config, d->ops, &config, &err) < 0 ||
        apply_config(d, config, &err) < 0) {
        log_line("reload failed, so the old configuration stays: %s", err.message);
        config_free(config);
        return;
    }
    if (!d->needs_fleet)
        log_line("reloaded %s", d->paths->config);
}

static void start_reload(struct daemon *d);
static void stop(uv_timer_t *timer);

static void on_reloaded(uv_work_t *work, int status)
{
    (void)status;
    struct daemon *d = work->data;
    d->reloading = false;
    local_set_group(d->local, d->group);
    if (d->stopping)
        return;
    tell_manager(d, "READY=1");
    d->handing_over = d->needs_fleet && !d->told_to_stop;
    if (d->handing_over)
        stop(&d->farewell);
    else if (d->reload_again)
        start_reload(d);
}

static void start_reload(struct daemon *d)
{
    d->reload_again = d->reloading;
    if (d->reloading)
        return;
    d->reloading = true;
    char *state = xasprintf("RELOADING=1\nMONOTONIC_USEC=%lu", uv_hrtime() / 1000);
    tell_manager(d, state);
    free(state);
    d->reload.data = d;
    uv_queue_work(&d->loop, &d->reload, reload, on_reloaded);
}

/* The loop runs out once the requests under way have been answered. */
static void stop(uv_timer_t *timer)
{
    struct daemon *d = timer->data;
    if (d->stopping)
        return;
    d->stopping = true;
    d->archive->stopping = true;
    tell_manager(d, "STOPPING=1");
    if (d->handing_over)
        instance_hide(&d->instance, false);
    else
        instance_unlink(&d->instance);
    uv_timer_stop(&d->tick);
    local_close(d->local);
}

static void request_stop(void *context)
{
    struct daemon *d = context;
    d->told_to_stop = true;
    uv_timer_start(&d->farewell, stop, 0, 0);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct daemon *d = handle->data;
    if (number != SIGHUP)
        request_stop(d);
    else if (!d->stopping)
        start_reload(d);
}

/* Someone may have found the socket just before it was hidden. */
static void on_farewell(uv_timer_t *timer)
{
    struct daemon *d = timer->data;
    if (local_idle_ms(d->local) > FAREWELL_MS)
        stop(timer);
    else
        instance_hide(&d->instance, false);
}

static void on_tick(uv_timer_t *timer)
{
    struct daemon *d = timer->data;
    const struct config *config = d->archive->config;
    uint64_t idle_ms = local_idle_ms(d->local);
    malloc_trim(0); /* or the daemon would stay as large as its largest profile made it */
    if (!d->on_demand || uv_is_active((uv_handle_t *)&d->farewell))
        return;
    if (instance_unreachable(&d->instance)) {
        request_stop(d);
    } else if (idle_ms >= (uint64_t)(config->idle_exit_ns / NS_PER_MS) && idle_ms > FAREWELL_MS &&
               !handover_is_needed(config)) {
        instance_hide(&d->instance, true);
        uv_timer_start(&d->farewell, on_farewell, FAREWELL_MS, 0);
    }
}

static void on_watchdog(uv_timer_t *timer)
{
    tell_manager(timer->data, "WATCHDOG=1");
}

static void start_timer(struct daemon *d, uv_timer_t *timer, uv_timer_cb callback,
                        uint64_t period_ms)
{
    uv_timer_init(&d->loop, timer);
    timer->data = d;
    if (period_ms)
        uv_timer_start(timer, callback, period_ms, period_ms);
}

/* Only the socket and its requests keep the loop running. */
static void start_loop(struct daemon *d)
{
    static const int numbers[] = { SIGHUP, SIGINT, SIGTERM };
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        uv_signal_init(&d->loop, &d->signals[i]);
        d->signals[i].data = d;
        uv_signal_start(&d->signals[i], on_signal, numbers[i]);
        uv_unref((uv_handle_t *)&d->signals[i]);
    }
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL); /* a handover leaves them blocked */
    uint64_t watchdog_us = d->ops ? d->ops->watchdog_us() : 0;
    start_timer(d, &d->tick, on_tick, TICK_MS);
    start_timer(d, &d->farewell, NULL, 0);
    start_timer(d, &d->watchdog, on_watchdog, (watchdog_us + 2999) / 3000);
    uv_unref((uv_handle_t *)&d->watchdog);
}

static int open_archive(struct daemon *d, const struct config *config, struct error *err)
{
    struct store *store;
    int rc = 0;
    char *path = xasprintf("%s/" PATHS_DATABASE, d->paths->state);
    if (d->ops && config->hub.store)
        store = d->ops->open_store(config->hub.store);
    else
        rc = store_open_sqlite(path, &store, err);
    free(path);
    if (rc == 0)
        d->archive = archive_new(store, d->paths->spool, config);
    return rc;
}

/* A daemon that has a socket of its own by now got here by a reload, which must not end it. */
static int open_fleet(struct daemon *d, struct error *err)
{
    bool reloaded = d->instance.listener >= 0 && !d->instance.activated;
    d->fleet = d->ops->create(d->archive);
    int rc = d->ops->run_hub(d->fleet, d->archive->config, err);
    if (reloaded && rc < 0)
        log_line("reload failed, and the hub is down: %s", err->message);
    else if (reloaded)
        log_line("reloaded %s", d->paths->config);
    return reloaded ? 0 : rc;
}

/* Letting go of standard error also tells the command that started us that we are ready. */
static void log_to_file(const struct paths *paths)
{
    struct stat status;
    char *path = xasprintf("%s/livegrindd.log", paths->state);
    int afresh = stat(path, &status) == 0 && status.st_size > MAX_LOG_BYTES ? O_TRUNC : 0;
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | afresh, 0600);
    dup2(fd < 0 ? STDOUT_FILENO : fd, STDERR_FILENO);
    if (fd >= 0)
        close(fd);
    free(path);
}

static void describe(void *context, const struct caller *caller, cJSON *info)
{
    struct daemon *d = context;
    if (d->ops)
        d->ops->describe(d->fleet, caller, info);
}

static void run(struct daemon *d)
{
    struct archive *a = d->archive;
    if (d->on_demand)
        log_to_file(d->paths);
    d->keeper.archive = a;
    a->keeper = worker_start("keeper", keeper_turn, &d->keeper);
    if (d->ops)
        d->ops->run_forwarder(d->fleet);
    d->local = local_open(&d->loop, d->instance.listener, d->paths->state, a,
                          (struct local_hooks){ request_stop, describe, d });
    log_line("livegrindd " LIVEGRIND_VERSION " is ready, as process %d", getpid());
    tell_manager(d, "READY=1");

    uv_run(&d->loop, UV_RUN_DEFAULT);

    local_free(d->local);
    if (d->handing_over && d->told_to_stop) {
        d->handing_over = false;
        instance_unlink(&d->instance);
    }
    /* No loop is left to act on SIGINT or SIGTERM, and the next program would not hear of them. */
    for (size_t i = 0; d->handing_over && i < COUNT_OF(d->signals); i++)
        if (d->signals[i].signum != SIGHUP)
            uv_signal_stop(&d->signals[i]);
}

/* The hub, the forwarder and the keeper wake each other, so all stop before any is freed. */
static void close_archive(struct daemon *d)
{
    struct worker *keeper = d->archive->keeper;
    if (d->fleet)
        d->ops->stop(d->fleet);
    if (keeper)
        worker_stop(keeper);
    if (d->fleet)
        d->ops->destroy(d->fleet);
    archive_free(d->archive);
    if (keeper)
        worker_free(keeper);
}

static int serve_config(struct daemon *d, const struct config *config, struct error *err)
{
    int rc = uv_loop_init(&d->loop);
    if (rc < 0)
        return error_set(err, -rc, "cannot start: %s", uv_strerror(rc));
    start_loop(d);
    if ((rc = open_archive(d, config, err)) < 0)
        return rc;
    if ((!d->ops || (rc = open_fleet(d, err)) == 0) &&
        (rc = instance_listen(&d->instance, err)) == 0)
        run(d);
    close_archive(d);
    if (rc == 0 && !d->handing_over)
        log_line("stopped");
    return rc;
}

static int claim(struct daemon *d, const char *resume, struct error *err)
{
    int passed = -1;
    if (resume) {
        instance_resume(&d->instance, d->paths, resume);
        return 0;
    }
    int rc = d->ops ? d->ops->passed_socket(&passed, err) : 0;
    return rc < 0 ? rc : instance_claim(&d->instance, d->paths, passed, err);
}

int serve(const struct serve_plan *plan, struct error *err)
{
    static struct daemon d;
    struct config *config;
    d = (struct daemon){ .paths = plan->paths, .ops = plan->ops, .on_demand = plan->on_demand };
    int rc = claim(&d, plan->resume, err);
    if (rc < 0)
        return d.on_demand && rc == -EADDRINUSE ? 0 : rc;
    if ((rc = serve_load_config(d.paths->config, d.ops, &config, err)) < 0)
        return rc;
    vector_push(&d.configs, config);
    d.handing_over = !d.ops && handover_is_needed(config);
    if (!d.handing_over)
        rc = serve_config(&d, config, err);
    for (size_t i = 0; i < d.configs.count; i++)
        config_free(d.configs.items[i]);
    vector_free(&d.configs);
    return d.handing_over ? handover_resume(&d.instance, d.on_demand, err) : rc;
}
