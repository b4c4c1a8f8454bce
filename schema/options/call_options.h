/* call_options.h - the options that go with --each-call, which is itself a rule on a function. */
#ifndef SCHEMA_OPTIONS_CALL_OPTIONS_H
#define SCHEMA_OPTIONS_CALL_OPTIONS_H

#include <stdint.h>

#include "common/flags.h"

enum { KEY_OPTIONS_MAX = 8, KEY_MAX_ARGUMENT = 12 };

struct key_option {
    char *provider;    /* of a probe; NULL for a function */
    char *name;        /* of the probe, or a pattern for the function */
    unsigned argument; /* from 1 */
    bool string;
};

struct call_options {
    struct key_option keys[KEY_OPTIONS_MAX];
    unsigned key_count;
    bool fold_keys, timeline;
    int64_t slower_than_ns;
};

/* Adds FUNCTION:N[:str] or usdt:PROVIDER:NAME:N[:str]. */
int call_options_add_key(struct call_options *o, const char *text, struct error *err);
struct call_options call_options_copy(const struct call_options *o);
bool call_options_equal(const struct call_options *a, const struct call_options *b);
void call_options_free(struct call_options *o);

#endif
