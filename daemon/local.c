#include "daemon/local.h"

#include <errno.h>
#include <grp.h>
#include <pthread.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>

#include "daemon/targets.h"
#include "schema/protocol/frame.h"

#define MAX_CONNECTIONS_PER_USER 2048
#define MAX_RUNNING_PER_LANE 3
#define MAX_PEER_GROUPS 1024
#define ACCEPT_PAUSE_MS 100

struct job {
    uv_work_t work;
    struct local *local;
    struct lane *lane;
    const struct archive_method *method;
    struct request *request;
    struct archive_call call;
    int rc;
    struct error error;
    STAILQ_ENTRY(job) link;
};

struct lane {
    STAILQ_HEAD(, job) waiting;
    unsigned running;
};

struct user {
    uid_t uid;
    unsigned connections;
    size_t held_bytes;
    struct lane reads, changes; /* apart, so that a dump never waits for a report */
    LIST_ENTRY(user) link;
};

struct peer {
    struct local *local;
    struct user *user;
    struct caller caller;
    struct connection *connection;
    struct target *target; /* if it is an agent */
    LIST_ENTRY(peer) link;
};

struct local {
    uv_loop_t *loop;
    int listener;
    uv_poll_t incoming;
    uv_timer_t pause;
    struct archive *archive;
    struct targets *targets;
    struct local_hooks hooks;
    gid_t group;
    bool group_known;
    LIST_HEAD(, user) users;
    LIST_HEAD(, peer) peers;
    size_t jobs;
    uint64_t last_busy_ms;
    bool closing;
};

static void finish_closing(struct local *l)
{
    targets_close(l->targets);
    for (struct peer *peer = LIST_FIRST(&l->peers); peer; peer = LIST_NEXT(peer, link))
        connection_close(peer->connection);
}

static void run_job(uv_work_t *work)
{
    struct job *job = work->data;
    job->rc = job->method->run(&job->call, &job->error);
}

static void advance(struct lane *lane);

static void end_job(uv_work_t *work, int status)
{
    (void)status;
    struct job *job = work->data;
    struct local *l = job->local;
    if (job->rc < 0) {
        request_fail(job->request, &job->error);
        cJSON_Delete(job->call.result);
    } else {
        request_reply(job->request, job->call.result, &job->call.body);
    }
    buffer_free(&job->call.body);
    job->lane->running--;
    advance(job->lane);
    free(job);
    if (--l->jobs == 0 && l->closing)
        finish_closing(l);
}

static void skip_job(uv_work_t *work)
{
    struct job *job = work->data;
    job->rc = error_set(&job->error, ECANCELED, "nobody awaits the answer");
}

static void advance(struct lane *lane)
{
    struct job *job = STAILQ_FIRST(&lane->waiting);
    if (!job || lane->running == MAX_RUNNING_PER_LANE)
        return;
    STAILQ_REMOVE_HEAD(&lane->waiting, link);
    lane->running++;
    bool pointless = !job->method->changes && request_abandoned(job->request);
    uv_queue_work(job->local->loop, &job->work, pointless ? skip_job : run_job, end_job);
}

static void start_job(struct peer *peer, const struct archive_method *method,
                      struct request *request)
{
    struct job *job = xcalloc(1, sizeof *job);
    job->work.data = job;
    job->local = peer->local;
    job->lane = method->changes ? &peer->user->changes : &peer->user->reads;
    job->method = method;
    job->request = request;
    job->call = (struct archive_call){ peer->local->archive, peer->caller, request->params,
                                       .sent = &request->body };
    peer->local->jobs++;
    STAILQ_INSERT_TAIL(&job->lane->waiting, job, link);
    advance(job->lane);
}

static int info(struct peer *peer, const cJSON *params, cJSON *result, struct error *err)
{
    (void)params, (void)err;
    json_add_string(result, "version", LIVEGRIND_VERSION);
    json_add_int(result, "protocol", PROTOCOL_VERSION);
    json_add_int(result, "pid", getpid());
    json_add_string(result, "host", peer->local->archive->config->host);
    peer->local->hooks.describe(peer->local->hooks.context, &peer->caller, result);
    return 0;
}

static int agent_hello(struct peer *peer, const cJSON *params, cJSON *result, struct error *err)
{
    if (peer->target)
        return target_update(peer->target, params, err) ?: info(peer, params, result, err);
    peer->target =
        targets_add_agent(peer->local->targets, &peer->caller, peer->connection, params, err);
    return peer->target ? info(peer, params, result, err) : -err->code;
}

static int agent_update(struct peer *peer, const cJSON *params, cJSON *result, struct error *err)
{
    (void)result;
    if (!peer->target)
        return error_set(err, EPROTO, "agent.hello must come first");
    return target_update(peer->target, params, err);
}

static int register_process(struct peer *peer, const cJSON *params, cJSON *result,
                            struct error *err)
{
    (void)result;
    return targets_add_process(peer->local->targets, &peer->caller, params, err);
}

static int shut_down(struct peer *peer, const cJSON *params, cJSON *result, struct error *err)
{
    if (!peer->caller.administers)
        return error_set(err, EPERM, "only root or the daemon's own user may stop it");
    peer->local->hooks.on_shutdown(peer->local->hooks.context);
    return info(peer, params, result, err);
}

static int answer_at_once(struct peer *peer, const struct request *request, cJSON *result,
                          struct error *err)
{
    static const struct {
        const char *name;
        int (*run)(struct peer *peer, const cJSON *params, cJSON *result, struct error *err);
    } methods[] = {
        { "agent.hello", agent_hello },           { "agent.update", agent_update },
        { "process.register", register_process }, { "daemon.info", info },
        { "daemon.shutdown", shut_down },
    };
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (strcmp(methods[i].name, request->method) == 0)
            return methods[i].run(peer, request->params, result, err);
    if (archive_method(request->method))
        return error_set(err, EAGAIN, "the daemon is stopping; try again");
    return error_set(err, ENOSYS,
                     "livegrindd " LIVEGRIND_VERSION " has no method '%s'; if livegrind was "
                     "upgraded, restart the daemon",
                     request->method);
}

static void on_request(void *context, struct request *request)
{
    struct peer *peer = context;
    const struct archive_method *method = archive_method(request->method);
    if (method && !peer->local->closing) {
        start_job(peer, method, request);
        return;
    }
    if (strncmp(request->method, "target.", strlen("target.")) == 0 ||
        strcmp(request->method, "targets.list") == 0) {
        targets_serve(peer->local->targets, &peer->caller, request);
        return;
    }
    struct error err;
    cJSON *result = cJSON_CreateObject();
    if (answer_at_once(peer, request, result, &err) == 0) {
        request_reply(request, result, NULL);
        return;
    }
    cJSON_Delete(result);
    request_fail(request, &err);
}

static void on_close(void *context)
{
    struct peer *peer = context;
    if (peer->target)
        target_remove_agent(peer->target);
    peer->user->connections--;
    peer->local->last_busy_ms = uv_now(peer->local->loop);
    LIST_REMOVE(peer, link);
    free(peer);
}

static struct user *user_of(struct local *l, uid_t uid)
{
    struct user *user = LIST_FIRST(&l->users);
    while (user && user->uid != uid)
        user = LIST_NEXT(user, link);
    if (!user) {
        user = xcalloc(1, sizeof *user);
        user->uid = uid;
        STAILQ_INIT(&user->reads.waiting);
        STAILQ_INIT(&user->changes.waiting);
        LIST_INSERT_HEAD(&l->users, user, link);
    }
    return user;
}

gid_t local_find_group(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of getgrnam()'s result */
    pthread_mutex_lock(&lock);
    const struct group *group = getgrnam("livegrind");
    gid_t id = group ? group->gr_gid : (gid_t)-1;
    pthread_mutex_unlock(&lock);
    return id;
}

static bool is_in_group(int fd, gid_t primary, gid_t wanted)
{
    gid_t groups[MAX_PEER_GROUPS];
    socklen_t size = sizeof groups;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        size = 0;
    for (size_t i = 0; i < size / sizeof *groups; i++)
        if (groups[i] == wanted)
            return true;
    return primary == wanted;
}

static void turn_away(int fd)
{
    struct error err;
    struct buffer bytes = { 0 };
    error_format(&err, EAGAIN, "one user may have at most %d connections to the daemon",
                 MAX_CONNECTIONS_PER_USER);
    frame_encode(&bytes, message_error(0, &err), NULL);
    send(fd, bytes.data, bytes.size, MSG_NOSIGNAL);
    buffer_free(&bytes);
    close(fd);
}

static void admit(struct local *l, int fd)
{
    static const struct connection_handlers handlers = { on_request, on_close, .guarded = true };
    struct ucred credentials;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){ sizeof credentials })) {
        close(fd);
        return;
    }
    struct user *user = user_of(l, credentials.uid);
    if (user->connections == MAX_CONNECTIONS_PER_USER) {
        turn_away(fd);
        return;
    }
    bool administers = credentials.uid == 0 || credentials.uid == geteuid();
    if (!administers && !l->group_known)
        local_set_group(l, local_find_group());
    struct peer *peer = xcalloc(1, sizeof *peer);
    peer->local = l;
    peer->user = user;
    peer->caller =
        (struct caller){ credentials.uid, credentials.pid,
                         administers || is_in_group(fd, credentials.gid, l->group), administers };
    peer->connection = connection_open(l->loop, fd, &handlers, peer);
    connection_account(peer->connection, &user->held_bytes);
    user->connections++;
    LIST_INSERT_HEAD(&l->peers, peer, link);
}

static void on_incoming(uv_poll_t *watch, int status, int events);

static void on_pause_ended(uv_timer_t *timer)
{
    struct local *l = timer->data;
    uv_poll_start(&l->incoming, UV_READABLE, on_incoming);
}

static void on_incoming(uv_poll_t *watch, int status, int events)
{
    (void)status, (void)events;
    struct local *l = watch->data;
    int fd = accept4(l->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd >= 0) {
        admit(l, fd);
    } else if (errno != EAGAIN) { /* out of descriptors: the socket stays readable meanwhile */
        uv_poll_stop(watch);
        uv_timer_start(&l->pause, on_pause_ended, ACCEPT_PAUSE_MS, 0);
    }
}

struct local *local_open(uv_loop_t *loop, int listener, const char *state_folder,
                         struct archive *archive, struct local_hooks hooks)
{
    struct local *l = xcalloc(1, sizeof *l);
    l->loop = loop;
    l->listener = listener;
    l->archive = archive;
    l->hooks = hooks;
    l->targets = targets_open(loop, state_folder);
    l->last_busy_ms = uv_now(loop);
    uv_poll_init(loop, &l->incoming, listener);
    uv_timer_init(loop, &l->pause);
    l->incoming.data = l->pause.data = l;
    uv_poll_start(&l->incoming, UV_READABLE, on_incoming);
    return l;
}

void local_set_group(struct local *l, gid_t group)
{
    l->group = group;
    l->group_known = true;
}

uint64_t local_idle_ms(struct local *l)
{
    if (!LIST_EMPTY(&l->peers) || l->jobs || targets_count(l->targets))
        l->last_busy_ms = uv_now(l->loop);
    return uv_now(l->loop) - l->last_busy_ms;
}

void local_close(struct local *l)
{
    l->closing = true;
    uv_close((uv_handle_t *)&l->incoming, NULL);
    uv_close((uv_handle_t *)&l->pause, NULL);
    if (l->jobs == 0)
        finish_closing(l);
}

void local_free(struct local *l)
{
    for (struct user *user = LIST_FIRST(&l->users), *next; user; user = next) {
        next = LIST_NEXT(user, link);
        free(user);
    }
    targets_free(l->targets);
    free(l);
}
