/* entry.c - what is kept beside a profile's body, so that most questions never open it. */
#include <errno.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#include "common/clock.h"
#include "daemon/store/costs.h"
#include "daemon/store/minor.h"
#include "schema/analysis/names.h"
#include "schema/protocol/spool.h"

#define LISTED_BY_INCLUSIVE 64
#define LISTED_BY_SELF 16
#define MAX_SHOWN_TEXT 4096 /* of a command or note in its row; the body has it whole */
#define MAX_KEY_TEXT 65536

/* Differs from call to call, because it orders the profiles and is SQLite's key for them. */
static int64_t unique_now_ns(void)
{
    static _Atomic int64_t latest_ns;
    int64_t now_ns = clock_ns(CLOCK_REALTIME), old = latest_ns, next;
    do
        next = now_ns > old ? now_ns : old + 1;
    while (!atomic_compare_exchange_weak(&latest_ns, &old, next));
    return next;
}

/* The build id of the costliest executable, or else of the costliest library. */
static const char *build_of(const struct analysis *a)
{
    const struct profile *p = a->profile;
    int64_t *costs = xcalloc(p->objects.count, sizeof *costs);
    for (uint32_t f = 0; f < a->function_count; f++)
        cost_add(&costs[p->functions.items[f].object], a->functions[f].self, 1);
    size_t best[2] = { 0, 0 };
    for (size_t i = 1; i < p->objects.count; i++) {
        const char *name = name_base(p->objects.items[i].path);
        bool library = strstr(name, ".so") || *name == '[';
        if (*p->objects.items[i].build_id && (!best[library] || costs[i] > costs[best[library]]))
            best[library] = i;
    }
    free(costs);
    return p->objects.items[best[false] ?: best[true]].build_id;
}

static int compare_keys(const void *left, const void *right)
{
    return strcmp(((struct profile_label *)left)->key, ((struct profile_label *)right)->key);
}

/* Takes object. */
static void add_as_text(cJSON *row, const char *key, cJSON *object)
{
    char *text = cJSON_PrintUnformatted(object);
    json_add_string(row, key, text);
    free(text);
    cJSON_Delete(object);
}

/* Sorted, so that equal sets of labels have equal texts. */
static void add_labels(cJSON *row, const struct profile_meta *m)
{
    struct profile_label *sorted = xcalloc(m->labels.count, sizeof *sorted);
    for (size_t i = 0; i < m->labels.count; i++)
        sorted[i] = m->labels.items[i];
    qsort(sorted, m->labels.count, sizeof *sorted, compare_keys);
    cJSON *labels = cJSON_CreateObject();
    for (size_t i = 0; i < m->labels.count; i++)
        if (i == 0 || compare_keys(&sorted[i - 1], &sorted[i]) != 0)
            json_add_string(labels, sorted[i].key, sorted[i].value);
    add_as_text(row, "labels", labels);
    free(sorted);
}

static void add_totals(cJSON *row, const struct analysis *a)
{
    cJSON *totals = cJSON_CreateObject();
    for (uint32_t e = 0; e < a->event_count; e++)
        json_add_int(totals, a->profile->events[e].name, a->totals[e]);
    add_as_text(row, "totals", totals);
    json_add_string(row, "event", a->profile->events[0].name);
    json_add_int(row, "total", a->totals[0]);
}

/* A hash stands for what is cut off, so that texts which differ only there still differ. */
static void add_shortened(cJSON *row, const char *key, const char *text)
{
    size_t length = strnlen(text, MAX_SHOWN_TEXT);
    while (length && (text[length] & 0xc0) == 0x80) /* not inside a character */
        length--;
    char *shortened = text[length] ? xasprintf("%.*s... (%" PRIx64 ")", (int)length, text,
                                               minor_key(text + length))
                                   : xstrdup(text);
    json_add_string(row, key, shortened);
    free(shortened);
}

static cJSON *describe(const struct analysis *a, size_t size, int64_t owner)
{
    const struct profile_meta *m = &a->profile->meta;
    int64_t stored_ns = unique_now_ns();
    cJSON *row = cJSON_CreateObject();
    json_add_string(row, "id", m->id);
    json_add_int(row, "stored_ns", stored_ns);
    json_add_int(row, "owner", owner);
    json_add_string(row, "host", m->host);
    json_add_string(row, "service", m->service);
    add_shortened(row, "build", build_of(a));
    add_labels(row, m);
    add_shortened(row, "command", m->command);
    add_shortened(row, "note", m->note);
    add_shortened(row, "trigger", m->trigger);
    add_shortened(row, "engine", m->engine);
    json_add_int(row, "sampled", (m->flags & PROFILE_SAMPLED) != 0);
    json_add_int(row, "incomplete", (m->flags & PROFILE_INCOMPLETE) != 0);
    json_add_int(row, "start_ns", m->start_ns);
    json_add_int(row, "end_ns", m->end_ns > 0 ? m->end_ns : stored_ns);
    json_add_int(row, "wall_ns", m->wall_ns);
    json_add_int(row, "user_ns", m->user_ns);
    json_add_int(row, "system_ns", m->system_ns);
    add_totals(row, a);
    json_add_int(row, "pinned", 0);
    json_add_int(row, "forwarded", 0);
    json_add_int(row, "period", 0);
    json_add_int(row, "summed", 1);
    json_add_int(row, "size", (int64_t)size);
    return row;
}

static int by_inclusive(const void *left, const void *right)
{
    const struct store_cost *a = left, *b = right;
    return (a->inclusive < b->inclusive) - (a->inclusive > b->inclusive);
}

static int by_self(const void *left, const void *right)
{
    const struct store_cost *a = left, *b = right;
    return (a->self < b->self) - (a->self > b->self);
}

static void add_functions(struct store_entry *entry, const struct analysis *a)
{
    entry->costs = costs_by_name(a, 0, NULL);
    struct store_cost *costs = entry->costs.items;
    size_t count = entry->costs.count;
    entry->listed = MIN(count, LISTED_BY_INCLUSIVE + LISTED_BY_SELF);
    if (count == entry->listed)
        return;
    qsort(costs, count, sizeof *costs, by_inclusive);
    qsort(costs + LISTED_BY_INCLUSIVE, count - LISTED_BY_INCLUSIVE, sizeof *costs, by_self);
    qsort(costs + entry->listed, count - entry->listed, sizeof *costs, by_inclusive);
}

static size_t key_text_size(const struct profile *p)
{
    const struct profile_meta *m = &p->meta;
    size_t size = strlen(m->host) + strlen(m->service);
    for (size_t i = 0; i < m->labels.count && size <= MAX_KEY_TEXT; i++)
        size += strlen(m->labels.items[i].key) + strlen(m->labels.items[i].value) + 1;
    for (uint32_t e = 0; e < p->event_count; e++)
        size += strlen(p->events[e].name);
    return size;
}

int store_entry_init(struct store_entry *entry, const struct profile *p, const struct buffer *body,
                     int64_t owner, struct error *err)
{
    *entry = (struct store_entry){ .body = body };
    if (!profile_id_valid(p->meta.id))
        return error_set(err, EINVAL, "the profile has no id; store it with 'livegrind import'");
    if (p->event_count == 0)
        return error_set(err, EINVAL, "the profile counts no event");
    if (key_text_size(p) > MAX_KEY_TEXT)
        return error_set(err, EINVAL,
                         "the profile's host, service, labels and event names are over %d bytes",
                         MAX_KEY_TEXT);
    struct analysis *a = analysis_new(p, 0, 0);
    entry->row = describe(a, body->size, owner);
    add_functions(entry, a);
    analysis_free(a);
    return 0;
}

void store_entry_free(struct store_entry *entry)
{
    costs_free(&entry->costs);
    cJSON_Delete(entry->row);
    entry->row = NULL;
}
