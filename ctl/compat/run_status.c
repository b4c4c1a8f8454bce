#include "ctl/compat/run_status.h"

#include <stdarg.h>
#include <string.h>

#include "ctl/compat/columns.h"
#include "ctl/terminal.h"

struct status {
    struct profile *names; /* holds the events, and interns the keys */
    struct table values;   /* key -> value */
    struct column_style style;
};

__attribute__((format(printf, 2, 3))) static const char *value_of(struct status *s,
                                                                  const char *format, ...)
{
    char key[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(key, sizeof key, format, arguments);
    va_end(arguments);
    return *(const char **)table_at(&s->values, &(const char *){ profile_string(s->names, key) })
               ?: "";
}

static struct short_text count_of(struct status *s, const char *key)
{
    return format_count(strtoll(value_of(s, "%s", key), NULL, 10));
}

static void read_costs(const char *text, int64_t *cost)
{
    for (int e = 0; e < PROFILE_MAX_EVENTS; e++)
        cost[e] = strtoll(text, (char **)&text, 10);
}

static void choose_events(struct status *s, const char *wanted)
{
    struct event_list *shown = &s->style.shown;
    for (const char *at = value_of(s, "events");
         *at && s->names->event_count < PROFILE_MAX_EVENTS;) {
        const char *name = profile_substring(s->names, at, strcspn(at, " "));
        if (wanted && !*wanted)
            shown->events[shown->count++] = s->names->event_count;
        profile_add_event(s->names, name, "");
        at += strlen(name) + strspn(at + strlen(name), " ");
    }
    while (wanted && *wanted && shown->count < PROFILE_MAX_EVENTS) {
        const char *name = profile_substring(s->names, wanted, strcspn(wanted, ","));
        int event = profile_find_event(s->names, name);
        if (event >= 0)
            shown->events[shown->count++] = event;
        else
            print_text("Warning: Event `", name, "' is not being collected\n");
        wanted += strlen(name) + (wanted[strlen(name)] == ',');
    }
}

static void print_statistics(struct status *s, int threads)
{
    printf("  Number of running threads: %d", threads);
    print_text(", thread IDs: ", value_of(s, "threads"), "\n");
    print_text("  Events collected: ", value_of(s, "events"), "\n");
    printf("  Functions: %s (executed %s, contexts %s)\n", count_of(s, "distinct-functions").text,
           count_of(s, "executed-calls").text, count_of(s, "distinct-contexts").text);
    printf("  Basic blocks: %s (executed %s, call sites %s)\n", count_of(s, "distinct-bbs").text,
           count_of(s, "executed-bbs").text, count_of(s, "distinct-calls").text);
}

/* Here the names stand to the right, over the numbers. */
static void print_names(const struct columns *c)
{
    for (uint32_t i = 0; i < c->style->shown.count; i++) {
        const char *name = c->style->p->events[c->style->shown.events[i]].name;
        int padding = c->widths[i].count - terminal_columns(name);
        printf("%*s", padding > 0 ? padding : 0, "");
        print_text("", name, " ");
    }
}

static void print_totals(struct status *s, int threads)
{
    struct columns c = { .style = &s->style };
    int64_t cost[PROFILE_MAX_EVENTS];
    for (int thread = 1; thread <= threads; thread++) {
        read_costs(value_of(s, "events-%d", thread), cost);
        columns_measure(&c, cost, NULL);
    }
    printf("\n  Totals:");
    print_names(&c);
    putchar('\n');
    for (int thread = 1; thread <= threads; thread++) {
        read_costs(value_of(s, "events-%d", thread), cost);
        printf("   Th%2d  ", thread);
        columns_print(&c, cost, NULL);
        putchar('\n');
    }
}

static void print_stack(struct status *s, int thread)
{
    struct columns c = { .style = &s->style };
    int64_t cost[PROFILE_MAX_EVENTS];
    int frames = (int)strtol(value_of(s, "frames-%d", thread), NULL, 10);
    for (int frame = 0; frame < frames; frame++) {
        read_costs(value_of(s, "events-%d-%d", thread, frame), cost);
        columns_measure(&c, cost, NULL);
    }
    printf("\n  Frame: ");
    print_names(&c);
    printf("Backtrace for Thread %d\n", thread);
    for (int frame = frames - 1; frame >= 0; frame--) {
        const char *costs = value_of(s, "events-%d-%d", thread, frame);
        long long calls = strtoll(value_of(s, "calls-%d-%d", thread, frame), NULL, 10);
        read_costs(costs, cost);
        printf("   [%2d]  ", frames - 1 - frame);
        columns_print(&c, *costs ? cost : NULL, NULL);
        print_text("", value_of(s, "function-%d-%d", thread, frame), calls ? "" : "\n");
        if (calls)
            printf(" (%lld x)\n", calls);
    }
    putchar('\n');
}

static void print_counting(struct status *s, const struct status_request *request)
{
    int threads = 0;
    while (*value_of(s, "frames-%d", threads + 1))
        threads++;
    choose_events(s, request->events);
    if (request->statistics)
        print_statistics(s, threads);
    if (request->events)
        print_totals(s, threads);
    for (int thread = 1; request->stacks && thread <= threads; thread++)
        print_stack(s, thread);
}

void run_status_print(char *answer, const struct status_request *request)
{
    struct status s = { .names = profile_new() };
    s.style.p = s.names;
    table_init(&s.values, sizeof(char *), sizeof(char *));
    for (char *line; (line = strsep(&answer, "\n"));) {
        const char *key = profile_string(s.names, strsep(&line, ":"));
        *(char **)table_at(&s.values, &key) = line ? line + strspn(line, " ") : NULL;
    }
    if (strcmp(value_of(&s, "instrumentation"), "on") == 0)
        print_counting(&s, request);
    else
        puts("  No information available as instrumentation is switched off.");
    putchar('\n');
    table_free(&s.values);
    profile_free(s.names);
}
