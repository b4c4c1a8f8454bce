#include "daemon/http/server.h"

#include <errno.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/queue.h>
#include <unistd.h>
#include <uv.h>

#include "common/address.h"
#include "common/file.h"
#include "common/units.h"

#define MAX_CONNECTIONS 4096
#define MAX_PEM_SIZE (1 << 20)
#define HEADERS_TIMEOUT_NS (5 * NS_PER_SECOND)
#define BODY_NS_PER_BYTE (NS_PER_SECOND / 16384)
#define STALL_TIMEOUT_SECONDS 30
#define NO_DEADLINE UINT64_MAX
#define TLS_PRIORITIES "NORMAL:-VERS-SSL3.0:-VERS-TLS1.0:-VERS-TLS1.1"

/* libmicrohttpd's timeout restarts with every byte, so it cannot end a request that trickles in.
 * Each connection has a deadline as well, at which the reaper shuts its socket. */
struct peer {
    int fd;
    _Atomic uint64_t deadline_ns;
    LIST_ENTRY(peer) link;
};

struct http_server {
    struct http_settings settings;
    struct MHD_Daemon *daemon;
    struct buffer certificate, key;
    uv_thread_t reaper;
    uv_mutex_t lock; /* for what follows */
    uv_cond_t wake;
    LIST_HEAD(, peer) peers;
    bool stopping;
    struct error complaint; /* the library's first */
};

struct exchange {
    const struct http_route *route;
    struct http_request request;
};

const char *http_query(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

const char *http_header(const struct http_request *request, const char *name)
{
    return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

static struct peer *peer_of(struct MHD_Connection *connection)
{
    return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static void reap(void *argument)
{
    struct http_server *server = argument;
    uv_mutex_lock(&server->lock);
    while (!server->stopping) {
        uint64_t now = uv_hrtime();
        for (struct peer *peer = LIST_FIRST(&server->peers); peer; peer = LIST_NEXT(peer, link))
            if (now > peer->deadline_ns)
                shutdown(peer->fd, SHUT_RDWR);
        uv_cond_timedwait(&server->wake, &server->lock, NS_PER_SECOND);
    }
    uv_mutex_unlock(&server->lock);
}

/* The library closes a socket only after this has been told, so the reaper never meets a reused
 * descriptor. */
static void on_connection(void *context, struct MHD_Connection *connection, void **slot,
                          enum MHD_ConnectionNotificationCode event)
{
    struct http_server *server = context;
    struct peer *peer = *slot;
    uv_mutex_lock(&server->lock);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *slot = peer = xcalloc(1, sizeof *peer);
        peer->fd =
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        peer->deadline_ns = uv_hrtime() + HEADERS_TIMEOUT_NS;
        LIST_INSERT_HEAD(&server->peers, peer, link);
    } else {
        LIST_REMOVE(peer, link);
        free(peer);
    }
    uv_mutex_unlock(&server->lock);
}

static enum MHD_Result send_response(struct MHD_Connection *connection, struct http_response *r)
{
    http_add_header(r, "Content-Type", r->content_type ?: "text/plain; charset=utf-8");
    http_add_header(r, "X-Content-Type-Options", "nosniff");
    struct MHD_Response *response =
        MHD_create_response_from_buffer(r->body.size, r->body.data, MHD_RESPMEM_MUST_FREE);
    for (size_t i = 0; i < r->headers.count; i += 2) {
        MHD_add_response_header(response, r->headers.items[i], r->headers.items[i + 1]);
        free(r->headers.items[i]);
        free(r->headers.items[i + 1]);
    }
    vector_free(&r->headers);
    enum MHD_Result result = MHD_queue_response(connection, r->status, response);
    MHD_destroy_response(response);
    return result;
}

static bool route_matches(const struct http_route *route, const struct http_request *request)
{
    const char *method = strcmp(request->method, "HEAD") == 0 ? "GET" : request->method;
    size_t length = strcspn(route->path, "*");
    return (!route->method || strcmp(route->method, method) == 0) &&
           strncmp(route->path, request->path, length) == 0 &&
           (route->path[length] || !request->path[length]);
}

static int authorise(struct http_server *server, struct exchange *x, struct error *err)
{
    struct http_request *request = &x->request;
    const char *header = http_header(request, "Authorization");
    if (header && strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0)
        request->token = header + strlen("Bearer ");
    request->token = request->token ?: http_query(request, "token");
    request->token =
        request->token
            ?: MHD_lookup_connection_value(request->connection, MHD_COOKIE_KIND, HTTP_TOKEN_COOKIE);
    if (!request->token)
        return error_set(err, ENOKEY, "a token is needed");
    unsigned scopes = server->settings.authenticate(server->settings.context, request->token);
    if (!scopes)
        return error_set(err, ENOKEY, "the token is not valid here");
    if (!(scopes & x->route->scope))
        return error_set(err, EACCES, "this needs a token with the scope '%s'",
                         x->route->scope == HTTP_WRITE ? "write" : "read");
    return 0;
}

static int admit(struct http_server *server, struct exchange *x, struct error *err)
{
    for (x->route = server->settings.routes; !route_matches(x->route, &x->request);)
        if (!(++x->route)->path)
            return error_set(err, ENOENT, "there is no such page");
    int rc = x->route->scope == HTTP_PUBLIC ? 0 : authorise(server, x, err);
    const char *length = http_header(&x->request, "Content-Length");
    if (rc == 0 && length && strtoull(length, NULL, 10) > x->route->max_body)
        return error_set(err, EFBIG, "the request is over the limit of %zu bytes",
                         x->route->max_body);
    return rc;
}

static bool wants_page(const struct http_request *request)
{
    return strcmp(request->path, "/") == 0 &&
           strstr(http_header(request, "Accept") ?: "", "text/html");
}

/* Called once with the headers, once for each piece of the body, and once at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *bytes, size_t *size, void **slot)
{
    (void)version;
    struct http_server *server = context;
    struct exchange *x = *slot;
    struct http_response response = { .status = MHD_HTTP_OK };
    struct error err;
    int rc;
    if (!x) {
        *slot = x = xcalloc(1, sizeof *x);
        x->request = (struct http_request){ method, path, .connection = connection };
        peer_of(connection)->deadline_ns = uv_hrtime() + HEADERS_TIMEOUT_NS;
        if ((rc = admit(server, x, &err)) == 0)
            return MHD_YES;
    } else if (*size) {
        if (x->request.body.size + *size > x->route->max_body)
            return MHD_NO; /* a chunked body; no answer can be sent in the middle of it */
        buffer_append(&x->request.body, bytes, *size);
        peer_of(connection)->deadline_ns += *size * BODY_NS_PER_BYTE;
        *size = 0;
        return MHD_YES;
    } else {
        peer_of(connection)->deadline_ns = NO_DEADLINE;
        rc = x->route->handle(server->settings.context, &x->request, &response, &err);
    }
    if (rc == -ENOKEY && server->settings.ask_for_token && wants_page(&x->request))
        server->settings.ask_for_token(&response);
    else if (rc < 0)
        http_send_error(&response, &err);
    peer_of(connection)->deadline_ns =
        uv_hrtime() + HEADERS_TIMEOUT_NS + response.body.size * BODY_NS_PER_BYTE;
    return send_response(connection, &response);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **slot,
                         enum MHD_RequestTerminationCode why)
{
    (void)context, (void)why;
    struct exchange *x = *slot;
    if (x)
        buffer_free(&x->request.body);
    free(x);
    *slot = NULL;
    peer_of(connection)->deadline_ns = uv_hrtime() + HEADERS_TIMEOUT_NS;
}

/* Kept for the message of a failed start. Later ones are about peers, and would flood the log. */
__attribute__((format(printf, 2, 0))) static void on_log(void *context, const char *format,
                                                         va_list arguments)
{
    struct http_server *server = context;
    char *message = server->complaint.message;
    uv_mutex_lock(&server->lock);
    if (!*message) {
        vsnprintf(message, sizeof server->complaint.message, format, arguments);
        message[strcspn(message, "\n")] = '\0';
    }
    uv_mutex_unlock(&server->lock);
}

static int open_listener(const char *text, struct error *err)
{
    struct sockaddr_storage address;
    int rc = address_parse(text, &address, err);
    if (rc < 0)
        return rc;
    int fd = socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) == 0 &&
        bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    rc = error_set(err, errno, "cannot listen on %s: %m", text);
    if (fd >= 0)
        close(fd);
    return rc;
}

static int start_library(struct http_server *server, struct error *err)
{
    const struct http_settings *s = &server->settings;
    int rc = 0;
    if (s->cert_file && ((rc = file_read(s->cert_file, MAX_PEM_SIZE, &server->certificate, err)) ||
                         (rc = file_read(s->key_file, MAX_PEM_SIZE, &server->key, err))))
        return rc;
    int fd = open_listener(s->listen, err);
    if (fd < 0)
        return fd;
    struct MHD_OptionItem tls[] = {
        { s->cert_file ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, server->certificate.data },
        { MHD_OPTION_HTTPS_MEM_KEY, 0, server->key.data },
        { MHD_OPTION_HTTPS_PRIORITIES, 0, TLS_PRIORITIES },
        { MHD_OPTION_END, 0, NULL },
    };
    /* clang-format off */
    server->daemon = MHD_start_daemon(
        MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC |
            MHD_USE_ERROR_LOG | (s->cert_file ? MHD_USE_TLS : 0),
        0, NULL, NULL, on_request, server,
        MHD_OPTION_EXTERNAL_LOGGER, on_log, server,
        MHD_OPTION_LISTEN_SOCKET, fd,
        MHD_OPTION_CONNECTION_LIMIT, MAX_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, STALL_TIMEOUT_SECONDS,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, server,
        MHD_OPTION_NOTIFY_COMPLETED, on_completed, server,
        MHD_OPTION_ARRAY, tls,
        MHD_OPTION_END);
    /* clang-format on */
    if (!server->daemon)
        return error_set(err, EINVAL, "cannot serve %s%s: %s", s->listen,
                         s->cert_file ? " with this cert-file and key-file" : "",
                         server->complaint.message);
    return 0;
}

int http_server_start(const struct http_settings *settings, struct http_server **out,
                      struct error *err)
{
    struct http_server *server = xcalloc(1, sizeof *server);
    server->settings = *settings;
    uv_mutex_init(&server->lock);
    uv_cond_init(&server->wake);
    uv_thread_create(&server->reaper, reap, server);
    int rc = start_library(server, err);
    if (rc < 0)
        http_server_stop(server);
    *out = rc < 0 ? NULL : server;
    return rc;
}

unsigned http_server_port(const struct http_server *server)
{
    int fd = MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_LISTEN_FD)->listen_fd;
    struct sockaddr_in6 address = { 0 }; /* the port is at the same place in both families */
    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){ sizeof address });
    return ntohs(address.sin6_port);
}

void http_server_stop(struct http_server *server)
{
    if (!server)
        return;
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    uv_mutex_lock(&server->lock);
    server->stopping = true;
    uv_cond_signal(&server->wake);
    uv_mutex_unlock(&server->lock);
    uv_thread_join(&server->reaper);
    uv_cond_destroy(&server->wake);
    uv_mutex_destroy(&server->lock);
    buffer_free(&server->certificate);
    buffer_free(&server->key);
    free(server);
}
