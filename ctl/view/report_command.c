/* report_command.c - `livegrind report`. */
#include <string.h>

#include "ctl/command.h"
#include "ctl/view/report.h"

struct settings {
    struct view_settings view;
    struct report_layout layout;
    const char *sort;
    bool inclusive;
};

static int parse_group(void *field, const char *text, struct error *err)
{
    struct report_layout *layout = field;
    layout->grouped = true;
    return group_kind_parse(text, &layout->group, err);
}

static int parse_threshold(void *field, const char *text, struct error *err)
{
    struct report_layout *layout = field;
    layout->all = true;
    return flag_percent(&layout->rule.threshold, text, err);
}

#define REPORT_FLAG(name, value, help, parse, ...) \
    FLAG(name, value, help, parse, struct settings, __VA_ARGS__)

static const struct flag flags[] = {
    REPORT_FLAG("sort", "KEY",
                "self (the default), inclusive, calls, per-call or name; an event; or both, as in "
                "inclusive:D1mr",
                flag_text, sort, .letter = 's'),
    REPORT_FLAG("inclusive", NULL, "the same as --sort inclusive", flag_bool, inclusive),
    REPORT_FLAG("threshold", "PERCENT", "list all that cost at least this share of the total",
                parse_threshold, layout),
    REPORT_FLAG("limit", "N", "list at most N (default 20)", flag_count, layout.rule.limit,
                .letter = 'n'),
    REPORT_FLAG("top", "N", NULL, flag_count, layout.rule.limit),
    REPORT_FLAG("all", NULL, "list everything", flag_bool, layout.all),
    REPORT_FLAG("search", "TEXT", "list the names that hold TEXT, or match it with * and ?",
                flag_text, layout.rule.search),
    REPORT_FLAG("group", "object|file|class|thread|process|cycle", "sum the functions by this",
                parse_group, layout),
    REPORT_FLAG("group-by", "KIND", NULL, parse_group, layout),
    REPORT_FLAG("tree", NULL, "show each function between its callers and callees, as gprof does",
                flag_bool, layout.tree),
    { 0 },
};

static bool find_sort_key(const char *word, enum sort_key *key)
{
    static const char *const names[] = { [SORT_SELF] = "self",
                                         [SORT_INCLUSIVE] = "inclusive",
                                         [SORT_CALLS] = "calls",
                                         [SORT_PER_CALL] = "per-call",
                                         [SORT_NAME] = "name" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(word, names[i]) == 0) {
            *key = (enum sort_key)i;
            return true;
        }
    return false;
}

static int apply_sort(struct view *v, struct settings *s, struct error *err)
{
    s->layout.sorted = s->sort || s->inclusive;
    s->layout.rule.key = s->inclusive || s->layout.tree ? SORT_INCLUSIVE : SORT_SELF;
    char *copy = xstrdup(s->sort ? s->sort : ""), *rest = copy;
    const struct metric *leader = NULL, *m;
    int rc = 0;
    for (const char *word; rc == 0 && (word = strtok_r(NULL, ":,", &rest));) {
        if (find_sort_key(word, &s->layout.rule.key))
            continue;
        if (metrics_find(&v->metrics, word, &m, err) < 0)
            rc = error_prefix(err,
                              "--sort takes self, inclusive, calls, per-call, name or an event");
        else if (!leader)
            view_lead_with(v, leader = m);
    }
    free(copy);
    return rc;
}

static int run(struct invocation *call, struct error *err)
{
    struct settings s = { .view.detail = DETAIL_FUNCTIONS };
    struct view v = { 0 };
    int rc = command_parse(call, &s, err);
    if (rc == 0 && s.layout.tree && s.layout.grouped)
        rc = error_set(err, ERROR_USAGE, "--tree shows functions, so it cannot go with --group");
    if (rc == 0)
        rc = view_open(&v, call->operands.items[0], &s.view, err);
    if (rc == 0 && view_may_fold(&v, &s.view))
        view_fold(&v);
    if (rc == 0)
        rc = apply_sort(&v, &s, err);
    if (rc == 0)
        (call->json ? report_print_json : report_print)(stdout, &v, &s.layout);
    view_release(&v);
    view_settings_free(&s.view);
    return rc;
}

const struct command command_report = {
    .name = "report",
    .operands = "PROFILE",
    .summary = "show where the cost is, function by function",
    .description =
        "Self is the cost of a function's own code; inclusive adds all that it called, "
        "and counts a recursive function once. Without options it lists the 20 costliest "
        "functions by each, and the hottest call path. JSON has every function unless an option "
        "narrows the list.",
    .examples = "livegrind report last\n"
                "livegrind report last --per processCommand --focus processCommand\n"
                "livegrind report callgrind.out.4242 --sort inclusive:D1mr --threshold 1%\n"
                "livegrind report service=cache,since=2h --group object",
    .groups = (const struct flag_group[]){ { "Rows", flags, 0 },
                                           { "Costs", view_flags, offsetof(struct settings, view) },
                                           { "Stacks", view_stack_flags,
                                             offsetof(struct settings, view) },
                                           { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .json = true,
    .run = run,
};
