#include "daemon/fleet/remote.h"

#include <errno.h>
#include <string.h>

#include "common/memory.h"
#include "schema/protocol/frame.h"

#define HTTP_OK 200
#define HTTP_TOO_LARGE 413

static int read_response(struct fetch_response *response, const char *method, cJSON **result,
                         struct buffer *received, struct error *err)
{
    bool ok = response->status == HTTP_OK;
    if (ok && strcmp(method, "profile.get") == 0) {
        *received = response->body;
        response->body = (struct buffer){ 0 };
        return 0;
    }
    if (!response->is_json || json_parse(response->body.data, response->body.size, result, NULL) ||
        (!ok && !json_get(*result, "error")))
        return error_set(err, EPROTO, "it gave status %ld, and not a livegrind hub's answer",
                         response->status);
    return ok ? 0 : message_check(*result, err);
}

int remote_call(struct fetcher *f, const struct fetch_request *request, const char *method,
                cJSON **result, struct buffer *received, struct error *err)
{
    size_t length = strlen(request->url);
    while (length && request->url[length - 1] == '/')
        length--;
    char *url = xasprintf("%.*s/v1/%s", (int)length, request->url, method);
    struct fetch_request call = *request;
    struct fetch_response response;
    call.url = url;
    *result = NULL;
    int rc = fetch(f, &call, &response, err);
    /* A proxy says so in its own words, and may hang up while the body is still being sent. */
    if (response.status == HTTP_TOO_LARGE && (rc < 0 || !response.is_json))
        rc = error_set(err, EFBIG,
                       "it is too large for a proxy in front of the hub (status 413); raise that "
                       "limit, which nginx calls client_max_body_size");
    else if (rc == 0)
        rc = read_response(&response, method, result, received, err);
    if (rc == -EHOSTDOWN || rc == -EKEYREJECTED || rc == -EPROTO || rc == -ENOKEY ||
        rc == -EACCES) {
        char *shown = fetch_public_url(request->url);
        error_prefix(err, "cannot use the hub at %s", shown);
        free(shown);
    }
    buffer_free(&response.body);
    free(url);
    return rc;
}
