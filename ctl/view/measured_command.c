/* measured_command.c - `livegrind calls`: the calls that --each-call measured. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "ctl/command.h"
#include "ctl/view/heading.h"
#include "schema/analysis/causes.h"
#include "schema/formats/measured_json.h"
#include "schema/protocol/profiles.h"

enum { CAUSES_SHOWN = 4, BARS = 16, BAR_COLUMNS = 40, DEFAULT_ROWS = 20, KEY_COLUMNS = 60 };

struct settings {
    const char *hub, *call;
    enum key_order order;
    int64_t limit;
};

static int parse_order(void *field, const char *text, struct error *err)
{
    static const char *const names[] = { [KEYS_BY_IR] = "Ir",
                                         [KEYS_BY_TIME] = "time",
                                         [KEYS_BY_COUNT] = "count",
                                         [KEYS_BY_MAX] = "max" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(text, names[i]) == 0) {
            *(enum key_order *)field = i;
            return 0;
        }
    }
    return error_set(err, ERROR_USAGE, "expected Ir, time, count or max, not '%s'", text);
}

static const struct flag flags[] = {
    FLAG("call", KEPT_CHOICE_SYNTAX, "list the waits of one kept call; 1 is the slowest", flag_text,
         struct settings, call),
    FLAG("sort", "Ir|time|count|max", "the order of the keys [Ir]", parse_order, struct settings,
         order),
    FLAG("limit", "N", "list at most N keys and N calls (default 20; 0 for all)", flag_count,
         struct settings, limit, .letter = 'n'),
    FLAG("hub", "URL", "read stored profiles from this hub", flag_text, struct settings, hub),
    { 0 },
};

static struct short_text duration(uint64_t ns)
{
    return format_duration((int64_t)ns);
}

static void add_duration(struct grid *g, uint64_t ns)
{
    grid_text(g, "%s", ns ? duration(ns).text : "");
}

static void print_table(struct grid *g)
{
    if (g->cells.count)
        putchar('\n');
    grid_print(g, stdout);
}

static void print_indented(int indent, enum style style, const char *text)
{
    char *safe = terminal_fit(text, TERMINAL_UNLIMITED);
    printf("%*s%s", indent, "", terminal_style(stdout, style));
    terminal_paragraph(stdout, indent, indent + 2, safe);
    fputs(terminal_style(stdout, STYLE_PLAIN), stdout);
    free(safe);
}

static void print_causes(const struct profile *p, const struct measured *m)
{
    cause_list causes = causes_find(p, m, NULL);
    heading_say(stdout, STYLE_BOLD, "%s: %s call%s, typically %s and at most %s.%s", m->name,
                format_count((int64_t)m->time_ns.count).text, m->time_ns.count == 1 ? "" : "s",
                duration(distribution_percentile(&m->time_ns, 50)).text,
                duration(m->time_ns.max).text, causes.count ? " The slow ones also spent:" : "");
    for (size_t i = 0; i < causes.count && i < CAUSES_SHOWN; i++) {
        char *text = cause_text(&causes.items[i]);
        char *line = xasprintf("%s, in %u of the %zu slowest", text, causes.items[i].calls,
                               m->slowest.count);
        print_indented(2, STYLE_PLAIN, line);
        if (causes.items[i].stack)
            print_indented(6, STYLE_DIM, causes.items[i].stack);
        free(line);
        free(text);
    }
    if (!m->slowest.count)
        heading_say(stdout, STYLE_PLAIN, "No call was as slow as --slower-than.");
    else if (!call_is_slow(m, &m->slowest.items[0]))
        heading_say(stdout, STYLE_PLAIN, "No call took much longer than a typical one.");
    causes_free(&causes);
}

static void print_percentiles(const struct measured *m)
{
    struct grid g = { 0 };
    grid_column(&g, COLUMN_TEXT, "Each call");
#define TITLE(name, percent) grid_column(&g, COLUMN_EXACT, name);
#define TIME(name, percent) \
    grid_text(&g, "%s", duration(distribution_percentile(&m->time_ns, percent)).text);
#define IR(name, percent) grid_count(&g, (int64_t)distribution_percentile(&m->ir, percent));
    PERCENTILES(TITLE)
    grid_text(&g, "Time");
    PERCENTILES(TIME)
    grid_text(&g, "Ir");
    PERCENTILES(IR)
    print_table(&g);
}

/* Lengths go by the square root, so that a tail of one in a thousand still shows. */
static void print_histogram(const struct measured *m)
{
    histogram bars = distribution_histogram(&m->time_ns, BARS);
    uint64_t largest = 1;
    for (size_t i = 0; i < bars.count; i++)
        largest = MAX(largest, bars.items[i].count);
    struct grid g = { 0 };
    grid_column(&g, COLUMN_NUMBER, "From");
    grid_column(&g, COLUMN_NUMBER, "To");
    grid_column(&g, COLUMN_NUMBER, "Calls");
    grid_column(&g, COLUMN_CODE, "%s", "");
    for (size_t i = 0; i < bars.count; i++) {
        char bar[BAR_COLUMNS + 1] = "";
        memset(bar, '#',
               (size_t)ceil(BAR_COLUMNS * sqrt((double)bars.items[i].count / (double)largest)));
        grid_text(&g, "%s", duration(bars.items[i].start).text);
        grid_text(&g, "%s", duration(bars.items[i].end).text);
        grid_count(&g, (int64_t)bars.items[i].count);
        grid_text(&g, "%s", bar);
        grid_style(&g, STYLE_CYAN);
    }
    print_table(&g);
    vector_free(&bars);
}

static void add_key_row(struct grid *g, const struct measured *m, const char *text,
                        struct key_totals t)
{
    if (!t.count)
        return;
    grid_count(g, (int64_t)t.ir);
    grid_text(g, "%s", format_percent((double)t.ir / (double)(m->ir.sum ?: 1)).text);
    grid_count(g, (int64_t)t.count);
    add_duration(g, t.time_ns);
    add_duration(g, t.time_ns / t.count);
    add_duration(g, t.max_ns);
    grid_text(g, "%s", text);
}

static void print_keys(const struct measured *m, const struct settings *s)
{
    if (!m->keys.count && !m->other_keys.count)
        return;
    struct grid g = { 0 };
    grid_column(&g, COLUMN_NUMBER, "Total Ir");
    grid_column(&g, COLUMN_OPTIONAL, "%%");
    grid_column(&g, COLUMN_NUMBER, "Calls");
    grid_column(&g, COLUMN_NUMBER, "Total time");
    grid_column(&g, COLUMN_SPARE, "Mean");
    grid_column(&g, COLUMN_SPARE, "Max");
    grid_column(&g, COLUMN_CODE, "Key");
    struct call_key *keys = measured_rank_keys(m, s->order);
    struct key_totals rest = m->other_keys, keyed = m->other_keys;
    for (size_t i = 0; i < m->keys.count; i++) {
        key_totals_add(&keyed, keys[i].totals);
        if (!s->limit || i < (size_t)s->limit)
            add_key_row(&g, m, keys[i].text, keys[i].totals);
        else
            key_totals_add(&rest, keys[i].totals);
    }
    add_key_row(&g, m, OTHER_KEYS, rest);
    add_key_row(&g, m, "(no key)",
                (struct key_totals){ m->ir.count - keyed.count, m->ir.sum - keyed.ir,
                                     m->time_ns.sum - keyed.time_ns, 0 });
    print_table(&g);
    free(keys);
}

static void print_slowest(const struct profile *p, const struct measured *m, size_t limit)
{
    struct grid g = { 0 };
    bool wrapped = false;
    grid_column(&g, COLUMN_NUMBER, "Call");
    grid_column(&g, COLUMN_NUMBER, "Time");
    grid_column(&g, COLUMN_NUMBER, "Ir");
    grid_column(&g, COLUMN_OPTIONAL, "Waits");
    grid_column(&g, COLUMN_OPTIONAL, "Runnable");
    grid_column(&g, COLUMN_SPARE, "Thread");
    grid_column(&g, COLUMN_CODE, "Key");
    grid_column(&g, COLUMN_CODE, "Mostly");
    for (size_t i = 0; i < m->slowest.count && i < limit; i++) {
        const struct kept_call *call = &m->slowest.items[i];
        cause_list causes = causes_find(p, m, call);
        char *key = terminal_clip(call->key ?: "", KEY_COLUMNS);
        grid_text(&g, "%s%zu", call->flags & KEPT_WRAPPED ? "*" : "", i + 1);
        add_duration(&g, call->time_ns);
        grid_count(&g, (int64_t)call->ir);
        add_duration(&g, kept_wait_ns(call));
        add_duration(&g, call->runnable_ns);
        grid_text(&g, "%u", call->tid);
        grid_text(&g, "%s", key);
        grid_text(&g, "%s", causes.count ? causes.items[0].what : "");
        wrapped |= call->flags & KEPT_WRAPPED;
        free(key);
        causes_free(&causes);
    }
    print_table(&g);
    if (wrapped)
        heading_say(stdout, STYLE_YELLOW, "* Its timeline wrapped, and has only its last calls.");
}

static void print_function(const struct profile *p, const struct measured *m,
                           const struct settings *s)
{
    print_causes(p, m);
    print_percentiles(m);
    print_keys(m, s);
    print_histogram(m);
    print_slowest(p, m, s->limit ? (size_t)s->limit : SIZE_MAX);
    putchar('\n');
}

static void print_waits(const struct profile *p, struct kept_choice choice)
{
    const struct kept_call *call = choice.call;
    char *title = kept_title(choice);
    heading_say(stdout, STYLE_BOLD, "%s, at %s in thread %u of process %u", title,
                format_time((int64_t)call->start_ns).text, call->tid, call->pid);
    free(title);
    if (call->key)
        heading_say(stdout, STYLE_PLAIN, "Key: %s", call->key);
    heading_say(stdout, STYLE_PLAIN,
                "It took %s: %s running %s instructions, %s in waits, and %s runnable but without "
                "a processor.",
                duration(call->time_ns).text, duration(kept_busy_ns(call)).text,
                format_count((int64_t)call->ir).text, duration(kept_wait_ns(call)).text,
                duration(call->runnable_ns).text);
    struct grid g = { 0 };
    grid_column(&g, COLUMN_NUMBER, "After");
    grid_column(&g, COLUMN_NUMBER, "Time");
    grid_column(&g, COLUMN_TEXT, "Wait");
    grid_column(&g, COLUMN_TEXT, "Stack");
    for (size_t i = 0; i < call->waits.count; i++) {
        const struct call_wait *wait = &call->waits.items[i];
        char *words = wait_words(wait), *stack = kept_stack_text(p, call, wait->path);
        if (wait->count == 1)
            grid_text(&g, "%s", duration(wait->start_ns).text);
        else
            grid_text(&g, "%s times", format_count((int64_t)wait->count).text);
        add_duration(&g, wait->time_ns);
        grid_text(&g, "%s", words);
        grid_text(&g, "%s", stack);
        free(stack);
        free(words);
    }
    print_table(&g);
    putchar('\n');
}

static int show_call(const struct profile *p, const char *function, const char *which, bool json,
                     struct error *err)
{
    if (json)
        return error_set(err, ERROR_USAGE, "--json has every kept call's waits; leave out --call");
    struct kept_choice choice;
    char *typed = function ? xasprintf("%s:%s", function, which) : xstrdup(which);
    int rc = kept_find(p, typed, &choice, err);
    if (rc == 0)
        print_waits(p, choice);
    free(typed);
    return rc;
}

static int show_functions(const struct profile *p, const char *typed, const struct settings *s,
                          bool json, struct error *err)
{
    const struct measured *only = NULL;
    int rc = typed ? measured_find(p, typed, &only, err) : measured_require(p, err);
    if (rc < 0)
        return rc;
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < p->measured.count; i++) {
        const struct measured *m = p->measured.items[i];
        if (only && m != only)
            continue;
        if (json)
            cJSON_AddItemToArray(array, measured_json(p, m, s->order));
        else
            print_function(p, m, s);
    }
    if (json)
        json_print(stdout, array);
    cJSON_Delete(array);
    return 0;
}

static int run(struct invocation *call, struct error *err)
{
    struct settings s = { .limit = DEFAULT_ROWS };
    struct profile *p = NULL;
    int rc = command_parse(call, &s, err);
    if (rc < 0 ||
        (rc = profile_open_with(call->operands.items[0], s.hub, DETAIL_FUNCTIONS, &p, err)) < 0)
        return rc;
    const char *function = call->operands.items[1];
    rc = s.call ? show_call(p, function, s.call, call->json, err)
                : show_functions(p, function, &s, call->json, err);
    if (rc == 0 && !call->json) {
        sentences_print(stdout, STYLE_YELLOW, caveats_of_counts(p));
        heading_say(stdout, STYLE_DIM,
                    STRETCH_NOTE " For one call, give --call N to calls, report, annotate, diff or "
                                 "export.");
    }
    profile_free(p);
    return rc;
}

const struct command command_calls = {
    .name = "calls",
    .operands = "PROFILE [FUNCTION]",
    .summary = "show why some calls were slow, and which keys cost most",
    .description = "It reads what --each-call recorded: the time and the instructions of every "
                   "outermost call of a function, its slowest calls, and its totals by --key.",
    .examples = "livegrind attach 4242 --each-call handle_request --for 10s\n"
                "livegrind calls last\n"
                "livegrind calls last --call 1\n"
                "livegrind diff last last --call typical --call 1",
    .groups = (const struct flag_group[]){ { .title = "Options", .flags = flags }, { 0 } },
    .min_operands = 1,
    .max_operands = 2,
    .json = true,
    .run = run,
};
