/* main.c - livegrind-web, which `livegrind web` becomes: the viewer on the loopback interface, run
 * by the person who is looking. So files are read with their rights, and the daemon shows it their
 * targets and profiles. With --export it turns the profile on its input into a page on its output.
 */
#include <errno.h>
#include <fcntl.h>
#include <microhttpd.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "daemon/web/web.h"
#include "schema/formats/formats.h"
#include "schema/options/web_options.h"
#include "schema/protocol/paths.h"
#include "schema/protocol/spool.h"

#define DAEMON_TIMEOUT_MS 60000

struct site {
    struct web_options options;
    bool json, export;
    struct web *web;
    char token[PROFILE_ID_LENGTH + 1];
    /* Any user can read a browser's command line, so it gets this instead, which works once. */
    char ticket[PROFILE_ID_LENGTH + 1];
    atomic_bool ticket_spent;
};

static const struct flag own_flags[] = {
    FLAG("json", NULL, NULL, flag_bool, struct site, json),
    FLAG("export", NULL, NULL, flag_bool, struct site, export),
    { 0 },
};

static const struct flag_group groups[] = {
    { .flags = web_flags, .offset = offsetof(struct site, options) },
    { .flags = own_flags },
    { 0 },
};

static int connect_daemon(void *context, enum web_peer peer, struct client **out, struct error *err)
{
    const struct site *site = context;
    int rc = peer == WEB_STORE ? client_open_store(site->options.hub, out, err)
                               : client_open(LAUNCH_IF_NEEDED, out, err);
    if (rc == 0)
        client_set_timeout(*out, DAEMON_TIMEOUT_MS);
    return rc;
}

/* Takes as long wherever the two differ. */
static bool is_secret(const char *offered, const char secret[PROFILE_ID_LENGTH])
{
    if (strlen(offered) != PROFILE_ID_LENGTH)
        return false;
    int difference = 0;
    for (size_t i = 0; i < PROFILE_ID_LENGTH; i++)
        difference |= offered[i] ^ secret[i];
    return difference == 0;
}

static unsigned authenticate(void *context, const char *token)
{
    return is_secret(token, ((struct site *)context)->token) ? HTTP_READ : 0;
}

static int serve(void *context, struct http_request *request, struct http_response *response,
                 struct error *err)
{
    return web_serve(((struct site *)context)->web, request, response, err);
}

static int redeem_ticket(void *context, struct http_request *request,
                         struct http_response *response, struct error *err)
{
    struct site *site = context;
    if (!is_secret(http_query(request, "ticket") ?: "", site->ticket) ||
        atomic_exchange(&site->ticket_spent, true))
        return error_set(err, ENOKEY, "open the address that `livegrind web` printed");
    char *location = xasprintf("/?token=%s", site->token);
    http_add_header(response, "Location", location);
    response->status = MHD_HTTP_SEE_OTHER;
    free(location);
    return 0;
}

static void ask_for_token(struct http_response *response)
{
    response->status = MHD_HTTP_UNAUTHORIZED;
    response->content_type = "text/html; charset=utf-8";
    http_add_header(response, "WWW-Authenticate", "Bearer");
    buffer_printf(&response->body,
                  "<!doctype html>\n<html lang=en>\n<title>livegrind</title>\n"
                  "<meta name=viewport content='width=device-width'>\n"
                  "<h1>This address has no valid token</h1>\n"
                  "<p>Open the whole address that <code>livegrind web</code> printed. It makes a "
                  "new token each time that it starts.</p>\n");
}

static const struct http_route routes[] = {
    { "GET", "/open", HTTP_PUBLIC, 0, redeem_ticket },
    { "POST", "/viewer/v1/upload", HTTP_READ, WEB_MAX_UPLOAD, serve },
    { NULL, "/*", HTTP_READ, 0, serve },
    { 0 },
};

/* $BROWSER, or the desktop's choice where there is a desktop. It may well fail: the address has
 * been printed. In a session of its own, so that Ctrl-C here does not close it. */
static void open_browser(const struct site *site, unsigned port)
{
    char *browser = getenv("BROWSER");
    if (!browser || !*browser)
        browser = getenv("DISPLAY") || getenv("WAYLAND_DISPLAY") ? "xdg-open" : NULL;
    if (!browser)
        return;
    char *url = xasprintf("http://127.0.0.1:%u/open?ticket=%s", port, site->ticket);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t every_signal;
    sigfillset(&every_signal);
    posix_spawnattr_setsigdefault(&attributes, &every_signal);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    posix_spawnp(NULL, browser, &actions, &attributes, (char *[]){ browser, url, NULL }, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    free(url);
}

static void announce(const struct site *site, unsigned port)
{
    printf(site->json ? "{\"url\": \"http://127.0.0.1:%u/?token=%s\"}\n"
                      : "http://127.0.0.1:%u/?token=%s\n",
           port, site->token);
    fflush(stdout);
    if (isatty(STDERR_FILENO))
        fprintf(
            stderr,
            "Whoever has this address sees and controls what you do. Ctrl-C ends the viewer.\n");
    if (!site->options.no_browser)
        open_browser(site, port);
}

static int run_server(struct site *site, const word_list *profiles, struct error *err)
{
    for (size_t i = 0; i < profiles->count; i++) {
        int rc = web_offer_argument(site->web, profiles->items[i], err);
        if (rc < 0)
            return rc;
    }
    profile_id_new(site->token);
    profile_id_new(site->ticket);

    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    signal(SIGPIPE, SIG_IGN);

    char listen[sizeof "127.0.0.1:65535"];
    snprintf(listen, sizeof listen, "127.0.0.1:%hu", (uint16_t)site->options.port);
    struct http_settings settings = {
        .listen = listen,
        .routes = routes,
        .authenticate = authenticate,
        .context = site,
        .ask_for_token = ask_for_token,
    };
    struct http_server *server;
    int rc = http_server_start(&settings, &server, err);
    if (rc < 0)
        return rc;
    announce(site, http_server_port(server));
    sigwait(&endings, &(int){ 0 });
    /* A second Ctrl-C need not wait for a request that is stuck. */
    sigprocmask(SIG_UNBLOCK, &endings, NULL);
    http_server_stop(server);
    return 0;
}

static int run_export(struct site *site, struct error *err)
{
    struct profile *p;
    int rc = profile_load("-", &p, err);
    if (rc < 0)
        return rc;
    struct buffer page = { 0 };
    web_offer(site->web, *p->meta.id ? p->meta.id : "profile", p);
    web_export(site->web, &page);
    if (fwrite(page.data, 1, page.size, stdout) != page.size || fflush(stdout) != 0)
        rc = error_set(err, errno, "cannot write the page: %m");
    buffer_free(&page);
    return rc;
}

int main(int argc, char **argv)
{
    static struct site site;
    struct error err;
    word_list profiles = { 0 };
    int rc = flags_parse(groups, &site, argv + (argc > 0), false, &profiles, &err);
    if (rc == 0) {
        static char cache_folder[PATH_MAX];
        site.options.search.cache_folder = paths_find_cache(cache_folder) ? cache_folder : NULL;
        struct web_disk disk = { &site.options.search, source_open, disassembly_new,
                                 disassembly_free };
        site.web = web_new(&(struct web_settings){ .mode = site.export ? WEB_FILE : WEB_LOCAL,
                                                   .disk = &disk,
                                                   .connect = connect_daemon,
                                                   .context = &site });
        rc = site.export ? run_export(&site, &err) : run_server(&site, &profiles, &err);
        web_free(site.web);
    }
    vector_free(&profiles);
    if (rc < 0)
        fprintf(stderr, "livegrind: %s\n", err.message);
    return rc == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
