/* session.c - how a session begins and ends. */
#include "agent/tracer/session/session.h"

#include <sys/socket.h>
#include <unistd.h>

#include "agent/tracer/gdb/server.h"
#include "agent/tracer/session/files.h"
#include "common/fault.h"
#include "common/linux/process.h"
#include "schema/protocol/agent.h"

#define DELIVERY_WAIT_MS 10000
#define FULL_DISK_RETRY_MS 5000

static const char *const state_names[] = {
    [ENGINE_OFF] = "off",
    [ENGINE_ON] = "on",
    [ENGINE_SAMPLING] = "sampling",
    [ENGINE_STANDBY] = "standby",
};

cJSON *session_record(struct session *s)
{
    static const char *const tools[] = { NULL, "callgrind", "cachegrind" };
    const struct options *o = s->options;
    int64_t running_ns = s->stopwatch.running ? stopwatch_now() - s->stopwatch.started_ns : 0;
    cJSON *record = cJSON_CreateObject();

    json_add_int(record, "pid", s->pid);
    json_add_int(record, "agent_pid", getpid());
    json_add_string(record, "service", o->service ?: s->name);
    json_add_string(record, "state", state_names[s->status.state]);
    json_add_string(record, "reason", *s->notice ? s->notice : s->status.reason);
    json_add_string(record, "command", s->command);
    json_add_string(record, "engine", session_engine_name(o));
    json_add_string(record, "tool", tools[o->files.tool]);
    json_add_int(record, "processes", s->status.processes);
    json_add_int(record, "threads", s->status.threads);
    json_add_int(record, "on_ns", s->on_ns + running_ns);
    json_add_int(record, "memory_bytes", (int64_t)s->status.memory_bytes);
    json_add_int(record, "longest_pause_ns", s->status.longest_pause_ns);
    json_add_int(record, "dumps", s->dumps);
    cJSON *words = cJSON_AddArrayToObject(record, "options");
    for (size_t i = 0; i < o->words.count; i++)
        cJSON_AddItemToArray(words, cJSON_CreateString(o->words.items[i]));
    json_set(
        record, "pids",
        cJSON_CreateIntArray(s->stopwatch.family.pids.items, (int)s->stopwatch.family.pids.count));
    if (s->former_pid)
        json_add_int(record, "former_pid", s->former_pid);
    return record;
}

void session_set_notice(struct session *s, const char *text)
{
    snprintf(s->notice, sizeof s->notice, "%s", text);
    uplink_update(&s->link);
}

bool session_is_awaited(const struct session *s)
{
    return s->starter && (!s->tied || s->failure.code);
}

/* In Valgrind's place the starter has become the program, so the log is the only way to the user.
 */
static void log_failure(struct session *s)
{
    if (s->failure.code && !s->failure_told && s->files && s->options->files.tool != TOOL_NONE)
        files_log(s->files, s->pid, '=', "livegrind wrote no profile: %s", s->failure.message);
    s->failure_told = true;
}

/* The agent may stay long after its last dump, and whoever reads the caller's pipes must not. */
static void let_caller_go(struct session *s)
{
    if (s->failure.code)
        log_failure(s);
    user_paths_close_streams(&s->paths);
    files_close_logs(s->files);
}

/* The link has answers to send before it closes. */
static void on_leave_check(uv_prepare_t *check)
{
    struct session *s = check->data;
    if (session_is_awaited(s) || s->link.connection)
        return;
    log_failure(s);
    uv_stop(s->loop);
}

static void conclude(struct session *s)
{
    s->phase = SESSION_OVER;
    uv_timer_stop(&s->ending_timer);
    root_release(s);
    if (s->origin == ORIGIN_LAUNCH)
        close(AGENT_GO_FD); /* a program that still waits is not to run */
    commands_answer_waiting(s);
    uplink_close(&s->link);
    uv_prepare_start(&s->leave_check, on_leave_check);
}

void session_abandon(struct session *s, const struct error *why)
{
    s->failure = *why;
    deadlines_stop(s);
    session_let_go(s);
    conclude(s);
}

static void on_delivered(void *context, const struct error *err, const cJSON *result,
                         const struct buffer *body)
{
    struct session *s = context;
    (void)result, (void)body;
    if (s->phase == SESSION_OVER)
        return;
    if (err)
        json_add_string(s->last_dump.receipt, "waiting", err->message);
    conclude(s);
}

static void on_delivery_overdue(uv_timer_t *timer)
{
    const struct error late = { ETIMEDOUT, "the daemon does not answer" };
    on_delivered(timer->data, &late, NULL, NULL);
}

static void on_retry_ending(uv_timer_t *timer)
{
    session_finish(timer->data, NULL);
}

void session_finish(struct session *s, const char *trigger)
{
    if (s->phase == SESSION_SERVING) {
        s->phase = SESSION_ENDING;
        s->ending_trigger = trigger;
        deadlines_stop(s);
        fault_point("finish-begin");
        session_let_go(s);
    }
    if (s->phase != SESSION_ENDING || s->last_dump.receipt)
        return;
    if (s->discard_last) {
        conclude(s);
        return;
    }

    /* A run or a window that was asked for has its profile, even if nothing happened in it. */
    bool promised = s->origin == ORIGIN_LAUNCH || (s->options->for_ns && !s->options->every_ns);
    struct dump_order order = { .trigger = s->ending_trigger,
                                .last = true,
                                .unless_empty = !promised };
    s->failure.code = 0;
    int rc = session_dump(s, &order, &s->last_dump, &s->failure);
    let_caller_go(s);
    if (rc < 0) {
        session_set_notice(s, s->failure.message);
        commands_answer_waiting(s);
        uv_timer_start(&s->ending_timer, on_retry_ending, FULL_DISK_RETRY_MS, 0);
    } else if (session_deliver(s, &s->last_dump, on_delivered, s)) {
        uv_timer_start(&s->ending_timer, on_delivery_overdue, DELIVERY_WAIT_MS, 0);
    } else {
        if (s->last_dump.spooled)
            json_add_string(s->last_dump.receipt, "waiting", "no daemon is running");
        conclude(s);
    }
}

static void on_window_stored(void *context, const struct error *err, const cJSON *result,
                             const struct buffer *body)
{
    struct session *s = context;
    (void)err, (void)result, (void)body;
    commands_release_waiting(s, &s->window_dump);
    dump_free(&s->window_dump);
}

void session_close_window(struct session *s)
{
    struct error err;
    /* An adopted process can never have another agent, so this one stays. */
    if (s->origin != ORIGIN_ADOPT || s->window_dump.receipt || session_off(s, NULL, &err) < 0 ||
        session_dump(s, &(struct dump_order){ .trigger = "--for" }, &s->window_dump, &err) < 0)
        session_finish(s, "--for");
    else if (!session_deliver(s, &s->window_dump, on_window_stored, s))
        on_window_stored(s, NULL, NULL, NULL);
}

void session_notice_change(void *session)
{
    struct session *s = session;
    if (s->phase != SESSION_SERVING)
        return;
    session_refresh(s);
    root_find_heir(s);
    bool ended = s->status.processes == 0 || (s->root_ended && s->status.state == ENGINE_OFF);
    /* The parent of a launched program is about to tell its times. */
    s->all_ended = s->status.processes == 0;
    if (ended && !(s->reaped_by_starter && s->starter && !s->reaped))
        session_finish(s, "Program termination");
    else
        deadlines_cut_window_short(s);
}

/* A launched program may ask for itself at once, so the daemon hears of it first. Any other
 * target is announced only once the attach has worked. */
static int take_hold_and_greet(struct session *s, struct error *err)
{
    if (s->origin == ORIGIN_LAUNCH) {
        uplink_connect(&s->link, s->options->output ? LAUNCH_NEVER : LAUNCH_IF_NEEDED);
        return session_take_hold(s, err);
    }
    int rc = session_take_hold(s, err);
    if (rc == 0) {
        stopwatch_survey(&s->stopwatch);
        uplink_connect(&s->link, LAUNCH_NEVER);
    }
    return rc;
}

/* A launched or preloaded program gave the options itself. Otherwise it was the starter. */
static pid_t owner_of_paths(const struct session *s)
{
    struct ucred starter = { .pid = s->pid };
    if (s->starter && s->origin != ORIGIN_LAUNCH)
        getsockopt(AGENT_STARTER_FD, SOL_SOCKET, SO_PEERCRED, &starter,
                   &(socklen_t){ sizeof starter });
    return starter.pid;
}

/* Better to learn now than after an hour's run that a file cannot be written. */
static int take_paths(struct session *s, struct error *err)
{
    struct options *o = s->options;
    user_paths_init(&s->paths, owner_of_paths(s));
    if (o->debug_dir) {
        char *real = user_paths_real(&s->paths, o->debug_dir);
        options_set(o, "debug-dir", real ?: "", err);
        free(real);
    }
    int rc = o->output ? user_paths_prepare(&s->paths, o->output, err) : 0;
    if (rc == 0)
        rc = files_open(o, &s->paths, s->pid, s->origin == ORIGIN_LAUNCH ? AGENT_LOG_FD : -1,
                        &s->files, err);
    user_paths_seal(&s->paths);
    return rc;
}

void session_start(struct session *s, enum session_origin origin)
{
    struct error err;
    s->origin = origin;
    root_identify(s);
    stopwatch_init(&s->stopwatch, s->pid);
    int rc = root_claim(s, &err);
    if (rc == 0)
        rc = take_paths(s, &err);
    if (rc == 0)
        rc = take_hold_and_greet(s, &err);
    if (rc < 0) {
        session_abandon(s, &err);
        return;
    }
    fault_point("session-started");
    s->phase = SESSION_SERVING;
    s->gdb = gdb_server_start(s);
    deadlines_start(s);
    session_notice_change(s);
}

static void on_signal(uv_signal_t *handle, int number)
{
    struct session *s = handle->data;
    const struct error stopped = { EINTR, "the agent was stopped by a signal" };
    (void)number;
    if (s->phase == SESSION_SERVING && s->origin == ORIGIN_LAUNCH && !s->root_ended)
        outcome_note_lapse(s, "livegrind-agent was stopped by a signal before the program ended");
    /* Counts that find no room on disk do not keep an agent from a second signal. */
    if (s->phase == SESSION_NEW || (s->phase == SESSION_ENDING && s->failure.code))
        session_abandon(s, &stopped);
    else
        session_finish(s, "signal");
}

static cJSON *record_for_link(void *session)
{
    return session_record(session);
}

static void on_greeted(void *session)
{
    commands_answer_waiting(session);
}

void session_init(struct session *s, uv_loop_t *loop)
{
    static const int ending_signals[COUNT_OF(s->signals)] = { SIGTERM, SIGINT, SIGHUP };
    static const struct uplink_handlers uplink_handlers = { commands_from_daemon, record_for_link,
                                                            on_greeted };

    *s = (struct session){ .loop = loop, .pidfd = -1, .claim_fd = -1 };
    s->options = xcalloc(1, sizeof *s->options);
    options_init(s->options);
    uplink_init(&s->link, loop, &uplink_handlers, s);
    asks_init(&s->asks, loop,
              &(struct engine_listener){ s, session_notice_change, monitor_serve_program });
    deadlines_init(s);
    uv_timer_init(loop, &s->ending_timer);
    uv_prepare_init(loop, &s->leave_check);
    s->ending_timer.data = s->leave_check.data = s;
    for (size_t i = 0; i < COUNT_OF(s->signals); i++) {
        uv_signal_init(loop, &s->signals[i]);
        s->signals[i].data = s;
        uv_signal_start(&s->signals[i], on_signal, ending_signals[i]);
    }
}
