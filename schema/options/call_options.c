#include "schema/options/call_options.h"

#include <string.h>

/* A function's name may have colons of its own, so the fields are taken from the end. */
static const char *cut_last_field(char *text)
{
    char *colon = strrchr(text, ':');
    if (!colon)
        return "";
    *colon = '\0';
    return colon + 1;
}

static bool parse_key(char *text, struct key_option *key)
{
    const char *field = cut_last_field(text);
    key->string = strcasecmp(field, "str") == 0;
    if (key->string)
        field = cut_last_field(text);
    int64_t argument;
    if (flag_count(&argument, field, NULL) < 0 || argument < 1 || argument > KEY_MAX_ARGUMENT)
        return false;
    key->argument = argument;
    key->name = text;
    const size_t prefix = strlen("usdt:");
    if (strncasecmp(text, "usdt:", prefix) != 0 || text[prefix] == ':')
        return *text != '\0';
    key->provider = text + prefix;
    key->name = (char *)cut_last_field(key->provider);
    return *key->name && !strchr(key->provider, ':');
}

static struct key_option copy_key(struct key_option key)
{
    key.provider = key.provider ? xstrdup(key.provider) : NULL;
    key.name = xstrdup(key.name);
    return key;
}

int call_options_add_key(struct call_options *o, const char *text, struct error *err)
{
    if (o->key_count == KEY_OPTIONS_MAX)
        return error_set(err, EINVAL, "it may be given %d times at most", KEY_OPTIONS_MAX);
    struct key_option key = { 0 };
    char *copy = xstrdup(text);
    bool valid = parse_key(copy, &key);
    if (valid)
        o->keys[o->key_count++] = copy_key(key);
    free(copy);
    if (valid)
        return 0;
    return error_set(
        err, EINVAL,
        "expected FUNCTION:N or usdt:PROVIDER:NAME:N, with an argument N from 1 to %d, "
        "and then :str for a string; not '%s'",
        KEY_MAX_ARGUMENT, text);
}

struct call_options call_options_copy(const struct call_options *o)
{
    struct call_options copy = *o;
    for (unsigned i = 0; i < o->key_count; i++)
        copy.keys[i] = copy_key(o->keys[i]);
    return copy;
}

bool call_options_equal(const struct call_options *a, const struct call_options *b)
{
    bool equal = a->key_count == b->key_count && a->fold_keys == b->fold_keys &&
                 a->timeline == b->timeline && a->slower_than_ns == b->slower_than_ns;
    for (unsigned i = 0; equal && i < a->key_count; i++) {
        const struct key_option *x = &a->keys[i], *y = &b->keys[i];
        equal = x->argument == y->argument && x->string == y->string &&
                strcmp(x->name, y->name) == 0 && strcmp(x->provider ?: "", y->provider ?: "") == 0;
    }
    return equal;
}

void call_options_free(struct call_options *o)
{
    for (; o->key_count; o->key_count--) {
        free(o->keys[o->key_count - 1].provider);
        free(o->keys[o->key_count - 1].name);
    }
}
