#include "daemon/base/fetch.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <errno.h>
#include <string.h>

#include "common/memory.h"

#define CONNECT_TIMEOUT_SECONDS 10L
#define MAX_RESPONSE_BYTES ((size_t)1 << 30)

struct fetcher {
    CURL *curl; /* made at the first request: most daemons never make one */
};

struct fetcher *fetcher_new(void)
{
    return xcalloc(1, sizeof(struct fetcher));
}

void fetcher_free(struct fetcher *f)
{
    if (f && f->curl)
        curl_easy_cleanup(f->curl);
    free(f);
}

static size_t on_data(char *bytes, size_t one, size_t size, void *context)
{
    (void)one;
    struct buffer *body = context;
    if (body->size + size > MAX_RESPONSE_BYTES)
        return 0;
    buffer_append(body, bytes, size);
    return size;
}

static int on_progress(void *cancel, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                       curl_off_t sent)
{
    (void)to_receive, (void)received, (void)to_send, (void)sent;
    return cancel && *(const _Atomic bool *)cancel;
}

/* Where a URL leads, in the view of the library that will go there. */
struct destination {
    bool encrypted, loopback, has_password;
};

/* libcurl resolves "localhost" by itself, and always to loopback. */
static bool names_loopback(const char *host)
{
    struct in_addr address;
    return strcasecmp(host, "localhost") == 0 || strcmp(host, "[::1]") == 0 ||
           (inet_pton(AF_INET, host, &address) == 1 &&
            ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

static CURLUcode examine(const char *url, struct destination *d)
{
    char *scheme = NULL, *host = NULL, *password = NULL, *query = NULL;
    CURLU *parts = curl_url();
    CURLUcode code = curl_url_set(parts, CURLUPART_URL, url, 0);
    curl_url_get(parts, CURLUPART_SCHEME, &scheme, 0);
    curl_url_get(parts, CURLUPART_HOST, &host, 0);
    curl_url_get(parts, CURLUPART_PASSWORD, &password, 0);
    curl_url_get(parts, CURLUPART_QUERY, &query, 0);
    *d = (struct destination){ .encrypted = scheme && strcasecmp(scheme, "https") == 0,
                               .loopback = host && names_loopback(host),
                               .has_password = password || (query && strstr(query, "password=")) };
    curl_free(scheme);
    curl_free(host);
    curl_free(password);
    curl_free(query);
    curl_url_cleanup(parts);
    return code;
}

static int check_url(const char *url, bool has_token, struct destination *d, struct error *err)
{
    CURLUcode code = examine(url, d);
    if (code != CURLUE_OK)
        return error_set(err, EPROTO, "that is not a URL: %s", curl_url_strerror(code));
    if (!d->encrypted && !d->loopback && (has_token || d->has_password))
        return error_set(
            err, EPROTO,
            "plain HTTP beyond loopback would show the %s to the network; use https://",
            has_token ? "token" : "password");
    return 0;
}

int fetch_check_url(const char *url, bool has_token, struct error *err)
{
    return check_url(url, has_token, &(struct destination){ 0 }, err);
}

static void configure(CURL *curl, const struct fetch_request *request, const struct destination *d)
{
    /* A proxy from the environment only ever carries a tunnel, and never one to this machine. */
    if (!d->encrypted || d->loopback)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "livegrind/" LIVEGRIND_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, request->patience_seconds);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body->data ?: "");
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body->size);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, request->cancel);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    if (request->ca_file) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, request->ca_file);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (request->token) {
        curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request->token);
    }
}

int fetch(struct fetcher *f, const struct fetch_request *request, struct fetch_response *response,
          struct error *err)
{
    *response = (struct fetch_response){ 0 };
    buffer_append(&response->body, "", 0);
    struct destination destination;
    int rc = check_url(request->url, request->token, &destination, err);
    if (rc < 0)
        return rc;
    CURL *curl = f->curl = f->curl ?: curl_easy_init();
    if (!curl)
        return error_set(err, ENOMEM, "libcurl cannot start");
    char cause[CURL_ERROR_SIZE] = "", *type = NULL;
    struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/octet-stream");
    configure(curl, request, &destination);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, cause);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &response->body);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response->status);
    curl_easy_getinfo(curl, CURLINFO_CONTENT_TYPE, &type);
    response->is_json = type && strncmp(type, "application/json", strlen("application/json")) == 0;
    curl_easy_reset(curl); /* keeps the connection */
    curl_slist_free_all(headers);
    if (code == CURLE_OK)
        return 0;
    return error_set(err, code == CURLE_PEER_FAILED_VERIFICATION ? EKEYREJECTED : EHOSTDOWN, "%s",
                     *cause ? cause : curl_easy_strerror(code));
}

char *fetch_public_url(const char *url)
{
    const char *scheme_end = strstr(url, "://"), *host = scheme_end ? scheme_end + 3 : url;
    const char *at = memrchr(host, '@', strcspn(host, "/?"));
    const char *shown = at ? at + 1 : host;
    return xasprintf("%.*s%.*s", (int)(host - url), url, (int)strcspn(shown, "?"), shown);
}
