/* fetch.h - HTTP requests to a hub or to ClickHouse, over a connection that is kept. One thread at
 * a time may use a fetcher. Certificates are always verified, redirects never followed, and a
 * token or password never crosses a network or a proxy in the clear. */
#ifndef DAEMON_BASE_FETCH_H
#define DAEMON_BASE_FETCH_H

#include <stdbool.h>

#include "common/buffer.h"
#include "common/error.h"

struct fetcher;

struct fetch_request {
    const char *url;
    const char *token, *ca_file; /* may be NULL */
    const struct buffer *body;   /* is POSTed */
    long patience_seconds;       /* for a transfer that makes no progress */
    const _Atomic bool *cancel;  /* may be NULL */
};

struct fetch_response {
    long status;
    bool is_json;
    struct buffer body; /* whose data is not NULL */
};

struct fetcher *fetcher_new(void);
/* Accepts NULL. */
void fetcher_free(struct fetcher *f);

/* Succeeds if a whole response came, whatever its status. The caller frees response->body, also
 * after a failure, when response->status is 0 unless the peer had begun to answer. */
int fetch(struct fetcher *f, const struct fetch_request *request, struct fetch_response *response,
          struct error *err);
/* Refuses a URL that is malformed, or would expose its password or the token that goes with it. */
int fetch_check_url(const char *url, bool has_token, struct error *err);
/* The URL without any password or query, for messages. The caller frees it. */
char *fetch_public_url(const char *url);

#endif
