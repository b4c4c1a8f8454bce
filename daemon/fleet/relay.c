#include "daemon/fleet/relay.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "common/memory.h"
#include "daemon/fleet/remote.h"
#include "schema/protocol/connection.h"
#include "schema/protocol/tokens.h"

#define PATIENCE_SECONDS 600

struct relay {
    struct fetcher *fetcher;
    struct fetch_request hub;
};

static void add_remedy(struct error *err)
{
    struct error cause = *err;
    if (cause.code == ENOKEY || cause.code == EACCES)
        error_format(err, cause.code,
                     "%s; set LIVEGRIND_TOKEN to one from 'livegrind token NAME --scope read'",
                     cause.message);
    if (cause.code == EKEYREJECTED)
        error_format(err, cause.code,
                     "%s; if a private authority signed it, set LIVEGRIND_CA_FILE to its "
                     "certificate",
                     cause.message);
}

/* Blocks the loop, which has nothing else to do. */
static void on_request(void *context, struct request *request)
{
    struct relay *relay = context;
    struct buffer sent = { 0 }, received = { 0 };
    struct error err;
    cJSON *result;
    char *params = cJSON_PrintUnformatted(request->params);
    buffer_printf(&sent, "%s", params ?: "{}");
    relay->hub.body = &sent;
    if (remote_call(relay->fetcher, &relay->hub, request->method, &result, &received, &err) == 0) {
        request_reply(request, result, &received);
    } else {
        add_remedy(&err);
        request_fail(request, &err);
        cJSON_Delete(result);
    }
    relay->hub.body = NULL;
    buffer_free(&sent);
    buffer_free(&received);
    free(params);
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

int relay_serve(const char *url, int fd)
{
    static const struct connection_handlers handlers = { .on_request = on_request };
    signal(SIGPIPE, SIG_IGN);
    char *token = token_trim(variable("LIVEGRIND_TOKEN") ?: "");
    char *whole_url = xasprintf("%s%s", strstr(url, "://") ? "" : "https://", url);
    struct relay relay = {
        fetcher_new(),
        { .url = whole_url,
          .token = *token ? token : NULL,
          .ca_file = variable("LIVEGRIND_CA_FILE") ?: variable("SSL_CERT_FILE"),
          .patience_seconds = PATIENCE_SECONDS },
    };
    /* libuv will not close a standard descriptor. */
    connection_open(uv_default_loop(), dup(fd), &handlers, &relay);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    fetcher_free(relay.fetcher);
    free(whole_url);
    free(token);
    return 0;
}
