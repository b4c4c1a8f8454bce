#include "daemon/fleet/sign_in.h"

#include <microhttpd.h>
#include <string.h>

#include "schema/protocol/tokens.h"

#define FIELD "token"

void sign_in_ask(struct http_response *response)
{
    buffer_printf(&response->body,
                  "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
                  "<meta name=color-scheme content='light dark'>\n<title>livegrind</title>\n"
                  "<link rel=icon href=data:,>\n<h1>livegrind</h1>\n"
                  "<p>This hub needs a valid read token. "
                  "<code>livegrind token NAME --scope read</code> on the hub prints one.\n"
                  "<form method=post enctype=text/plain>\n"
                  "<label>Token <input type=password name=" FIELD " required autofocus></label>\n"
                  "<button>Sign in</button>\n</form>\n");
    response->content_type = "text/html; charset=utf-8";
    response->status = MHD_HTTP_UNAUTHORIZED;
    http_add_header(response, "WWW-Authenticate", "Bearer");
    http_add_header(
        response, "Content-Security-Policy",
        "default-src 'none'; img-src data:; form-action 'self'; frame-ancestors 'none'");
}

char *sign_in_token(const struct http_request *request)
{
    const char *form = request->body.data ?: "";
    bool has_field = strncmp(form, FIELD "=", strlen(FIELD "=")) == 0;
    return token_trim(has_field ? form + strlen(FIELD "=") : "");
}

/* Secure also where we speak plain HTTP: that is either to a proxy, which adds TLS, or to a browser
 * on this machine, which counts loopback as secure. */
void sign_in_admit(struct http_response *response, const char *token)
{
    char *cookie = xasprintf(HTTP_TOKEN_COOKIE "=%s; HttpOnly; SameSite=Lax; Secure", token);
    http_add_header(response, "Set-Cookie", cookie);
    http_add_header(response, "Cache-Control", "no-store");
    http_add_header(response, "Location", "./");
    response->status = MHD_HTTP_SEE_OTHER;
    free(cookie);
}
