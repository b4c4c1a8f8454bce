/* measured.c - the answers about the calls that --each-call measured. */
#include <errno.h>
#include <string.h>

#include "daemon/web/api.h"
#include "schema/analysis/timeline.h"
#include "schema/formats/measured_json.h"

int answer_measured(const struct question *q, cJSON *answer, struct error *err)
{
    const struct profile *p = q->study->profile;
    (void)err;
    json_add_string(answer, "note", STRETCH_NOTE);
    cJSON *functions = cJSON_AddArrayToObject(answer, "functions");
    for (size_t i = 0; i < p->measured.count; i++)
        cJSON_AddItemToArray(functions, measured_json(p, p->measured.items[i], KEYS_BY_IR));
    return 0;
}

/* The paths of two calls in one tree. A wait is a node too, under a made-up function number. */
struct two_calls {
    const struct profile *profile;
    struct table nodes; /* profile_path -> uint64_t[2]: the time of the call, and of the typical */
    VECTOR(char *) waits; /* the words for each of those numbers */
};

static uint32_t wait_number(struct two_calls *o, char *words)
{
    size_t i = 0;
    while (i < o->waits.count && strcmp(o->waits.items[i], words) != 0)
        i++;
    if (i < o->waits.count)
        free(words);
    else
        vector_push(&o->waits, words);
    return o->profile->functions.count + i;
}

static void add_wait(struct two_calls *o, int side, uint32_t parent, char *words, uint64_t time_ns)
{
    struct profile_path node = { parent, wait_number(o, words) };
    ((uint64_t *)table_at(&o->nodes, &node))[side] += time_ns;
}

static void add_call(struct two_calls *o, int side, const struct kept_call *call)
{
    struct own_cost *own = kept_own_costs(call);
    uint32_t *rows = kept_merge_paths(call, &o->nodes);
    for (size_t i = 0; i < call->paths.count; i++)
        ((uint64_t *)table_value(&o->nodes, rows[i]))[side] += own[i].busy_ns;
    for (size_t i = 0; i < call->waits.count; i++) {
        const struct call_wait *wait = &call->waits.items[i];
        add_wait(o, side, rows[wait->path], wait_words(wait), wait->time_ns);
    }
    if (call->runnable_ns && !kept_has_whole_timeline(call)) /* else it is inside the spans */
        add_wait(o, side, 0, xstrdup("runnable, but without a processor"), call->runnable_ns);
    free(rows);
    free(own);
}

static void add_nodes(cJSON *answer, const struct profile *p, struct kept_choice choice)
{
    struct two_calls o = { .profile = p };
    table_init(&o.nodes, sizeof(struct profile_path), 2 * sizeof(uint64_t));
    add_call(&o, 0, choice.call);
    if (measured_typical(choice.measured))
        add_call(&o, 1, measured_typical(choice.measured));
    for (uint32_t row = o.nodes.count; --row;)
        cost_add(table_value(&o.nodes, ((struct profile_path *)table_key(&o.nodes, row))->parent),
                 table_value(&o.nodes, row), 2);
    cJSON *nodes = cJSON_AddArrayToObject(answer, "nodes");
    for (uint32_t row = 0; row < o.nodes.count; row++) {
        const struct profile_path *node = table_key(&o.nodes, row);
        const int64_t *times = table_value(&o.nodes, row);
        size_t wait = node->function - p->functions.count;
        cJSON *item = json_append_object(nodes);
        json_add_int(item, "parent", row ? (int64_t)node->parent : -1);
        json_add_string(item, "name",
                        wait < o.waits.count ? o.waits.items[wait]
                                             : p->functions.items[node->function].name);
        json_add_int(item, "time_ns", times[0]);
        json_add_int(item, "typical_ns", times[1]);
    }
    for (size_t i = 0; i < o.waits.count; i++)
        free(o.waits.items[i]);
    vector_free(&o.waits);
    table_free(&o.nodes);
}

static void add_slices(cJSON *answer, const struct kept_call *call)
{
    cJSON *array = cJSON_AddArrayToObject(answer, "slices");
    timeline slices = timeline_of(call);
    for (const struct slice *s = slices.items; s < slices.items + slices.count; s++) {
        cJSON *item = json_append_object(array);
        char *words = s->wait ? wait_words(s->wait) : NULL;
        json_add_int(item, "start_ns", (int64_t)s->start_ns);
        json_add_int(item, "end_ns", (int64_t)s->end_ns);
        json_add_int(item, "depth", s->depth);
        json_add_int(item, "function", call->paths.items[s->path].function);
        json_add_string(item, "wait", words);
        free(words);
    }
    vector_free(&slices);
}

int answer_kept(const struct question *q, cJSON *answer, struct error *err)
{
    const struct profile *p = q->study->profile;
    uint32_t rank = 0;
    int rc = measured_require(p, err);
    if (rc < 0 || (rc = question_number(q, "call", UINT32_MAX, &rank, err)) < 0)
        return rc;
    /* The slow calls are numbered from 0, through all the functions. */
    for (size_t i = 0; i < p->measured.count; i++) {
        const struct measured *m = p->measured.items[i];
        if (rank >= m->slowest.count) {
            rank -= m->slowest.count;
            continue;
        }
        add_nodes(answer, p, (struct kept_choice){ m, &m->slowest.items[rank], rank + 1 });
        add_slices(answer, &m->slowest.items[rank]);
        return 0;
    }
    return error_set(err, ENOENT, "that call was not kept");
}
