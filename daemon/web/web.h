/* web.h - the browser viewer: its page and the routes behind it, which docs/reference/http-api.md
 * describes. `livegrind web` and a hub serve the same ones. Everything here may be called from any
 * thread. */
#ifndef DAEMON_WEB_WEB_H
#define DAEMON_WEB_WEB_H

#include "daemon/http/server.h"
#include "schema/analysis/disassembly.h"
#include "schema/protocol/client.h"

#define WEB_MAX_UPLOAD ((size_t)1 << 30)
#define WEB_MAX_HUB_UPLOAD ((size_t)64 << 20)

/* The only way from a route to the file system. A hub has none, so no profile can make it read a
 * file; nor does it link the libraries behind these. */
struct web_disk {
    const struct source_search *search;
    __typeof__(source_open) *open_source;
    __typeof__(disassembly_new) *disassemble;
    __typeof__(disassembly_free) *free_disassembly;
};

enum web_mode {
    WEB_LOCAL, /* answers only to the names of the loopback interface, and controls targets */
    WEB_HUB,   /* has neither files nor targets */
    WEB_FILE,  /* an export */
};

enum web_peer { WEB_STORE, WEB_TARGETS };

struct web_settings {
    enum web_mode mode;
    const struct web_disk *disk; /* may be NULL */
    /* Opens a client for one request, which closes it. A hub is never asked for WEB_TARGETS. */
    int (*connect)(void *context, enum web_peer peer, struct client **out, struct error *err);
    void *context;
};

struct web;

struct web *web_new(const struct web_settings *settings);
/* Accepts NULL. */
void web_free(struct web *web);

/* Takes a profile, which the page can then ask for by this name. It opens on the first one. */
void web_offer(struct web *web, const char *name, struct profile *p);
/* The same for a PROFILE argument. A file is read again when it has changed. Both are for the time
 * before the first request. */
int web_offer_argument(struct web *web, const char *argument, struct error *err);

/* Serves "/" and "/viewer/...", for any method, once the server has checked the token. Only
 * "/viewer/v1/upload" takes a body. */
int web_serve(struct web *web, struct http_request *request, struct http_response *response,
              struct error *err);

/* Appends the page, with the answers about the first offered profile inside it. */
void web_export(struct web *web, struct buffer *out);

#endif
