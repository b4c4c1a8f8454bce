#include "schema/protocol/filter.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "common/buffer.h"
#include "common/clock.h"
#include "common/date.h"
#include "common/flags.h"

#define LABEL_PREFIX "label:"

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

static int parse_term(struct filter *f, char *term, struct error *err)
{
    term += strspn(term, " ");
    char *equals = strchr(term, '=');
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
        for (; *at && *at != ','; at++) {
            at += at[0] == '\\' && (at[1] == ',' || at[1] == '\\');
            term[length++] = *at;
        }
        term[length] = '\0';
        rc = parse_term(f, term, err);
    }
    free(term);
    return rc;
}

static void append_escaped(struct buffer *out, const char *text)
{
    for (; *text; text++) {
        if (*text == ',' || *text == '\\')
            buffer_append(out, "\\", 1);
        buffer_append(out, text, 1);
    }
}

static void append_term(struct buffer *out, const char *prefix, const char *key, const char *value)
{
    if (!value)
        return;
    buffer_printf(out, "%s%s", out->size ? "," : "", prefix);
    append_escaped(out, key);
    buffer_append(out, "=", 1);
    append_escaped(out, value);
}

static void append_time(struct buffer *out, const char *key, int64_t ns)
{
    if (ns)
        buffer_printf(out, "%s%s=@%" PRId64 ".%09" PRId64, out->size ? "," : "", key,
                      ns / NS_PER_SECOND, ns % NS_PER_SECOND);
}

char *filter_text(const struct filter *f)
{
    static const char *const kinds[] = { NULL, [FILTER_EXACT] = "no", [FILTER_SAMPLED] = "yes" };
    struct buffer out = { 0 };
    append_term(&out, "", "service", f->service);
    append_term(&out, "", "host", f->host);
    append_term(&out, "", "build", f->build);
    append_term(&out, "", "engine", f->engine);
    append_term(&out, "", "sampled", kinds[f->kind]);
    append_time(&out, "since", f->since_ns);
    append_time(&out, "until", f->until_ns);
    for (size_t i = 0; i < f->labels.count; i++)
        append_term(&out, LABEL_PREFIX, f->labels.items[i].key, f->labels.items[i].value);
    return out.data ?: xstrdup("");
}

void filter_free(struct filter *f)
{
    free(f->service);
    free(f->host);
    free(f->engine);
    free(f->build);
    for (size_t i = 0; i < f->labels.count; i++) {
        free(f->labels.items[i].key);
        free(f->labels.items[i].value);
    }
    vector_free(&f->labels);
    *f = (struct filter){ 0 };
}
