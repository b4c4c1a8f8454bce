/* server.h - an HTTP server: routes, tokens and limits, on libmicrohttpd.
 *
 * Each connection has a thread, so handlers may block, and run side by side. A request is checked
 * before its body is read: no route is 404, no valid token 401, the wrong scope 403, too large a
 * body 413. Its headers must arrive in 5 seconds, and its body at 16 KB a second. */
#ifndef DAEMON_HTTP_SERVER_H
#define DAEMON_HTTP_SERVER_H

#include "common/buffer.h"
#include "common/json.h"
#include "common/memory.h"

/* Bits. HTTP_PUBLIC on a route asks for no token. */
enum http_scope { HTTP_PUBLIC = 0, HTTP_READ = 1 << 0, HTTP_WRITE = 1 << 1 };

#define HTTP_TOKEN_COOKIE "livegrind_token"

struct http_request {
    const char *method, *path; /* the path is decoded, and without its query */
    const char *token;         /* as presented; NULL on a public route */
    struct buffer body;
    struct MHD_Connection *connection;
};

/* These return NULL for what the request lacks. */
const char *http_query(const struct http_request *request, const char *name);
const char *http_header(const struct http_request *request, const char *name);

/* A handler gets one with status 200 and nothing else. */
struct http_response {
    unsigned status;
    const char *content_type; /* not freed */
    struct buffer body;
    VECTOR(char *) headers; /* names and values in turn */
};

void http_add_header(struct http_response *response, const char *name, const char *value);
/* Takes json. */
void http_send_json(struct http_response *response, cJSON *json);
/* {"error": {"code", "message"}}, with the status that suits err->code. */
void http_send_error(struct http_response *response, const struct error *err);

/* A table of these ends with a row of zeroes. The first that matches is taken. */
struct http_route {
    const char *method; /* NULL for any; GET serves HEAD too */
    const char *path;   /* exact, or a prefix followed by '*' */
    enum http_scope scope;
    size_t max_body;
    /* Returns 0, or -errno with err filled, which is sent with http_send_error(). */
    int (*handle)(void *context, struct http_request *request, struct http_response *response,
                  struct error *err);
};

struct http_settings {
    const char *listen;               /* see address_parse(); port 0 picks one */
    const char *cert_file, *key_file; /* PEM; NULL for plain HTTP */
    const struct http_route *routes;
    /* Returns the scopes of a token, or 0. It comes from "Authorization: Bearer", else from
     * ?token=, else from HTTP_TOKEN_COOKIE. */
    unsigned (*authenticate)(void *context, const char *token);
    void *context;
    /* Answers a browser that asks for a page without a valid token. May be NULL. */
    void (*ask_for_token)(struct http_response *response);
};

struct http_server;

/* routes and context must outlive the server. The caller owns *out. */
int http_server_start(const struct http_settings *settings, struct http_server **out,
                      struct error *err);
unsigned http_server_port(const struct http_server *server);
/* Waits for the handlers that are running. Accepts NULL. */
void http_server_stop(struct http_server *server);

#endif
