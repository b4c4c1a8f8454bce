/* trend.c - `livegrind trend`: a function's cost per call, group by group, with a chart. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "ctl/history/search.h"
#include "ctl/view/grid.h"
#include "schema/profile/levels.h"

#define CHART_COLUMNS 20

struct settings {
    struct search search;
    const char *by, *event, *percentile;
};

static const struct flag flags[] = {
    FLAG("by", "WHAT", "a label, host, build, service, day, hour or profile", flag_text,
         struct settings, by),
    FLAG("event", "EVENT", "this event, not the first; slower", flag_text, struct settings, event),
    FLAG("percentile", "p50|p90|p99|max",
         "not the mean but this, of the times that --each-call recorded; or with --event Ir, of "
         "the instructions",
         flag_text, struct settings, percentile),
    { 0 },
};

struct chart {
    const char *by, *measure, *percentile;
    bool per_call, of_time, of_level;
    double largest;
};

static void add_key(struct grid *g, const struct chart *c, const cJSON *group)
{
    const char *key = json_get_string(group, "key", "");
    if (!*key)
        grid_text(g, "(none)");
    else if (strcasecmp(c->by, "profile") == 0 || strcasecmp(c->by, "build") == 0)
        grid_text(g, "%.*s", SHORT_ID_LENGTH, key);
    else
        grid_text(g, "%s", key);
}

static struct short_text format_figure(const struct chart *c, double value)
{
    return c->of_time ? format_duration((int64_t)value)
                      : (c->per_call ? format_amount : format_percent)(value);
}

static void add_figures(struct grid *g, const struct chart *c, const cJSON *group)
{
    double value = json_get_double(group, c->measure, NAN);
    double deviation = json_get_double(group, "stddev", 0);
    if (isnan(value)) {
        grid_text(g, "-");
        grid_skip(g, 2);
        return;
    }
    if (c->per_call && !c->of_time)
        grid_amount(g, value);
    else
        grid_text(g, "%s", format_figure(c, value).text);
    if (json_get_int(group, "profiles", 0) > 1)
        grid_text(g, "+-%s", format_figure(c, deviation).text);
    else
        grid_skip(g, 1);
    char bar[CHART_COLUMNS + 1] = "";
    if (value > 0)
        memset(bar, '#', (size_t)fmin(ceil(value / c->largest * CHART_COLUMNS), CHART_COLUMNS));
    grid_text(g, "%s", bar);
    grid_style(g, STYLE_CYAN);
}

static void add_change(struct grid *g, const struct chart *c, const cJSON *group)
{
    double change = json_get_double(group, "change", NAN);
    if (isnan(change)) {
        grid_skip(g, 2);
        return;
    }
    grid_text(g, "%+.1f%%", 100 * change);
    if (!json_get_bool(group, "changed", false)) {
        grid_style(g, STYLE_DIM);
        grid_skip(g, 1);
        return;
    }
    grid_style(g, change > 0 ? STYLE_RED : STYLE_GREEN);
    if (c->of_level)
        grid_text(g, change > 0 ? "<- larger" : "<- smaller");
    else
        grid_text(g, change > 0 ? "<- slower" : "<- faster");
    grid_style(g, change > 0 ? STYLE_RED : STYLE_GREEN);
}

static void print_groups(const struct chart *c, const cJSON *groups)
{
    struct grid g = { 0 };
    grid_column(&g, COLUMN_TEXT, "%s", c->by);
    grid_column(&g, COLUMN_SPARE, "%-19s", "First seen");
    grid_column(&g, COLUMN_OPTIONAL, "Profiles");
    grid_column(&g, COLUMN_OPTIONAL, "Calls");
    grid_column(&g, COLUMN_EXACT, "%s",
                c->percentile
                    ?: c->of_level ? "Mean"
                   : c->per_call   ? "Per call"
                                   : "Share");
    grid_column(&g, COLUMN_NUMBER, "Spread");
    grid_column(&g, COLUMN_TEXT, "%s", "");
    grid_column(&g, COLUMN_NUMBER, "Change");
    grid_column(&g, COLUMN_NUMBER, "%s", "");
    for (const cJSON *group = groups->child; group; group = group->next) {
        add_key(&g, c, group);
        grid_text(&g, "%s", format_time(json_get_int(group, "first_ns", 0)).text);
        grid_count(&g, json_get_int(group, "profiles", 0));
        if (c->per_call && !c->of_level)
            grid_count(&g, json_get_int(group, "calls", 0));
        else
            grid_skip(&g, 1);
        add_figures(&g, c, group);
        add_change(&g, c, group);
    }
    grid_print(&g, stdout);
}

static void print_trend(const cJSON *trend, const cJSON *groups)
{
    struct chart c = { .by = json_get_string(trend, "by", ""),
                       .measure = json_get_string(trend, "measure", "") };
    c.per_call = strcmp(c.measure, "per_call") == 0;
    c.of_level = event_is_level(json_get_string(trend, "event", ""));
    c.percentile = json_get_string(trend, "percentile", NULL);
    c.of_time = c.percentile && strcmp(json_get_string(trend, "event", ""), "time") == 0;
    for (const cJSON *group = groups->child; group; group = group->next)
        c.largest = fmax(c.largest, json_get_double(group, c.measure, 0));
    bool sampled = json_get_bool(trend, "sampled", false);
    search_say("%s: %s%s %s, its callees included, by %s", json_get_string(trend, "function", ""),
               sampled ? "sampled " : "", json_get_string(trend, "event", ""),
               c.of_level   ? "in a profile"
               : c.per_call ? "per call"
                            : "as a share of the total",
               c.by);
    putchar('\n');
    print_groups(&c, groups);
    putchar('\n');
    bool by_median = strcmp(json_get_string(trend, "compared_with", ""), "median") == 0;
    search_say("Spread is the standard deviation between profiles. Change is from the "
               "%s, and is marked where it is at least 2%% and more than chance.%s",
               by_median ? "median row" : "row above",
               c.per_call ? "" : " No calls were counted, so shares are shown.");
    if (cJSON_GetArraySize(groups) == 1 && !*json_get_string(groups->child, "key", ""))
        search_say("None of these profiles has a %s. '--label KEY=VALUE' labels a "
                   "profile when it is made; '--by build' needs no label.",
                   c.by);
    int64_t left_out = json_get_int(trend, "left_out", 0);
    if (left_out)
        search_say("Left out, as sampled or counting another event: %" PRId64
                   " profile%s. The selector sampled=yes shows the sampled ones.",
                   left_out, left_out == 1 ? "" : "s");
}

static int show(const struct settings *s, const struct invocation *call, struct error *err)
{
    cJSON *params = search_params(&s->search), *trend = NULL;
    json_add_string(params, "function", call->operands.items[0]);
    json_add_string(params, "by", s->by);
    json_add_string(params, "event", s->event);
    json_add_string(params, "percentile", s->percentile);
    progress_begin("searching the history");
    int rc = client_call(s->search.client, "profile.trend", params, &trend, err);
    progress_end();
    const cJSON *groups = json_get(trend, "groups");
    if (rc == 0 && !cJSON_GetArraySize(groups))
        rc = error_set(err, EPROTO, "the answer holds no trend");
    if (rc == 0 && call->json)
        json_print(stdout, trend);
    else if (rc == 0)
        print_trend(trend, groups);
    cJSON_Delete(trend);
    return rc;
}

static int run(struct invocation *call, struct error *err)
{
    struct settings s = { 0 };
    int rc = command_parse(call, &s, err);
    if (rc == 0)
        rc = search_open(&s.search, call->operands.items[1], err);
    if (rc == 0 && (rc = show(&s, call, err)) == 0)
        search_warn_of_silence(&s.search);
    search_close(&s.search);
    return rc;
}

const struct command command_trend = {
    .name = "trend",
    .operands = "FUNCTION [SELECTOR]",
    .summary = "show how a function's cost per call has changed",
    .description = "Cost per call does not grow with traffic, so releases and hosts can be "
                   "compared. Without --by, the rows are profiles, hours or days, whichever are "
                   "few enough.",
    .examples = "livegrind trend incrCommand --service cache --by version\n"
                "livegrind trend incrCommand --by host --since 2h --hub https://hub.example:7070",
    .groups = (const struct flag_group[]){ { "Options", flags, 0 },
                                           { "Filter", search_flags, 0 },
                                           { 0 } },
    .min_operands = 1,
    .max_operands = 2,
    .json = true,
    .run = run,
};
