/* server.c - the connection to gdb. However it ends, the debugger is closed and the program runs
 * on. Debugging is as good as being the process, so it is only for the agent's own user and root.
 */
#include "agent/tracer/gdb/server.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "agent/tracer/gdb/stub.h"
#include "agent/tracer/session/session.h"
#include "schema/protocol/gdb.h"

enum { POLL_PERIOD_MS = 2, READ_SIZE = 4096, PATIENCE_SECONDS = 2 };

struct gdb_server {
    struct session *session;
    int listener;
    uv_poll_t listener_watch;
    uv_timer_t stop_timer; /* looks for a stop while the program runs */

    int peer; /* -1 without a gdb */
    uv_poll_t *peer_watch;
    struct stub stub;
    bool receiving; /* the stub is at work, and a monitor command may end the session under it */
};

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static bool send_output(struct gdb_server *server)
{
    struct buffer *output = &server->stub.output;
    size_t size = output->size;
    output->size = 0;
    return !size || gdb_send(server->peer, output->data, size);
}

/* Sends what the stub has to say, and hangs up if that was its last word. */
static void settle(struct gdb_server *server)
{
    if (send_output(server) && !server->stub.finished) {
        if (server->stub.running)
            uv_timer_again(&server->stop_timer);
        else
            uv_timer_stop(&server->stop_timer);
        return;
    }
    uv_timer_stop(&server->stop_timer);
    uv_close((uv_handle_t *)server->peer_watch, free_handle);
    debugger_close(server->stub.debugger);
    stub_free(&server->stub);
    close(server->peer);
    server->peer = -1;
}

static void on_stop_timer(uv_timer_t *timer)
{
    struct gdb_server *server = timer->data;
    stub_poll(&server->stub, 0);
    settle(server);
}

static void on_bytes(uv_poll_t *watch, int status, int events)
{
    struct gdb_server *server = watch->data;
    char bytes[READ_SIZE];
    (void)status, (void)events;
    ssize_t got = recv(server->peer, bytes, sizeof(bytes), MSG_DONTWAIT);
    server->receiving = true;
    if (got > 0)
        stub_receive(&server->stub, bytes, (size_t)got);
    else if (got == 0 || errno != EAGAIN)
        server->stub.finished = true;
    server->receiving = false;
    settle(server);
}

static void run_monitor(void *context, const char *line, struct buffer *printed)
{
    struct gdb_server *server = context;
    bool for_valgrind = server->session->options->files.tool != TOOL_NONE;
    monitor_answer(server->session, for_valgrind ? server->stub.pid : 0, line, printed);
}

static int open_debugger(struct gdb_server *server, pid_t pid, struct error *err)
{
    struct session *s = server->session;
    if (server->peer >= 0)
        return error_set(err, EBUSY, "another gdb is debugging process %d; quit it first",
                         server->stub.pid);
    if (s->phase != SESSION_SERVING || !s->engine)
        return error_set(err, ESRCH, "process %d is no longer being profiled", pid);
    if (s->options->engine != ENGINE_TRANSLATE || s->options->sample_budget > 0)
        return error_set(err, ENOTSUP,
                         "gdb needs the translating engine, and process %d is under the %s engine; "
                         "detach it first",
                         pid, session_engine_name(s->options));
    server->stub = (struct stub){ .pid = pid, .monitor = run_monitor, .context = server };
    return debugger_open(s->engine, pid, &server->stub.debugger, err);
}

/* Only someone who could as well kill the agent gets to keep it waiting, and not for long. */
static bool admit(struct gdb_server *server, int fd)
{
    const struct timeval patience = { .tv_sec = PATIENCE_SECONDS };
    struct gdb_greeting greeting = { 0 };
    struct gdb_welcome welcome = { 0 };
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) < 0)
        return false;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));

    if (peer.uid != 0 && peer.uid != geteuid())
        error_format(&welcome.refusal, EPERM,
                     "no permission: only the user who attached process %d, or root, may debug it",
                     server->session->pid);
    else if (TEMP_FAILURE_RETRY(recv(fd, &greeting, sizeof(greeting), MSG_WAITALL)) !=
             sizeof(greeting))
        return false;
    else if (greeting.version != GDB_LINK_VERSION)
        error_format(&welcome.refusal, EPROTO,
                     "the agent is of another release; detach, and attach again");
    else
        open_debugger(server, greeting.pid, &welcome.refusal);
    gdb_send(fd, &welcome, sizeof(welcome));
    return welcome.refusal.code == 0;
}

static void on_connection(uv_poll_t *watch, int status, int events)
{
    struct gdb_server *server = watch->data;
    (void)status, (void)events;
    int fd = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    if (!admit(server, fd)) {
        close(fd);
        return;
    }
    server->peer = fd;
    server->peer_watch = xcalloc(1, sizeof(*server->peer_watch));
    uv_poll_init(server->session->loop, server->peer_watch, fd);
    server->peer_watch->data = server;
    uv_poll_start(server->peer_watch, UV_READABLE, on_bytes);
    uv_timer_start(&server->stop_timer, on_stop_timer, POLL_PERIOD_MS, POLL_PERIOD_MS);
}

struct gdb_server *gdb_server_start(struct session *session)
{
    int listener = gdb_listen();
    if (listener < 0)
        return NULL;
    struct gdb_server *server = xcalloc(1, sizeof(*server));
    *server = (struct gdb_server){ .session = session, .listener = listener, .peer = -1 };
    uv_timer_init(session->loop, &server->stop_timer);
    uv_poll_init(session->loop, &server->listener_watch, listener);
    server->stop_timer.data = server->listener_watch.data = server;
    uv_poll_start(&server->listener_watch, UV_READABLE, on_connection);
    return server;
}

void gdb_server_let_go(struct gdb_server *server)
{
    if (!server || server->peer < 0)
        return;
    struct debugger *debugger = server->stub.debugger;
    stub_lose_process(&server->stub);
    debugger_close(debugger);
    if (!server->receiving)
        settle(server);
}
