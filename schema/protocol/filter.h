/* filter.h - which stored profiles are meant: the FILTER options, and the selector that says the
 * same in one word, `service=cache,version=7.2,since=2h`. */
#ifndef SCHEMA_PROTOCOL_FILTER_H
#define SCHEMA_PROTOCOL_FILTER_H

#include <stdint.h>

#include "common/error.h"
#include "common/json.h"
#include "common/memory.h"

#define FILTER_MAX_LABELS 32

enum filter_kind { FILTER_ANY, FILTER_EXACT, FILTER_SAMPLED };

struct filter_label {
    char *key, *value;
};

/* All zeroes matches everything. It owns its strings. */
struct filter {
    char *service, *host, *engine;
    char *build; /* a prefix of the program's build id */
    char *event; /* one that it counts */
    enum filter_kind kind;
    int64_t since_ns, until_ns; /* since <= the profile's end < until; 0 for no bound */
    VECTOR(struct filter_label) labels;
};

/* Adds one term. A key other than service, host, build, engine, sampled, since, until and
 * event:NAME is a label; `label:host` names a label whatever it is called. */
int filter_set(struct filter *f, const char *key, const char *value, struct error *err);
/* Adds the terms of a selector, in which a backslash protects a comma, a backslash, or an
 * equals sign in a key. */
int filter_parse(struct filter *f, const char *selector, struct error *err);
/* A selector that means the same at any time and in any time zone. The caller frees it. */
char *filter_text(const struct filter *f);
/* The same as a new object, in which the key of each label starts with `label:`. */
cJSON *filter_terms(const struct filter *f);
void filter_free(struct filter *f);

#endif
