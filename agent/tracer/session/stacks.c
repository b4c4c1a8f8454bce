/* stacks.c - where each thread is now, with names. */
#include <inttypes.h>
#include <string.h>

#include "agent/tracer/session/files.h"
#include "agent/tracer/session/session.h"

struct collection {
    VECTOR(struct engine_stack) stacks;
    /* Every place once, as a cost of its own number, which tells it again once it has been named.
     */
    struct table places;
};

static void collect(void *context, const struct engine_stack *stack)
{
    struct collection *c = context;
    struct engine_stack copy = *stack;
    copy.frames = xcalloc(stack->depth + 1, sizeof *copy.frames);
    for (size_t i = 0; i < stack->depth; i++) {
        copy.frames[i] = stack->frames[i];
        table_intern(&c->places, &stack->frames[i].place);
    }
    vector_push(&c->stacks, copy);
}

/* Part N of the result holds place N and nothing else. */
static struct profile *name_places(struct session *s, const struct table *places)
{
    struct tally tally = { 0 };
    tally_set_columns(&tally, NULL, 0, EVENT_BIT(EVENT_IR));
    for (uint32_t row = 0; row < places->count; row++) {
        struct tally_part *part = tally_part(&tally, (pid_t)row + 1, 0, "");
        *(int64_t *)table_at(&part->self, table_key(places, row)) = 1;
    }
    struct profile *named = tally_to_profile(&tally, s->symbols, true);
    tally_free(&tally);
    return named;
}

static void describe_frame(cJSON *out, const struct engine_frame *frame,
                           const struct profile *named, const struct profile_part *part,
                           uint32_t events)
{
#define EVENT_NAME(id, name, help) name,
    static const char *const event_names[EVENT_COUNT] = { EVENTS(EVENT_NAME) };
    struct profile_position at = { 0 };
    if (part->self.count)
        at = *(struct profile_position *)table_key(&part->self, 0);
    const struct profile_function *function = &named->functions.items[at.function];

    json_add_string(out, "function", function->name);
    json_add_string(out, "object", named->objects.items[function->object].path);
    json_add_string(out, "file", named->files.items[at.file].path);
    json_add_int(out, "line", at.line);
    json_add_int(out, "address", (int64_t)frame->place.address);
    json_add_int(out, "calls", frame->calls);
    cJSON *cost = cJSON_AddObjectToObject(out, "cost");
    for (int event = 0; event < EVENT_COUNT; event++)
        if (events & EVENT_BIT(event))
            json_add_int(cost, event_names[event], frame->cost[event]);
}

static cJSON *describe_stacks(struct session *s, struct collection *c)
{
    struct profile *named = name_places(s, &c->places);
    uint32_t events = s->options->sample_budget > 0 ? 0 : options_events(s->options);
    cJSON *all = cJSON_CreateArray();
    for (size_t i = 0; i < c->stacks.count; i++) {
        const struct engine_stack *stack = &c->stacks.items[i];
        cJSON *thread = json_append_object(all);
        json_add_int(thread, "pid", stack->pid);
        json_add_int(thread, "tid", stack->tid);
        cJSON *frames = cJSON_AddArrayToObject(thread, "frames");
        for (const struct engine_frame *f = stack->frames; f < stack->frames + stack->depth; f++) {
            int32_t number = (int32_t)table_find(&c->places, &f->place) + 1;
            describe_frame(json_append_object(frames), f, named, profile_part(named, number, 0),
                           events);
        }
    }
    profile_free(named);
    return all;
}

int session_stacks(struct session *s, cJSON **out, struct error *err)
{
    struct collection c = { 0 };
    if (!s->engine)
        return error_set(err, ESRCH, "process %d has no engine; switch it on first", s->pid);
    table_init(&c.places, sizeof(struct place), 0);
    int rc = s->engine->ops->stacks(s->engine, collect, &c, err);
    if (rc == 0)
        *out = describe_stacks(s, &c);
    for (size_t i = 0; i < c.stacks.count; i++)
        free(c.stacks.items[i].frames);
    vector_free(&c.stacks);
    table_free(&c.places);
    return rc;
}

static void log_frames(struct session *s, pid_t pid, const cJSON *frames)
{
    enum { MAX_LOGGED_FRAMES = 12 };
    int depth = cJSON_GetArraySize(frames);
    for (int i = 0; i < depth && i < MAX_LOGGED_FRAMES; i++) {
        const cJSON *frame = cJSON_GetArrayItem(frames, depth - 1 - i);
        const char *name = json_get_string(frame, "function", "???");
        int64_t line = json_get_int(frame, "line", 0);
        char *where =
            line ? xasprintf("%s:%" PRId64, basename(json_get_string(frame, "file", "")), line)
                 : xasprintf("in %s", json_get_string(frame, "object", "???"));
        files_log(s->files, pid, '=', "   %s 0x%" PRIX64 ": %s (%s)", i ? "by" : "at",
                  (uint64_t)json_get_int(frame, "address", 0), name, where);
        free(where);
        if (strcmp(name, "main") == 0 && !s->options->files.show_below_main)
            return;
    }
}

void stacks_log(struct session *s, pid_t pid, pid_t tid)
{
    cJSON *stacks = NULL;
    const cJSON *thread;
    struct error ignored;
    session_stacks(s, &stacks, &ignored);
    cJSON_ArrayForEach(thread, stacks)
    {
        if (json_get_int(thread, "tid", 0) == tid)
            log_frames(s, pid, json_get(thread, "frames"));
    }
    cJSON_Delete(stacks);
}

static void print_summary(struct buffer *out, const struct profile *p, struct engine_blocks blocks,
                          unsigned part)
{
    int64_t calls = 0, arcs = 0, paths = 0;
    for (size_t i = 0; i < p->parts.count; i++) {
        const struct table *table = &p->parts.items[i]->calls;
        arcs += table->count;
        paths += p->parts.items[i]->paths.count;
        for (uint32_t row = 0; row < table->count; row++)
            calls += ((struct profile_inclusive *)table_value(table, row))->calls;
    }
    buffer_printf(out, "executed-bbs: %" PRIu64 "\nexecuted-calls: %" PRId64 "\n", blocks.executed,
                  calls);
    buffer_printf(out, "distinct-bbs: %" PRIu64 "\n", blocks.distinct);
    buffer_printf(out, "distinct-calls: %" PRId64 "\ndistinct-functions: %zu\n", arcs,
                  p->functions.count - 1);
    buffer_printf(out, "distinct-contexts: %" PRId64 "\nevents:", paths);
    for (uint32_t i = 0; i < p->event_count; i++)
        buffer_printf(out, " %s", p->events[i].name);
    buffer_printf(out, "\npart: %u\n", part);
}

/* Costs that are not kept by thread are shown as the first thread's. */
static void print_thread_costs(struct buffer *out, const struct profile *p, const cJSON *thread,
                               int number)
{
    int64_t pid = json_get_int(thread, "pid", 0), tid = json_get_int(thread, "tid", 0);
    buffer_printf(out, "events-%d:", number);
    for (uint32_t event = 0; event < p->event_count; event++) {
        int64_t sum = 0;
        for (size_t i = 0; i < p->parts.count; i++) {
            const struct profile_part *part = p->parts.items[i];
            if (part->pid != pid || (part->tid ? part->tid != tid : number != 1))
                continue;
            for (uint32_t row = 0; row < part->self.count; row++)
                sum += ((int64_t *)table_value(&part->self, row))[event];
        }
        buffer_printf(out, " %" PRId64, sum);
    }
    buffer_printf(out, "\n");
}

static void print_frames(struct buffer *out, const cJSON *frames, int thread)
{
    int depth = 0;
    const cJSON *frame, *cost;
    buffer_printf(out, "frames-%d: %d\n", thread, cJSON_GetArraySize(frames));
    cJSON_ArrayForEach(frame, frames)
    {
        const char *name = json_get_string(frame, "function", "");
        buffer_printf(out, "function-%d-%d: %.*s\n", thread, depth, (int)strcspn(name, "\r\n"),
                      name);
        buffer_printf(out, "calls-%d-%d: %" PRId64 "\n", thread, depth,
                      json_get_int(frame, "calls", 0));
        buffer_printf(out, "events-%d-%d:", thread, depth++);
        const cJSON *costs = json_get(frame, "cost");
        cJSON_ArrayForEach(cost, costs) buffer_printf(out, " %" PRId64, json_int(cost, 0));
        buffer_printf(out, "\n");
    }
}

int stacks_print_internal(struct monitor *call, struct error *err)
{
    struct session *s = call->session;
    cJSON *stacks = NULL;
    int rc = session_stacks(s, &stacks, err);
    if (rc < 0)
        return rc;

    struct profile *p = session_peek(s, call->only);
    struct buffer threads = { 0 };
    const cJSON *thread;
    int number = 0;
    print_summary(&call->reply, p, session_blocks(s, call->only ?: s->pid), s->dumps + 1);
    buffer_printf(&call->reply, "threads:");
    cJSON_ArrayForEach(thread, stacks)
    {
        if (json_get_int(thread, "pid", 0) != (call->only ?: s->pid))
            continue;
        buffer_printf(&call->reply, " %d", ++number);
        print_thread_costs(&threads, p, thread, number);
        print_frames(&threads, json_get(thread, "frames"), number);
    }
    buffer_printf(&call->reply, "\ncurrent-tid: 1\n%s", threads.data ?: "");
    buffer_free(&threads);
    profile_free(p);
    cJSON_Delete(stacks);
    return 0;
}
