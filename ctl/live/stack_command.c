/* stack_command.c - `livegrind stack`. */
#include <inttypes.h>

#include "ctl/command.h"
#include "ctl/control/target.h"
#include "ctl/view/heading.h"
#include "schema/analysis/names.h"

static void add_frame(struct grid *g, const cJSON *frame, size_t depth, const cJSON *events)
{
    const cJSON *event;
    int64_t line = json_get_int(frame, "line", 0);
    grid_text(g, "%zu", depth);
    grid_style(g, STYLE_DIM);
    cJSON_ArrayForEach(event, events)
    {
        grid_count(g, json_get_int(json_get(frame, "cost"), event->string, 0));
    }
    grid_text(g, "%s", json_get_string(frame, "function", PROFILE_UNKNOWN));
    if (line)
        grid_text(g, "%s:%" PRId64, name_base(json_get_string(frame, "file", "")), line);
    else
        grid_text(g, "%s", name_base(json_get_string(frame, "object", "")));
    grid_style(g, STYLE_DIM);
}

static void print_thread(const cJSON *thread)
{
    const cJSON *frames = json_get(thread, "frames"), *item;
    VECTOR(const cJSON *) outermost_first = { 0 };
    cJSON_ArrayForEach(item, frames)
    {
        vector_push(&outermost_first, item);
    }
    putchar('\n');
    heading_say(stdout, STYLE_BOLD, "Thread %" PRId64 " of process %" PRId64 "%s",
                json_get_int(thread, "tid", 0), json_get_int(thread, "pid", 0),
                outermost_first.count ? "" : " has no known frames");
    const cJSON *events = outermost_first.count ? json_get(outermost_first.items[0], "cost") : NULL;
    events = cJSON_IsObject(events) ? events : NULL;
    struct grid g = { 0 };
    grid_column(&g, COLUMN_NUMBER, "#");
    cJSON_ArrayForEach(item, events)
    {
        grid_column(&g, item == events->child ? COLUMN_EXACT : COLUMN_SPARE, "%s", item->string);
    }
    grid_column(&g, COLUMN_NAME, "Function");
    grid_column(&g, COLUMN_TEXT | COLUMN_OPTIONAL, "At");
    for (size_t depth = 0; depth < outermost_first.count; depth++)
        add_frame(&g, outermost_first.items[outermost_first.count - 1 - depth], depth, events);
    grid_print(&g, stdout);
    vector_free(&outermost_first);
}

static int compare_threads(const void *left, const void *right)
{
    const cJSON *a = *(const cJSON *const *)left, *b = *(const cJSON *const *)right;
    const char *key = json_get_int(a, "pid", 0) != json_get_int(b, "pid", 0) ? "pid" : "tid";
    int64_t first = json_get_int(a, key, 0), second = json_get_int(b, key, 0);
    return (first > second) - (first < second);
}

static void print_threads(const cJSON *stacks)
{
    VECTOR(const cJSON *) threads = { 0 };
    const cJSON *thread;
    cJSON_ArrayForEach(thread, stacks)
    {
        vector_push(&threads, thread);
    }
    if (threads.count)
        qsort(threads.items, threads.count, sizeof(const cJSON *), compare_threads);
    for (size_t i = 0; i < threads.count; i++)
        print_thread(threads.items[i]);
    vector_free(&threads);
}

static int run(struct invocation *call, struct error *err)
{
    cJSON *stacks = NULL;
    int rc = command_parse(call, NULL, err);
    if (rc < 0 || (rc = target_stacks(call->operands.items[0], &stacks, err)) < 0)
        return rc;
    if (call->json) {
        view_json_finish(stdout, stacks);
        return 0;
    }
    heading_say(stdout, STYLE_DIM,
                "The innermost frame is first. A cost is all that was counted since its frame was "
                "entered.");
    print_threads(stacks);
    cJSON_Delete(stacks);
    return 0;
}

const struct command command_stack = {
    .name = "stack",
    .operands = "TARGET",
    .summary = "show every thread's backtrace, with its costs so far",
    .description =
        "The target must be attached. JSON lists each thread's frames from the outermost.",
    .min_operands = 1,
    .max_operands = 1,
    .json = true,
    .run = run,
};
