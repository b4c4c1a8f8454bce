#include "schema/profile/measured.h"

#include <string.h>
#include <sys/param.h>

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

struct measured *measured_at(measured_list *list, const char *name)
{
    size_t at = list->count;
    for (; at; at--) {
        int order = strcmp(list->items[at - 1]->name, name);
        if (order == 0)
            return list->items[at - 1];
        if (order < 0)
            break;
    }
    vector_reserve(list, list->count + 1);
    memmove(&list->items[at + 1], &list->items[at], (list->count++ - at) * sizeof *list->items);
    list->items[at] = xcalloc(1, sizeof(struct measured));
    list->items[at]->name = xstrdup(name);
    return list->items[at];
}

void kept_call_free(struct kept_call *call)
{
    free(call->key);
    vector_free(&call->paths);
    vector_free(&call->waits);
    vector_free(&call->spans);
}

static void free_calls(kept_calls *list)
{
    for (size_t i = 0; i < list->count; i++)
        kept_call_free(&list->items[i]);
    vector_free(list);
}

static void drop_keys_past(struct measured *m, size_t kept)
{
    for (; m->keys.count > kept; m->keys.count--) {
        struct call_key *last = &m->keys.items[m->keys.count - 1];
        key_totals_add(&m->other_keys, last->totals);
        free(last->text);
    }
}

void measured_free(struct measured *m)
{
    free(m->name);
    distribution_free(&m->time_ns);
    distribution_free(&m->ir);
    drop_keys_past(m, 0);
    vector_free(&m->keys);
    free_calls(&m->slowest);
    free_calls(&m->drawn);
}

void measured_list_free(measured_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        measured_free(list->items[i]);
        free(list->items[i]);
    }
    vector_free(list);
}

void key_totals_add(struct key_totals *into, struct key_totals from)
{
    into->count += from.count;
    into->ir += from.ir;
    into->time_ns += from.time_ns;
    into->max_ns = MAX(into->max_ns, from.max_ns);
}

static int compare_keys(const void *left, const void *right)
{
    const char *a = ((const struct call_key *)left)->text;
    const char *b = ((const struct call_key *)right)->text;
    size_t a_length = strlen(a), b_length = strlen(b);
    return ORDER(a_length, b_length) ?: strcmp(a, b);
}

void measured_add_keys(struct measured *m, struct call_key *keys, size_t count)
{
    if (!count)
        return;
    qsort(keys, count, sizeof *keys, compare_keys);
    __auto_type old = m->keys;
    memset(&m->keys, 0, sizeof m->keys);
    vector_reserve(&m->keys, old.count + count);
    for (size_t i = 0, j = 0; i < old.count || j < count;) {
        bool from_old = j == count || (i < old.count && compare_keys(&old.items[i], &keys[j]) <= 0);
        struct call_key next = from_old ? old.items[i++] : keys[j++];
        struct call_key *end = m->keys.items + m->keys.count;
        if (m->keys.count && strcmp(end[-1].text, next.text) == 0) {
            key_totals_add(&end[-1].totals, next.totals);
            free(next.text);
        } else {
            vector_push(&m->keys, next);
        }
    }
    vector_free(&old);
    drop_keys_past(m, MEASURED_MAX_KEYS);
}

static bool drop_keys_of(kept_calls *list)
{
    bool had_any = false;
    for (size_t i = 0; i < list->count; i++) {
        had_any |= list->items[i].key != NULL;
        free(list->items[i].key);
        list->items[i].key = NULL;
    }
    return had_any;
}

bool profile_drop_keys(struct profile *p)
{
    bool had_any = false;
    for (size_t i = 0; i < p->measured.count; i++) {
        struct measured *m = p->measured.items[i];
        had_any |= m->keys.count > 0;
        drop_keys_past(m, 0);
        had_any |= drop_keys_of(&m->slowest);
        had_any |= drop_keys_of(&m->drawn);
    }
    return had_any;
}

typedef int call_order(const struct kept_call *a, const struct kept_call *b);

static int by_time(const struct kept_call *a, const struct kept_call *b)
{
    return ORDER(b->time_ns, a->time_ns)    ?: ORDER(a->start_ns, b->start_ns) ?: ORDER(a->tid, b->tid)
           ?: ORDER(a->lot, b->lot);
}

static int by_lot(const struct kept_call *a, const struct kept_call *b)
{
    return ORDER(a->lot, b->lot) ?: by_time(a, b);
}

static size_t place_for(const kept_calls *list, const struct kept_call *call, call_order *order)
{
    size_t at = list->count;
    while (at && order(call, &list->items[at - 1]) < 0)
        at--;
    return at;
}

static void keep(kept_calls *list, struct kept_call call, call_order *order, size_t most)
{
    size_t at = place_for(list, &call, order);
    vector_reserve(list, list->count + 1);
    memmove(&list->items[at + 1], &list->items[at], (list->count++ - at) * sizeof call);
    list->items[at] = call;
    if (list->count > most)
        kept_call_free(&list->items[--list->count]);
}

void measured_keep_slow(struct measured *m, struct kept_call call)
{
    keep(&m->slowest, call, by_time, MEASURED_SLOWEST);
}

void measured_keep_drawn(struct measured *m, struct kept_call call)
{
    keep(&m->drawn, call, by_lot, MEASURED_DRAWN);
}

static void renumber(struct kept_call *call, struct path_map map)
{
    for (size_t i = 0; i < call->paths.count; i++)
        map.apply(map.context, &call->paths.items[i]);
}

void measured_renumber(struct measured *m, struct path_map map)
{
    for (size_t i = 0; i < m->slowest.count; i++)
        renumber(&m->slowest.items[i], map);
    for (size_t i = 0; i < m->drawn.count; i++)
        renumber(&m->drawn.items[i], map);
}

static void *copy_items(const void *items, size_t count, size_t size)
{
    return count ? memcpy(xrealloc(NULL, count, size), items, count * size) : NULL;
}

#define vector_unshare(v) \
    ((v)->items = copy_items((v)->items, (v)->capacity = (v)->count, sizeof *(v)->items))

static void add_calls(kept_calls *into, const kept_calls *from, call_order *order, size_t most,
                      struct path_map map)
{
    for (size_t i = 0; i < from->count && place_for(into, &from->items[i], order) < most; i++) {
        struct kept_call call = from->items[i];
        call.key = call.key ? xstrdup(call.key) : NULL;
        vector_unshare(&call.paths);
        vector_unshare(&call.waits);
        vector_unshare(&call.spans);
        renumber(&call, map);
        keep(into, call, order, most);
    }
}

void measured_add(struct measured *into, const struct measured *from, struct path_map map)
{
    distribution_add(&into->time_ns, &from->time_ns);
    distribution_add(&into->ir, &from->ir);
    add_calls(&into->slowest, &from->slowest, by_time, MEASURED_SLOWEST, map);
    add_calls(&into->drawn, &from->drawn, by_lot, MEASURED_DRAWN, map);

    struct call_key *keys = copy_items(from->keys.items, from->keys.count, sizeof *keys);
    for (size_t i = 0; i < from->keys.count; i++)
        keys[i].text = xstrdup(keys[i].text);
    measured_add_keys(into, keys, from->keys.count);
    free(keys);
    key_totals_add(&into->other_keys, from->other_keys);
}
