/* serve.c - the viewer over HTTP: who may ask, and what the browser is told to forbid. */
#include <errno.h>
#include <string.h>

#include "daemon/web/api.h"
#include "daemon/web/page.h"

#define API_PREFIX "/viewer/v1/"

/* A site can point its own name at 127.0.0.1, and so become the same origin; the name gives it
 * away. The port is not compared, since a tunnel may change it. */
static bool is_loopback(const char *host)
{
    static const char *const names[] = { "127.0.0.1", "localhost", "[::1]" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        size_t length = strlen(names[i]);
        if (strncasecmp(host, names[i], length) == 0 && (!host[length] || host[length] == ':'))
            return true;
    }
    return false;
}

/* Browsers say in these headers whose page is asking. Scripts send neither. */
static bool is_foreign(const struct http_request *request, const char *host)
{
    const char *origin = http_header(request, "Origin");
    const char *site = http_header(request, "Sec-Fetch-Site");
    const char *authority = origin ? strstr(origin, "://") : NULL;
    if (origin && (!authority || strcasecmp(authority + strlen("://"), host) != 0))
        return true;
    return site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0;
}

static const char *lookup_query(const void *request, const char *name)
{
    return http_query(request, name);
}

int web_serve(struct web *web, struct http_request *request, struct http_response *response,
              struct error *err)
{
    const char *host = http_header(request, "Host") ?: "";
    http_add_header(response, "Cache-Control", "no-store");
    http_add_header(response, "Referrer-Policy", "same-origin");
    http_add_header(response, "Content-Security-Policy", "frame-ancestors 'none'");
    if (web->settings.mode == WEB_LOCAL && !is_loopback(host))
        return error_set(err, EACCES, "the viewer answers only as 127.0.0.1 or localhost");

    /* A link from anywhere may lead to the page, which changes nothing by being opened. */
    if (strcmp(request->path, "/") == 0) {
        page_write(&response->body, NULL);
        response->content_type = "text/html; charset=utf-8";
        return 0;
    }
    if (is_foreign(request, host))
        return error_set(err, EACCES, "the request comes from another site's page");
    if (strncmp(request->path, API_PREFIX, strlen(API_PREFIX)) != 0)
        return error_set(err, ENOENT, "there is no such page");

    struct question q = {
        .web = web, .lookup = lookup_query, .context = request, .body = &request->body
    };
    cJSON *answer;
    int rc = api_ask(&q, request->method, request->path + strlen(API_PREFIX), &answer, err);
    if (rc == 0)
        http_send_json(response, answer);
    return rc;
}
