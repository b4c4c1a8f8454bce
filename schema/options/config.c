#include "schema/options/config.h"

#include <ctype.h>
#include <errno.h>
#include <ini.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "common/address.h"
#include "common/linux/user.h"
#include "common/units.h"
#include "schema/options/options.h"

#define MAX_LINE 8192
#define MAX_SERVICES 10000
#define MINUTE_NS (60 * NS_PER_SECOND)
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum section { SECTION_NONE, SECTION_DAEMON, SECTION_FORWARD, SECTION_HUB, SECTION_SERVICE };
static const char *const section_names[] = { "", "daemon", "forward", "hub", "service" };

struct parser {
    const char *path;
    FILE *file;
    struct config *config;
    enum section section;
    int line, section_lines[SECTION_SERVICE + 1];
    int error_line;
    struct error error;
};

typedef int value_parser(struct parser *p, const char *text, void *field, struct error *err);

static int parse_text(struct parser *p, const char *text, void *field, struct error *err)
{
    (void)p, (void)err;
    *(char **)field = xstrdup(text);
    return 0;
}

static char *beside(const char *path, const char *name)
{
    const char *slash = strrchr(path, '/');
    return xasprintf("%.*s%s", slash && *name != '/' ? (int)(slash + 1 - path) : 0, path, name);
}

static int parse_path(struct parser *p, const char *text, void *field, struct error *err)
{
    (void)err;
    *(char **)field = beside(p->path, text);
    return 0;
}

static int parse_duration(struct parser *p, const char *text, void *field, struct error *err)
{
    (void)p;
    if (!text[strspn(text, "0123456789.")]) /* `keep = 30` as seconds would delete the history */
        return error_set(err, EINVAL, "'%s' needs a unit, as in %sd or %ss", text, text, text);
    int rc = units_parse_duration(text, field, err);
    if (rc == 0 && *(int64_t *)field == 0)
        return error_set(err, EINVAL, "it must be above zero; leave it out for the default");
    return rc;
}

static int parse_size(struct parser *p, const char *text, void *field, struct error *err)
{
    (void)p;
    int rc = units_parse_size(text, field, err);
    if (rc == 0 && *(uint64_t *)field < 1024)
        return error_set(err, EINVAL, "'%s' bytes hold no profile; add a unit, as in 10G", text);
    return rc;
}

static int parse_switch(struct parser *p, const char *text, void *field, struct error *err)
{
    (void)p;
    return flag_bool(field, text, err);
}

static int parse_user(struct parser *p, const char *text, void *field, struct error *err)
{
    uid_t uid;
    if (strcmp(text, "*") != 0 && !user_find(text, &uid))
        return error_set(err, EINVAL, "there is no user '%s'; give a name, a number or *", text);
    return parse_text(p, text, field, err);
}

static int parse_url(struct parser *p, const char *text, void *field, struct error *err)
{
    const char *rest = strstr(text, "://");
    if ((strncasecmp(text, "http://", 7) != 0 && strncasecmp(text, "https://", 8) != 0) ||
        !rest[3] || strchr(text, ' '))
        return error_set(err, EINVAL, "'%s' is not a URL like https://hub.example:7070", text);
    return parse_text(p, text, field, err);
}

static int parse_store(struct parser *p, const char *text, void *field, struct error *err)
{
    if (strcasecmp(text, "sqlite") == 0 || parse_url(p, text, field, err) == 0)
        return 0;
    return error_set(err, EINVAL,
                     "'%s' is neither sqlite nor ClickHouse's URL, like http://127.0.0.1:8123",
                     text);
}

static int parse_address(struct parser *p, const char *text, void *field, struct error *err)
{
    struct sockaddr_storage address;
    int rc = address_parse(text, &address, err);
    return rc < 0 ? rc : parse_text(p, text, field, err);
}

static int parse_options(struct parser *p, const char *text, void *field, struct error *err)
{
    struct options options;
    options_init(&options);
    int rc = options_parse_text(&options, text, err);
    options_free(&options);
    return rc < 0 ? rc : parse_text(p, text, field, err);
}

#define IN_CONFIG(field) offsetof(struct config, field)
#define IN_SERVICE(field) offsetof(struct config_service, field)

static const struct key {
    enum section section;
    const char *name;
    value_parser *parse;
    size_t offset;
} keys[] = {
    { SECTION_DAEMON, "host", parse_text, IN_CONFIG(host) },
    { SECTION_DAEMON, "keep", parse_duration, IN_CONFIG(keep_ns) },
    { SECTION_DAEMON, "hourly-after", parse_duration, IN_CONFIG(hourly_after_ns) },
    { SECTION_DAEMON, "daily-after", parse_duration, IN_CONFIG(daily_after_ns) },
    { SECTION_DAEMON, "max-size", parse_size, IN_CONFIG(max_size) },
    { SECTION_DAEMON, "idle-exit", parse_duration, IN_CONFIG(idle_exit_ns) },
    { SECTION_FORWARD, "url", parse_url, IN_CONFIG(forward.url) },
    { SECTION_FORWARD, "token-file", parse_path, IN_CONFIG(forward.token_file) },
    { SECTION_FORWARD, "ca-file", parse_path, IN_CONFIG(forward.ca_file) },
    { SECTION_FORWARD, "arguments", parse_switch, IN_CONFIG(forward.arguments) },
    { SECTION_FORWARD, "keys", parse_switch, IN_CONFIG(forward.keys) },
    { SECTION_HUB, "listen", parse_address, IN_CONFIG(hub.listen) },
    { SECTION_HUB, "cert-file", parse_path, IN_CONFIG(hub.cert_file) },
    { SECTION_HUB, "key-file", parse_path, IN_CONFIG(hub.key_file) },
    { SECTION_HUB, "store", parse_store, IN_CONFIG(hub.store) },
    { SECTION_HUB, "token-file", parse_path, IN_CONFIG(hub.token_file) },
    { SECTION_HUB, "silent-after", parse_duration, IN_CONFIG(hub.silent_after_ns) },
    { SECTION_SERVICE, "match", parse_text, IN_SERVICE(match) },
    { SECTION_SERVICE, "unit", parse_text, IN_SERVICE(unit) },
    { SECTION_SERVICE, "cgroup", parse_text, IN_SERVICE(cgroup) },
    { SECTION_SERVICE, "user", parse_user, IN_SERVICE(user) },
    { SECTION_SERVICE, "options", parse_options, IN_SERVICE(options) },
};

struct config_origin {
    char *path;
    int lines[COUNT_OF(keys)]; /* where each key was set; of a service's, in the latest one */
};

static int line_of(const struct config *c, const char *section, const char *key)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (!strcmp(section_names[keys[i].section], section) && !strcmp(keys[i].name, key))
            return c->origin->lines[i];
    return 0;
}

/* Only the first mistake is kept. */
#define mistake(p, at, ...)                                 \
    do {                                                    \
        if (!(p)->error_line) {                             \
            (p)->error_line = (at);                         \
            error_format(&(p)->error, EINVAL, __VA_ARGS__); \
        }                                                   \
    } while (0)

static struct config_service *last_service(const struct parser *p)
{
    return &p->config->services.items[p->config->services.count - 1];
}

static void unknown_key(struct parser *p, const char *name)
{
    char known[256] = "";
    for (size_t i = 0, used = 0; i < COUNT_OF(keys); i++)
        if (keys[i].section == p->section)
            used +=
                snprintf(known + used, sizeof known - used, "%s%s", used ? ", " : "", keys[i].name);
    if (p->section == SECTION_NONE)
        mistake(p, p->line, "'%s' stands before any section; put it under one, such as [daemon]",
                name);
    mistake(p, p->line, "unknown key '%s' in [%s], which takes %s", name, section_names[p->section],
            known);
}

static void set_key(struct parser *p, const struct key *key, const char *value)
{
    struct error cause;
    int *line = &p->config->origin->lines[key - keys];
    char *base = p->section == SECTION_SERVICE ? (char *)last_service(p) : (char *)p->config;
    int length = (int)strlen(value);
    int quoted =
        length >= 2 && strchr("\"'", *value) && strchr(value + 1, *value) == value + length - 1;
    char *text = xasprintf("%.*s", length - 2 * quoted, value + quoted);
    if (*line)
        mistake(p, p->line, "%s was already set on line %d; keep one", key->name, *line);
    else if (!*text && key->parse != parse_options)
        mistake(p, p->line, "%s has no value", key->name);
    else if (key->parse(p, text, base + key->offset, &cause) < 0)
        mistake(p, p->line, "%s: %s", key->name, cause.message);
    *line = p->line;
    free(text);
}

static int on_key(void *context, const char *section, const char *name, const char *value)
{
    (void)section;
    struct parser *p = context;
    if (p->error_line)
        return 1;
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (keys[i].section == p->section && strcasecmp(keys[i].name, name) == 0) {
            set_key(p, &keys[i], value);
            return 1;
        }
    }
    unknown_key(p, name);
    return 1;
}

static void end_section(struct parser *p)
{
    if (p->error_line || p->section != SECTION_SERVICE)
        return;
    const struct config_service *service = last_service(p);
    if (!service->match && !service->unit && !service->cgroup)
        mistake(p, p->section_lines[SECTION_SERVICE],
                "[service %s] names no process; give it match, unit or cgroup", service->name);
}

static void begin_service(struct parser *p, const char *name)
{
    if (!*name)
        mistake(p, p->line, "a service needs a name, as in [service cache]");
    if (p->config->services.count == MAX_SERVICES)
        mistake(p, p->line, "there are more than %d services", MAX_SERVICES);
    for (size_t i = 0; i < p->config->services.count; i++)
        if (strcmp(p->config->services.items[i].name, name) == 0)
            mistake(p, p->line, "[service %s] comes twice; keep one", name);
    vector_push(&p->config->services, (struct config_service){ .name = xstrdup(name) });
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i].section == SECTION_SERVICE)
            p->config->origin->lines[i] = 0;
}

static void begin_section(struct parser *p, const char *heading)
{
    char kind[32] = "", name[256] = "", extra[2] = "";
    sscanf(heading, "[ %31[^] \t] %255[^] \t] %1[^]]", kind, name, extra);
    end_section(p);
    p->section = SECTION_NONE;
    for (enum section s = SECTION_DAEMON; s <= SECTION_SERVICE; s++)
        if (strcasecmp(kind, section_names[s]) == 0 && (s == SECTION_SERVICE || !*name))
            p->section = s;
    p->section_lines[p->section] = p->line;
    if (!strchr(heading, ']'))
        mistake(p, p->line, "the section's name lacks its ]");
    else if (p->section == SECTION_NONE)
        mistake(p, p->line,
                "unknown section %.*s]; there are [daemon], [service NAME], [forward] and [hub]",
                (int)strcspn(heading, "]"), heading);
    else if (*extra)
        mistake(p, p->line, "a service's name is one word of under 256 letters");
    else if (p->section == SECTION_SERVICE)
        begin_service(p, name);
}

/* inih tells neither line numbers nor empty sections, so both are noted on the way in. */
static char *read_line(char *line, int size, void *context)
{
    struct parser *p = context;
    if (p->error_line || !fgets(line, size, p->file))
        return NULL;
    p->line++;
    if (!strchr(line, '\n') && !feof(p->file))
        mistake(p, p->line, "the line is over %d bytes, or the file is not UTF-8 text", MAX_LINE);
    const char *carriage_return = strchr(line, '\r');
    if (carriage_return && carriage_return[strspn(carriage_return, "\r\n")])
        mistake(p, p->line, "it ends in a bare carriage return; save the file with LF or CRLF");
    for (char *at = line; (at = strstr(at, NO_BREAK_SPACE));) { /* pasted from a web page */
        *at = ' ';
        memmove(at + 1, at + 2, strlen(at + 2) + 1);
    }
    const char *start = line;
    if (strncmp(start, BYTE_ORDER_MARK, 3) == 0)
        start += 3;
    while (isspace((unsigned char)*start))
        start++;
    if (*start == '[')
        begin_section(p, start);
    return p->error_line ? NULL : line;
}

static void check_hub(struct parser *p)
{
    const struct config *c = p->config;
    int line = p->section_lines[SECTION_HUB];
    struct sockaddr_storage address;
    if (!c->hub.listen && (c->hub.store || c->hub.cert_file || c->hub.key_file))
        mistake(p, line, "[hub] needs listen, as in listen = 127.0.0.1:7070");
    if (!c->hub.cert_file != !c->hub.key_file)
        mistake(p, line, "[hub] needs both cert-file and key-file, or neither");
    if (c->hub.listen && !c->hub.cert_file && address_parse(c->hub.listen, &address, NULL) == 0 &&
        !address_is_loopback(&address))
        mistake(p, line_of(c, "hub", "listen"),
                "[hub] listens on %s, beyond loopback, so it needs cert-file and key-file",
                c->hub.listen);
}

static void check_whole(struct parser *p)
{
    const struct config *c = p->config;
    end_section(p);
    if (!c->forward.url && (c->forward.token_file || c->forward.ca_file))
        mistake(p, p->section_lines[SECTION_FORWARD], "[forward] needs url, the hub's address");
    if (c->forward.url && !c->forward.token_file)
        mistake(p, p->section_lines[SECTION_FORWARD],
                "[forward] needs token-file; 'livegrind token NAME --scope write' on the hub "
                "prints a token to put in it");
    if (c->forward.url && c->hub.store)
        mistake(p, p->section_lines[SECTION_FORWARD],
                "a hub on ClickHouse cannot forward; remove [forward]");
    check_hub(p);
}

static int parse_file(struct parser *p, struct error *err)
{
    ini_max_line = MAX_LINE;
    ini_allow_multiline = false; /* people indent keys */
    ini_inline_comment_prefixes = ";#";
    int bad_line = ini_parse_stream(read_line, p, on_key, p);
    if (ferror(p->file))
        return error_set(err, errno, "cannot read %s: %m", p->path);
    if (bad_line > 0 && (p->line > bad_line || !p->error_line))
        return error_set(err, EINVAL, "%s:%d: expected key = value, or a [section]", p->path,
                         bad_line);
    check_whole(p);
    if (p->error_line)
        return error_set(err, EINVAL, "%s:%d: %s", p->path, p->error_line, p->error.message);
    return 0;
}

static void fill_defaults(struct config *c, const char *path)
{
    char host[HOST_NAME_MAX + 1] = "localhost";
    gethostname(host, sizeof host);
    c->host = c->host ?: xstrdup(host);
    c->hourly_after_ns = c->hourly_after_ns ?: c->keep_ns / 10;
    c->daily_after_ns = c->daily_after_ns ?: c->keep_ns / 3;
    c->idle_exit_ns = c->idle_exit_ns ?: 10 * MINUTE_NS;
    c->hub.token_file = c->hub.token_file ?: beside(path, "tokens");
    c->hub.silent_after_ns = c->hub.silent_after_ns ?: 5 * MINUTE_NS;
}

int config_load(const char *path, struct config **out, struct error *err)
{
    struct parser p = { .path = path, .file = fopen(path, "re") };
    if (!p.file && errno != ENOENT)
        return error_set(err, errno, "cannot read %s: %m", path);
    p.config = xcalloc(1, sizeof *p.config);
    p.config->origin = xcalloc(1, sizeof *p.config->origin);
    p.config->origin->path = xstrdup(path);
    int rc = p.file ? parse_file(&p, err) : 0;
    if (p.file)
        fclose(p.file);
    if (rc < 0) {
        config_free(p.config);
        return rc;
    }
    fill_defaults(p.config, path);
    *out = p.config;
    return 0;
}

int config_blame(const struct config *c, const char *section, const char *key, struct error *err)
{
    return error_prefix(err, "%s:%d: %s", c->origin->path, line_of(c, section, key), key);
}

static void free_texts(void *base, bool of_service)
{
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++)
        if ((key->section == SECTION_SERVICE) == of_service && key->parse != parse_duration &&
            key->parse != parse_size && key->parse != parse_switch)
            free(*(char **)((char *)base + key->offset));
}

void config_free(struct config *c)
{
    if (!c)
        return;
    for (size_t i = 0; i < c->services.count; i++) {
        free(c->services.items[i].name);
        free_texts(&c->services.items[i], true);
    }
    vector_free(&c->services);
    free_texts(c, false);
    free(c->origin->path);
    free(c->origin);
    free(c);
}
