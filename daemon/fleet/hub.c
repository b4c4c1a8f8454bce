#include "daemon/fleet/hub.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/units.h"
#include "daemon/archive/roster.h"
#include "daemon/base/fetch.h"
#include "daemon/base/log.h"
#include "daemon/fleet/monitor.h"
#include "daemon/fleet/sign_in.h"
#include "daemon/http/server.h"
#include "daemon/web/web.h"
#include "schema/protocol/frame.h"
#include "schema/protocol/tokens.h"

#define METHOD_PREFIX "/v1/"
#define MAX_PARAMS_BYTES 65536
#define MAX_HOST_NAME 255
#define MAX_PEM_BYTES (1 << 20)
#define MAX_READING 8
#define LONGEST_HEARTBEAT_NS (60 * NS_PER_SECOND)

struct hub {
    struct archive *archive;
    const struct config *config;
    struct http_server *server;
    struct monitor *monitor;
    struct web *web;
    uv_sem_t reading;
    uv_mutex_t tokens_lock;
    token_list tokens;
    struct stat tokens_status; /* of the file when it was read */
};

/* The file is read again whenever it has changed, so adding or revoking a token needs no reload. If
 * it has a mistake, the tokens of its last good version stay. */
static void refresh_tokens(struct hub *hub)
{
    struct stat now = { 0 }, *then = &hub->tokens_status;
    stat(hub->config->hub.token_file, &now);
    if (now.st_ino == then->st_ino && now.st_size == then->st_size &&
        now.st_ctime == then->st_ctime && now.st_ctim.tv_nsec == then->st_ctim.tv_nsec)
        return;
    *then = now;
    token_list fresh;
    struct error err;
    if (tokens_load(hub->config->hub.token_file, &fresh, &err) < 0) {
        log_line("the tokens stay as they were: %s", err.message);
        tokens_free(&fresh);
        return;
    }
    tokens_free(&hub->tokens);
    hub->tokens = fresh;
}

static unsigned authenticate(void *context, const char *token)
{
    struct hub *hub = context;
    uv_mutex_lock(&hub->tokens_lock);
    refresh_tokens(hub);
    unsigned scope = tokens_scope(&hub->tokens, token);
    uv_mutex_unlock(&hub->tokens_lock);
    if (!scope)
        monitor_count(COUNT_BAD_TOKENS, 1);
    return (scope & TOKEN_READ ? HTTP_READ : 0) | (scope & TOKEN_WRITE ? HTTP_WRITE : 0);
}

static int upload(void *context, struct http_request *request, struct http_response *response,
                  struct error *err)
{
    struct hub *hub = context;
    struct archive_call call = { hub->archive, { .uid = OWNER_REMOTE }, .sent = &request->body };
    int rc = archive_method("profile.put")->run(&call, err);
    monitor_count(rc < 0 ? COUNT_FAILED_UPLOADS : COUNT_UPLOADS, 1);
    monitor_count(COUNT_UPLOADED_BYTES, rc < 0 ? 0 : request->body.size);
    http_send_json(response, call.result);
    return rc;
}

static int parse_params(const struct http_request *request, cJSON **params, struct error *err)
{
    *params = NULL;
    int rc =
        request->body.size ? json_parse(request->body.data, request->body.size, params, err) : 0;
    if (*params && !cJSON_IsObject(*params))
        return error_set(err, EINVAL, "the parameters must be a JSON object");
    return rc;
}

static int heartbeat(void *context, struct http_request *request, struct http_response *response,
                     struct error *err)
{
    struct hub *hub = context;
    cJSON *params;
    int rc = parse_params(request, &params, err);
    const char *host = json_get_string(params, "host", "");
    if (rc == 0 && (!*host || strlen(host) > MAX_HOST_NAME))
        rc = error_set(err, EINVAL, "host must be a name of at most %d bytes", MAX_HOST_NAME);
    if (rc == 0) {
        roster_note(hub->archive, host);
        monitor_note_skipped(host, json_get_int(params, "skipped", 0));
        cJSON *result = cJSON_CreateObject();
        json_add_int(result, "interval_ns",
                     MIN(hub->config->hub.silent_after_ns / 3, LONGEST_HEARTBEAT_NS));
        http_send_json(response, result);
    }
    cJSON_Delete(params);
    return rc;
}

/* Has the shape of a client_handler. */
static int read_archive(void *context, const char *name, const cJSON *params,
                        const struct buffer *sent, cJSON **result, struct buffer *received,
                        struct error *err)
{
    struct hub *hub = context;
    const struct archive_method *method = archive_method(name);
    if (!method)
        return error_set(err, ENOSYS, "a hub has no method '%s'", name);
    if (method->changes)
        return error_set(err, EPERM, "no token can change a hub's history; do that on the hub");
    struct archive_call call = {
        hub->archive, { .uid = OWNER_REMOTE, .sees_all = true }, params, .sent = sent
    };
    uv_sem_wait(&hub->reading);
    int rc = method->run(&call, err);
    uv_sem_post(&hub->reading);
    monitor_count(COUNT_QUERIES, 1);
    *result = call.result;
    *received = call.body;
    return rc;
}

static int query(void *context, struct http_request *request, struct http_response *response,
                 struct error *err)
{
    cJSON *params, *result = NULL;
    int rc = parse_params(request, &params, err);
    if (rc == 0)
        rc = read_archive(context, request->path + strlen(METHOD_PREFIX), params, NULL, &result,
                          &response->body, err);
    cJSON_Delete(params);
    if (rc == 0 && !response->body.size) {
        http_send_json(response, result);
        return 0;
    }
    response->content_type = "application/octet-stream";
    cJSON_Delete(result);
    return rc;
}

static int connect_viewer(void *context, enum web_peer peer, struct client **out, struct error *err)
{
    (void)peer, (void)err;
    *out = client_direct(read_archive, context);
    return 0;
}

static int viewer(void *context, struct http_request *request, struct http_response *response,
                  struct error *err)
{
    return web_serve(((struct hub *)context)->web, request, response, err);
}

/* A token in the address is traded for the cookie, so that links to the page hold no secret. */
static int page(void *context, struct http_request *request, struct http_response *response,
                struct error *err)
{
    if (!http_query(request, "token"))
        return viewer(context, request, response, err);
    sign_in_admit(response, request->token);
    return 0;
}

static int sign_in(void *context, struct http_request *request, struct http_response *response,
                   struct error *err)
{
    char *token = sign_in_token(request);
    bool valid = authenticate(context, token) & HTTP_READ;
    if (valid)
        sign_in_admit(response, token);
    free(token);
    return valid ? 0 : error_set(err, ENOKEY, "that is no read token of this hub");
}

static int metrics(void *context, struct http_request *request, struct http_response *response,
                   struct error *err)
{
    (void)request, (void)err;
    monitor_print(((struct hub *)context)->monitor, &response->body);
    response->content_type = "text/plain; version=0.0.4; charset=utf-8";
    return 0;
}

static int health(void *context, struct http_request *request, struct http_response *response,
                  struct error *err)
{
    (void)request;
    if (!monitor_healthy(((struct hub *)context)->monitor))
        return error_set(err, EIO, "the store does not answer; the hub's log says why");
    buffer_printf(&response->body, "ok\n");
    return 0;
}

static int no_such_page(void *context, struct http_request *request, struct http_response *response,
                        struct error *err)
{
    (void)context, (void)request, (void)response;
    return error_set(err, ENOENT, "there is no such page");
}

static const struct http_route routes[] = {
    { "GET", "/healthz", HTTP_PUBLIC, 0, health },
    { "GET", "/metrics", HTTP_PUBLIC, 0, metrics },
    { "POST", METHOD_PREFIX "profile.put", HTTP_WRITE, FRAME_MAX_BODY, upload },
    { "POST", METHOD_PREFIX "hosts.heartbeat", HTTP_WRITE, MAX_PARAMS_BYTES, heartbeat },
    { NULL, METHOD_PREFIX "*", HTTP_READ, MAX_PARAMS_BYTES, query },
    { "POST", "/viewer/v1/upload", HTTP_READ, WEB_MAX_HUB_UPLOAD, viewer },
    { NULL, "/viewer/*", HTTP_READ, 0, viewer },
    { "POST", "/", HTTP_PUBLIC, MAX_PARAMS_BYTES, sign_in },
    { NULL, "/", HTTP_READ, 0, page },
    { NULL, "*", HTTP_READ, 0, no_such_page },
    { 0 },
};

int hub_start(struct archive *a, const struct config *config, struct hub **out, struct error *err)
{
    *out = NULL;
    if (!config->hub.listen)
        return 0;
    struct hub *hub = xcalloc(1, sizeof *hub);
    hub->archive = a;
    hub->config = config;
    hub->monitor = monitor_new(a);
    hub->web = web_new(
        &(struct web_settings){ .mode = WEB_HUB, .connect = connect_viewer, .context = hub });
    uv_sem_init(&hub->reading, MAX_READING);
    uv_mutex_init(&hub->tokens_lock);
    struct http_settings settings = { config->hub.listen,   config->hub.cert_file,
                                      config->hub.key_file, routes,
                                      authenticate,         hub,
                                      sign_in_ask };
    int rc = http_server_start(&settings, &hub->server, err);
    if (rc < 0) {
        hub_stop(hub);
        return config_blame(config, "hub", "listen", err);
    }
    *out = hub;
    return 0;
}

void hub_stop(struct hub *hub)
{
    if (!hub)
        return;
    http_server_stop(hub->server);
    web_free(hub->web);
    monitor_free(hub->monitor);
    uv_sem_destroy(&hub->reading);
    uv_mutex_destroy(&hub->tokens_lock);
    tokens_free(&hub->tokens);
    free(hub);
}

static int check_pair(const struct buffer *certificate, const struct buffer *key, struct error *err)
{
    gnutls_certificate_credentials_t credentials;
    int code = gnutls_certificate_allocate_credentials(&credentials);
    if (code == 0) {
        code = gnutls_certificate_set_x509_key_mem(
            credentials, &(gnutls_datum_t){ (uint8_t *)certificate->data, certificate->size },
            &(gnutls_datum_t){ (uint8_t *)key->data, key->size }, GNUTLS_X509_FMT_PEM);
        gnutls_certificate_free_credentials(credentials);
    }
    if (code < 0)
        return error_set(err, EINVAL, "it and key-file are not a PEM certificate and its key: %s",
                         gnutls_strerror(code));
    return 0;
}

static int check_certificate(const struct config *config, struct error *err)
{
    struct buffer certificate = { 0 }, key = { 0 };
    int rc = file_read(config->hub.cert_file, MAX_PEM_BYTES, &certificate, err);
    if (rc == 0 && file_read(config->hub.key_file, MAX_PEM_BYTES, &key, err) < 0)
        rc = config_blame(config, "hub", "key-file", err);
    else if (rc < 0 || check_pair(&certificate, &key, err) < 0)
        rc = config_blame(config, "hub", "cert-file", err);
    buffer_free(&certificate);
    buffer_free(&key);
    return rc;
}

int hub_check(const struct config *config, struct error *err)
{
    if (!config->hub.listen)
        return 0;
    if (config->hub.store && fetch_check_url(config->hub.store, false, err) < 0)
        return config_blame(config, "hub", "store", err);
    token_list tokens;
    int rc = tokens_load(config->hub.token_file, &tokens, err);
    tokens_free(&tokens);
    return rc == 0 && config->hub.cert_file ? check_certificate(config, err) : rc;
}
