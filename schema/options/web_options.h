/* web_options.h - the options of `livegrind web`. `livegrind` describes and checks them, and
 * `livegrind-web` obeys them. */
#ifndef SCHEMA_OPTIONS_WEB_OPTIONS_H
#define SCHEMA_OPTIONS_WEB_OPTIONS_H

#include <stdint.h>

#include "schema/analysis/source.h"

struct web_options {
    int64_t port;
    bool no_browser;
    const char *hub;
    struct source_search search;
};

extern const struct flag web_flags[];

#endif
