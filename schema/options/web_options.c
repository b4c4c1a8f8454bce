#include "schema/options/web_options.h"

#define WEB_FLAG(name, value, help, parse, ...) \
    FLAG(name, value, help, parse, struct web_options, __VA_ARGS__)

static int flag_port(void *field, const char *text, struct error *err)
{
    int64_t port;
    if (flag_count(&port, text, NULL) < 0 || port > UINT16_MAX)
        return error_set(err, ERROR_USAGE, "expected a port, up to 65535, and not '%s'", text);
    *(int64_t *)field = port;
    return 0;
}

const struct flag web_flags[] = {
    WEB_FLAG("port", "PORT", "listen on this port of 127.0.0.1 [any free one]", flag_port, port),
    WEB_FLAG("no-browser", NULL, "only print the address", flag_bool, no_browser),
    WEB_FLAG("hub", "URL", "read profiles and history from this hub", flag_text, hub),
    WEB_FLAG("include", "DIR", "look for sources and binaries here too", flag_list, search.folders,
             .letter = 'I'),
    WEB_FLAG("substitute", "OLD=NEW", "replace the start of recorded paths", flag_substitution,
             search.substitutions),
    { 0 },
};
