/* changes.c - `livegrind changes`: what became dearer or cheaper from one release to the next. */
#include <inttypes.h>
#include <string.h>

#include "ctl/history/search.h"
#include "ctl/view/grid.h"

struct settings {
    struct search search;
    const char *by;
    int64_t steps, limit;
};

static const struct flag flags[] = {
    FLAG("by", "LABEL", "the label that names a release, or build", flag_text, struct settings, by),
    FLAG("steps", "N", "compare the newest N releases with the one before each (5)", flag_count,
         struct settings, steps),
    FLAG("limit", "N", "show N functions for each (20); 0 is all", flag_count, struct settings,
         limit, .letter = 'n'),
    { 0 },
};

static void add_cost(struct grid *g, const cJSON *figures)
{
    grid_amount(g, json_get_double(figures, "per_call", 0));
    grid_text(g, "+-%s", format_amount(json_get_double(figures, "stddev", 0)).text);
    grid_style(g, STYLE_DIM);
}

static void add_function(struct grid *g, const cJSON *function)
{
    const cJSON *before = json_get(function, "before"), *after = json_get(function, "after");
    double change = json_get_double(function, "change", 0);
    double own =
        json_get_double(after, "self_per_call", 0) - json_get_double(before, "self_per_call", 0);
    grid_text(g, "%+.1f%%", 100 * change);
    grid_style(g, change > 0 ? STYLE_RED : STYLE_GREEN);
    add_cost(g, before);
    add_cost(g, after);
    grid_amount(g, own);
    if (own > 0)
        grid_plus(g);
    grid_text(g, "%+.2f%%", 100 * json_get_double(function, "impact", 0));
    grid_text(g, "%s", json_get_string(function, "function", ""));
}

static void print_functions(const cJSON *functions)
{
    struct grid g = { 0 };
    grid_column(&g, COLUMN_NUMBER, "Change");
    grid_column(&g, COLUMN_EXACT, "Before");
    grid_column(&g, COLUMN_OPTIONAL, "Spread");
    grid_column(&g, COLUMN_EXACT, "After");
    grid_column(&g, COLUMN_OPTIONAL, "Spread");
    grid_column(&g, COLUMN_OPTIONAL, "In itself");
    grid_column(&g, COLUMN_NUMBER, "Of total");
    grid_column(&g, COLUMN_TEXT, "Function");
    for (const cJSON *function = functions->child; function; function = function->next)
        add_function(&g, function);
    grid_print(&g, stdout);
}

static const char *plural(int64_t count)
{
    return count == 1 ? "" : "s";
}

/* The caller frees it. */
static char *describe_release(const cJSON *release, const char *by)
{
    int64_t profiles = json_get_int(release, "profiles", 0),
            hosts = json_get_int(release, "hosts", 0);
    return xasprintf("%.*s (%s profile%s, %s host%s)",
                     strcasecmp(by, "build") == 0 ? SHORT_ID_LENGTH : INT_MAX,
                     json_get_string(release, "key", ""), format_count(profiles).text,
                     plural(profiles), format_count(hosts).text, plural(hosts));
}

static void print_step(const cJSON *step, const char *by)
{
    char *before = describe_release(json_get(step, "before"), by),
         *after = describe_release(json_get(step, "after"), by);
    const cJSON *functions = json_get(step, "functions");
    int64_t unshown = json_get_int(step, "moved", 0) - cJSON_GetArraySize(functions);
    putchar('\n');
    search_say("%s %s -> %s", by, before, after);
    if (cJSON_GetArraySize(functions))
        print_functions(functions);
    else
        search_say("No function moved by more than its spread.");
    if (unshown > 0)
        search_say("%" PRId64 " more moved; --limit 0 shows them.", unshown);
    free(before);
    free(after);
}

static void print_changes(const cJSON *changes, const cJSON *steps)
{
    const char *by = json_get_string(changes, "by", "");
    bool few_hosts = false;
    search_say("%s per call, callees included, from one %s to the next",
               json_get_string(changes, "event", ""), by);
    for (const cJSON *step = steps->child; step; step = step->next) {
        print_step(step, by);
        few_hosts |= strcmp(json_get_string(step, "spread_across", ""), "profiles") == 0;
    }
    putchar('\n');
    search_say("Spread is the standard deviation between hosts%s. A function is listed if it moved "
               "by at least 2%%, and by "
               "more than both spreads together. 'In itself' is the part of the move that is not "
               "in its callees. "
               "'Of total' is the move times its calls, as a share of the later total.",
               few_hosts ? ", or between profiles where there are under three hosts" : "");
    int64_t older = json_get_int(changes, "releases", 0) - 1 - cJSON_GetArraySize(steps);
    int64_t unlabelled = json_get_int(changes, "unlabelled", 0);
    if (older > 0)
        search_say("Left out: %" PRId64 " earlier step%s, which --steps shows.", older,
                   plural(older));
    if (unlabelled)
        search_say("Left out: %" PRId64 " profile%s without a %s.", unlabelled, plural(unlabelled),
                   by);
}

static int show(const struct settings *s, bool json, struct error *err)
{
    cJSON *params = search_params(&s->search), *changes = NULL;
    json_add_string(params, "by", s->by);
    if (s->steps >= 0)
        json_add_int(params, "steps", s->steps);
    if (s->limit >= 0)
        json_add_int(params, "limit", s->limit);
    progress_begin("comparing the releases");
    int rc = client_call(s->search.client, "profile.changes", params, &changes, err);
    progress_end();
    const cJSON *steps = json_get(changes, "steps");
    if (rc == 0 && !cJSON_GetArraySize(steps))
        rc = error_set(err, EPROTO, "the answer compares no releases");
    if (rc == 0 && json)
        json_print(stdout, changes);
    else if (rc == 0)
        print_changes(changes, steps);
    cJSON_Delete(changes);
    return rc;
}

static int run(struct invocation *call, struct error *err)
{
    struct settings s = { .steps = -1, .limit = -1 };
    int rc = command_parse(call, &s, err);
    if (rc == 0 && (!s.by || !*s.by))
        rc = error_set(err, ERROR_USAGE,
                       "say what names a release: --by version for that label, or --by build");
    if (rc == 0)
        rc = search_open(&s.search, call->operands.count ? call->operands.items[0] : NULL, err);
    if (rc == 0 && (rc = show(&s, call->json, err)) == 0)
        search_warn_of_silence(&s.search);
    search_close(&s.search);
    return rc;
}

const struct command command_changes = {
    .name = "changes",
    .operands = "[SELECTOR]",
    .summary = "show which functions each release made dearer or cheaper",
    .description =
        "Lists the functions whose cost per call moved most between one release and the next, "
        "beyond their spread across hosts. Releases are in the order of their first profiles.",
    .examples =
        "livegrind changes service=cache --by version\n"
        "livegrind changes --service cache --since 7d --by build --hub https://hub.example:7070",
    .groups = (const struct flag_group[]){ { "Options", flags, 0 },
                                           { "Filter", search_flags, 0 },
                                           { 0 } },
    .max_operands = 1,
    .json = true,
    .run = run,
};
