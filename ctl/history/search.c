#include "ctl/history/search.h"

#include <stdarg.h>
#include <string.h>

#include "ctl/terminal.h"
#include "schema/protocol/filter.h"

#define MAX_NAMED_HOSTS 5

#define SEARCH_FLAG(name, value, help, parse, field) \
    FLAG(name, value, help, parse, struct search, field)

const struct flag search_flags[] = {
    SEARCH_FLAG("service", "NAME", "only this service", flag_text, service),
    SEARCH_FLAG("host", "NAME", "only this host", flag_text, host),
    SEARCH_FLAG("label", "KEY=VALUE", "only with this label; may be repeated", flag_list, labels),
    SEARCH_FLAG("build", "ID", "only programs whose build id begins so", flag_text, build),
    SEARCH_FLAG("since", "TIME", "from 2h (ago), yesterday, 2025-01-31 or '2025-01-31 14:05'",
                flag_text, since),
    SEARCH_FLAG("until", "TIME", "before this time", flag_text, until),
    SEARCH_FLAG("hub", "URL", "ask this hub, with LIVEGRIND_TOKEN", flag_text, hub),
    { 0 },
};

static int add_label(struct filter *filter, const char *pair, struct error *err)
{
    const char *equals = strchr(pair, '=');
    if (!equals || equals == pair)
        return error_set(err, EINVAL, "--label takes KEY=VALUE, not '%s'", pair);
    char *key = xasprintf("label:%.*s", (int)(equals - pair), pair);
    int rc = filter_set(filter, key, equals + 1, err);
    free(key);
    return rc;
}

static int build_filter(const struct search *s, struct filter *filter, struct error *err)
{
    const struct {
        const char *key, *value;
    } terms[] = { { "service", s->service },
                  { "host", s->host },
                  { "build", s->build },
                  { "since", s->since },
                  { "until", s->until } };
    int rc = 0;
    for (size_t i = 0; i < COUNT_OF(terms) && rc == 0; i++)
        if (terms[i].value && (rc = filter_set(filter, terms[i].key, terms[i].value, err)) < 0)
            error_prefix(err, "--%s", terms[i].key);
    for (size_t i = 0; i < s->labels.count && rc == 0; i++)
        rc = add_label(filter, s->labels.items[i], err);
    return rc;
}

int search_open(struct search *s, const char *selector, struct error *err)
{
    struct filter filter = { 0 };
    int rc = filter_parse(&filter, selector ?: "", err) ?: build_filter(s, &filter, err);
    s->filter = filter_text(&filter);
    filter_free(&filter);
    if (rc < 0)
        return -(err->code = ERROR_USAGE);
    return client_open_store(s->hub, &s->client, err);
}

cJSON *search_params(const struct search *s)
{
    cJSON *params = cJSON_CreateObject();
    json_add_string(params, "filter", s->filter);
    return params;
}

void search_warn_of_silence(const struct search *s)
{
    cJSON *params = cJSON_CreateObject(), *hosts = NULL;
    struct error ignored;
    cJSON_AddTrueToObject(params, "silent");
    if (client_call(s->client, "hosts.list", params, &hosts, &ignored) < 0)
        return;
    struct buffer names = { 0 };
    int count = 0;
    for (const cJSON *host = hosts->child; host; host = host->next) {
        const char *name = json_get_string(host, "host", "");
        if ((!s->host || strcmp(s->host, name) == 0) && count++ < MAX_NAMED_HOSTS)
            buffer_printf(&names, "%s%s", names.size ? ", " : "", name);
    }
    fflush(stdout);
    if (count)
        terminal_message("%d host%s gone silent: %s%s; 'livegrind hosts' says since when", count,
                         count == 1 ? " has" : "s have", names.data,
                         count > MAX_NAMED_HOSTS ? ", ..." : "");
    buffer_free(&names);
    cJSON_Delete(hosts);
}

void search_say(const char *format, ...)
{
    va_list arguments;
    char *text;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    char *safe = terminal_fit(text, TERMINAL_UNLIMITED);
    terminal_paragraph(stdout, 0, 0, safe);
    free(safe);
    free(text);
}

void search_close(struct search *s)
{
    client_close(s->client);
    vector_free(&s->labels);
    free(s->filter);
}
