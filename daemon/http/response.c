/* response.c - filling in an http_response. */
#include <errno.h>
#include <microhttpd.h>
#include <string.h>

#include "common/utf8.h"
#include "daemon/http/server.h"

void http_add_header(struct http_response *response, const char *name, const char *value)
{
    vector_push(&response->headers, xstrdup(name));
    vector_push(&response->headers, xstrdup(value));
}

void http_send_json(struct http_response *response, cJSON *json)
{
    char *raw = cJSON_PrintUnformatted(json), *text = utf8_repair(raw);
    free(raw);
    buffer_free(&response->body);
    buffer_append(&response->body, text, strlen(text));
    response->content_type = "application/json";
    free(text);
    cJSON_Delete(json);
}

static unsigned status_of(int code)
{
    switch (code) {
    case ENOKEY:
        return MHD_HTTP_UNAUTHORIZED;
    case EACCES:
    case EPERM:
        return MHD_HTTP_FORBIDDEN;
    case ENOENT:
    case ESRCH:
    case ENOSYS:
        return MHD_HTTP_NOT_FOUND;
    case EFBIG:
    case EMSGSIZE:
        return MHD_HTTP_CONTENT_TOO_LARGE;
    case ENOSPC:
        return MHD_HTTP_INSUFFICIENT_STORAGE;
    case EAGAIN:
    case EIO:
    case ECONNREFUSED:
    case ECONNRESET:
    case EHOSTDOWN:
    case ETIMEDOUT:
        return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
        return MHD_HTTP_BAD_REQUEST;
    }
}

void http_send_error(struct http_response *response, const struct error *err)
{
    cJSON *json = cJSON_CreateObject();
    cJSON *error = cJSON_AddObjectToObject(json, "error");
    json_add_int(error, "code", err->code);
    json_add_string(error, "message", err->message);
    http_send_json(response, json);
    response->status = status_of(err->code);
    if (response->status == MHD_HTTP_UNAUTHORIZED)
        http_add_header(response, "WWW-Authenticate", "Bearer");
}
