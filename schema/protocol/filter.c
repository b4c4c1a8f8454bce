#include "schema/protocol/filter.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/buffer.h"
#include "common/clock.h"
#include "common/date.h"
#include "common/flags.h"

#define LABEL_PREFIX "label:"
#define EVENT_PREFIX "event:"
#define VALUE_SPECIALS ",\\"
#define KEY_SPECIALS VALUE_SPECIALS "="

static int given_twice(const char *key, struct error *err)
{
    return error_set(err, EINVAL, "%s is given twice; a profile has only one", key);
}

static int set_text(char **field, const char *key, const char *value, struct error *err)
{
    if (*field)
        return given_twice(key, err);
    *field = xstrdup(value);
    return 0;
}

static int set_time(int64_t *field, const char *key, const char *value, struct error *err)
{
    if (*field)
        return given_twice(key, err);
    int rc = date_parse(value, clock_ns(CLOCK_REALTIME), field, err);
    if (rc == 0 && *field <= 0)
        *field = 1; /* 0 would mean no bound */
    return rc;
}

static int set_label(struct filter *f, const char *key, const char *value, struct error *err)
{
    if (strncmp(key, LABEL_PREFIX, strlen(LABEL_PREFIX)) == 0)
        key += strlen(LABEL_PREFIX);
    if (f->labels.count == FILTER_MAX_LABELS)
        return error_set(err, EINVAL, "a filter takes at most %d labels", FILTER_MAX_LABELS);
    for (size_t i = 0; i < f->labels.count; i++)
        if (strcmp(f->labels.items[i].key, key) == 0)
            return given_twice(key, err);
    vector_push(&f->labels, (struct filter_label){ xstrdup(key), xstrdup(value) });
    return 0;
}

static int set_event(struct filter *f, const char *name, const char *value, struct error *err)
{
    bool counted;
    if (f->event || flag_bool(&counted, value, NULL) < 0 || !counted)
        return error_set(err, EINVAL, "a selector can ask for one event, as in event:D1mr=yes");
    f->event = xstrdup(name);
    return 0;
}

static int set_term(struct filter *f, const char *key, const char *value, struct error *err)
{
    if (strcasecmp(key, "service") == 0)
        return set_text(&f->service, key, value, err);
    if (strcasecmp(key, "host") == 0)
        return set_text(&f->host, key, value, err);
    if (strcasecmp(key, "build") == 0)
        return set_text(&f->build, key, value, err);
    if (strcasecmp(key, "engine") == 0)
        return set_text(&f->engine, key, value, err);
    if (strcasecmp(key, "since") == 0)
        return set_time(&f->since_ns, key, value, err);
    if (strcasecmp(key, "until") == 0)
        return set_time(&f->until_ns, key, value, err);
    if (strncmp(key, EVENT_PREFIX, strlen(EVENT_PREFIX)) == 0)
        return set_event(f, key + strlen(EVENT_PREFIX), value, err);
    if (strcasecmp(key, "sampled") != 0)
        return set_label(f, key, value, err);
    bool sampled;
    if (flag_bool(&sampled, value, NULL) < 0)
        return error_set(err, EINVAL, "sampled is yes or no, not '%s'", value);
    f->kind = sampled ? FILTER_SAMPLED : FILTER_EXACT;
    return 0;
}

int filter_set(struct filter *f, const char *key, const char *value, struct error *err)
{
    int rc = set_term(f, key, value, err);
    if (rc == 0 && f->until_ns && f->since_ns > f->until_ns)
        return error_set(err, EINVAL, "since is later than until, so nothing can match");
    return rc;
}

static int parse_term(struct filter *f, char *term, char *equals, struct error *err)
{
    term += strspn(term, " ");
    if (!equals || equals == term)
        return error_set(err, EINVAL,
                         "'%s' is not KEY=VALUE; a selector is like service=cache,since=2h", term);
    *equals = '\0';
    return filter_set(f, term, equals + 1, err);
}

int filter_parse(struct filter *f, const char *selector, struct error *err)
{
    char *term = xcalloc(strlen(selector) + 1, 1);
    int rc = 0;
    for (const char *at = selector; *at && rc == 0; at += *at == ',') {
        size_t length = 0;
        char *equals = NULL;
        for (; *at && *at != ','; at++) {
            if (*at == '=' && !equals)
                equals = term + length;
            at += at[0] == '\\' && at[1] && strchr(equals ? VALUE_SPECIALS : KEY_SPECIALS, at[1]);
            term[length++] = *at;
        }
        term[length] = '\0';
        rc = parse_term(f, term, equals, err);
    }
    free(term);
    return rc;
}

static void add_prefixed(cJSON *terms, const char *prefix, const char *name, const char *value)
{
    char *key = xasprintf("%s%s", prefix, name);
    json_add_string(terms, key, value);
    free(key);
}

static void add_time(cJSON *terms, const char *key, int64_t ns)
{
    char *text = xasprintf("@%" PRId64 ".%09" PRId64, ns / NS_PER_SECOND, ns % NS_PER_SECOND);
    json_add_string(terms, key, ns ? text : NULL);
    free(text);
}

cJSON *filter_terms(const struct filter *f)
{
    static const char *const kinds[] = { NULL, [FILTER_EXACT] = "no", [FILTER_SAMPLED] = "yes" };
    cJSON *terms = cJSON_CreateObject();
    json_add_string(terms, "service", f->service);
    json_add_string(terms, "host", f->host);
    json_add_string(terms, "build", f->build);
    json_add_string(terms, "engine", f->engine);
    json_add_string(terms, "sampled", kinds[f->kind]);
    if (f->event)
        add_prefixed(terms, EVENT_PREFIX, f->event, "yes");
    add_time(terms, "since", f->since_ns);
    add_time(terms, "until", f->until_ns);
    for (size_t i = 0; i < f->labels.count; i++)
        add_prefixed(terms, LABEL_PREFIX, f->labels.items[i].key, f->labels.items[i].value);
    return terms;
}

static void append_escaped(struct buffer *out, const char *text, const char *specials)
{
    for (; *text; text++)
        buffer_printf(out, "%s%c", strchr(specials, *text) ? "\\" : "", *text);
}

char *filter_text(const struct filter *f)
{
    struct buffer out = { 0 };
    cJSON *terms = filter_terms(f);
    for (const cJSON *term = terms->child; term; term = term->next) {
        append_escaped(&out, term->string, KEY_SPECIALS);
        buffer_append(&out, "=", 1);
        append_escaped(&out, term->valuestring, VALUE_SPECIALS);
        if (term->next)
            buffer_append(&out, ",", 1);
    }
    cJSON_Delete(terms);
    return out.data ?: xstrdup("");
}

void filter_free(struct filter *f)
{
    free(f->service);
    free(f->host);
    free(f->engine);
    free(f->build);
    free(f->event);
    for (size_t i = 0; i < f->labels.count; i++) {
        free(f->labels.items[i].key);
        free(f->labels.items[i].value);
    }
    vector_free(&f->labels);
    *f = (struct filter){ 0 };
}
