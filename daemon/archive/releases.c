#include "daemon/archive/releases.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/archive/summing.h"

/* The keys of these tables are interned strings. */
struct search {
    struct releases *releases;
    struct table keys;  /* a set of labels -> its release's key */
    struct table found; /* a key -> struct release */
    struct table hosts; /* a key and a host */
    int64_t profiles, newest_ns;
};

static const char *key_of(struct search *s, const struct store_outline *outline)
{
    struct releases *r = s->releases;
    const char *text =
        profile_string(r->strings, outline->traits[r->label ? TRAIT_LABELS : TRAIT_BUILD]);
    if (!r->label)
        return text;
    const char **key = table_at(&s->keys, &text);
    if (!*key) {
        cJSON *labels = cJSON_Parse(text);
        *key = profile_string(r->strings, json_get_string(labels, r->label, ""));
        cJSON_Delete(labels);
    }
    return *key;
}

static int add_outline(void *context, const struct store_outline *outline, struct error *err)
{
    struct search *s = context;
    struct releases *r = s->releases;
    if (++s->profiles > MAX_SUMMED)
        return error_set(err, E2BIG,
                         "over %d profiles match; narrow the search, as with --since 7d",
                         MAX_SUMMED);
    const char *key = key_of(s, outline);
    if (!*key) {
        r->unlabelled++;
        return 0;
    }
    if (outline->end_ns > s->newest_ns) {
        s->newest_ns = outline->end_ns;
        r->event = profile_string(r->strings, outline->traits[TRAIT_EVENT]);
    }
    struct release *release = table_at(&s->found, &key);
    const char *pair[] = { key, profile_string(r->strings, outline->traits[TRAIT_HOST]) };
    uint32_t next = s->hosts.count;
    release->key = key;
    release->hosts += table_intern(&s->hosts, pair) == next;
    release->first_ns =
        release->profiles++ ? MIN(release->first_ns, outline->end_ns) : outline->end_ns;
    return 0;
}

static int by_appearance(const void *left, const void *right)
{
    const struct release *a = left, *b = right;
    return (a->first_ns > b->first_ns) - (a->first_ns < b->first_ns) ?: strverscmp(a->key, b->key);
}

int releases_find(struct releases *r, struct store *store, const struct store_query *query,
                  struct error *err)
{
    struct search s = { .releases = r };
    struct store_query limited = *query;
    limited.limit = MAX_SUMMED + 1;
    r->strings = profile_new();
    table_init(&s.keys, sizeof(char *), sizeof(char *));
    table_init(&s.found, sizeof(char *), sizeof(struct release));
    table_init(&s.hosts, 2 * sizeof(char *), 0);
    int rc = store->scan(store, &limited, true, add_outline, &s, err);
    for (uint32_t i = 0; i < s.found.count; i++)
        vector_push(&r->list, *(struct release *)table_value(&s.found, i));
    if (r->list.count)
        qsort(r->list.items, r->list.count, sizeof *r->list.items, by_appearance);
    table_free(&s.keys);
    table_free(&s.found);
    table_free(&s.hosts);
    return rc;
}

void releases_free(struct releases *r)
{
    profile_free(r->strings);
    vector_free(&r->list);
}

int releases_narrow(const struct releases *r, const struct release *release,
                    const struct store_query *query, struct store_query *out, struct error *err)
{
    struct filter wider = query->filter;
    if (!r->label)
        wider.build = NULL; /* a prefix of the release's */
    char *text = filter_text(&wider),
         *key = r->label ? xasprintf("label:%s", r->label) : xstrdup("build");
    *out = (struct store_query){ .owner = query->owner };
    int rc =
        filter_parse(&out->filter, text, err) ?: filter_set(&out->filter, key, release->key, err);
    free(key);
    free(text);
    return rc;
}
