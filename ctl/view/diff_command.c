/* diff_command.c - `livegrind diff`. */
#include <math.h>
#include <string.h>

#include "ctl/command.h"
#include "ctl/view/comparison.h"
#include "schema/analysis/names.h"

enum { DEFAULT_ROWS = 20 };

struct settings {
    struct view_settings view;
    gate_limits limits;
    word_list functions;
    bool lines, inclusive, self, all, markdown;
    int64_t limit;
    double threshold;
};

#define DIFF_FLAG(name, value, help, parse, ...) \
    FLAG(name, value, help, parse, struct settings, __VA_ARGS__)

static const struct flag flags[] = {
    DIFF_FLAG("fail-above", "LIMITS",
              "exit with 3 if the cost grew by more: 2% for the first event, or Ir=2%,D1mr=10%; "
              "p99=2% judges the instructions of each call, which --each-call records",
              gate_parse, limits),
    DIFF_FLAG("function", "FUNCTION",
              "compare this function, line by line; --fail-above then judges its inclusive cost; "
              "may be repeated",
              flag_list, functions),
    DIFF_FLAG("lines", NULL, "compare lines, not functions", flag_bool, lines),
    DIFF_FLAG("inclusive", NULL, "sort by inclusive cost", flag_bool, inclusive),
    DIFF_FLAG("self", NULL, "with --function: sort by, and judge, self cost", flag_bool, self),
    DIFF_FLAG("threshold", "PERCENT", "list all changes of at least this share of the total",
              flag_percent, threshold),
    DIFF_FLAG("limit", "N", "list at most N (default 20)", flag_count, limit, .letter = 'n'),
    DIFF_FLAG("all", NULL, "list every change", flag_bool, all),
    DIFF_FLAG("markdown", NULL, "print Markdown, and end with the call paths that changed",
              flag_bool, markdown),
    { 0 },
};

/* The events that were asked for; else all the counted ones that both profiles have. */
static int share_metrics(struct comparison *c, struct error *err)
{
    const struct view *older = &c->views[DIFF_OLD];
    size_t count = older->events_chosen ? older->shown.count : older->profile->event_count;
    for (size_t i = 0; i < count; i++) {
        const struct metric *m =
            older->events_chosen ? older->shown.items[i] : &older->metrics.items[i];
        struct shared_metric shared;
        if (comparison_share_metric(c, m->name, &shared, err) == 0)
            vector_push(&c->metrics, shared);
    }
    if (c->metrics.count)
        return 0;
    return error_set(err, EDOM, "the profiles cannot be compared: one %s %s and the other %s %s",
                     view_is_sampled(older) ? "has sampled" : "counts", view_leader(older)->name,
                     view_is_sampled(&c->views[DIFF_NEW]) ? "has sampled" : "counts",
                     view_leader(&c->views[DIFF_NEW])->name);
}

static int find_subject(struct comparison *c, const char *typed, struct error *err)
{
    uint32_t function;
    int side = DIFF_NEW, rc = name_find_function(c->views[side].analysis, typed, &function, err);
    if (rc == -ENOENT)
        rc = name_find_function(c->views[side = DIFF_OLD].analysis, typed, &function, err);
    if (rc < 0)
        return rc;
    uint32_t row = c->diff->row_of[side][function];
    for (size_t i = 0; i < c->subjects.count; i++)
        if (c->subjects.items[i] == row)
            return 0;
    vector_push(&c->subjects, row);
    return 0;
}

static int find_subjects(struct comparison *c, const word_list *names, struct error *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < names->count; i++)
        rc = find_subject(c, names->items[i], err);
    if (!names->count)
        vector_push(&c->subjects, ANALYSIS_ANY);
    return rc;
}

static double size_of(struct change change)
{
    return fabs(change.newer - change.older);
}

static int compare_rows(const void *left, const void *right, void *comparison)
{
    const struct change_row *a = left, *b = right;
    bool inclusive = ((const struct comparison *)comparison)->inclusive;
    for (int pass = 0; pass < 2; pass++, inclusive = !inclusive) {
        double first = size_of(inclusive ? a->inclusive : a->self);
        double second = size_of(inclusive ? b->inclusive : b->self);
        if (first != second)
            return first < second ? 1 : -1;
    }
    int order = strcmp(a->function->name, b->function->name);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

static bool is_hidden(const struct comparison *c, const struct diff_function *f)
{
    int side = f->sides[DIFF_NEW].function == ANALYSIS_ANY ? DIFF_OLD : DIFF_NEW;
    return c->views[side].hidden && c->views[side].hidden[f->sides[side].function];
}

static bool is_of_subject(const struct comparison *c, uint32_t row)
{
    for (size_t i = 0; i < c->subjects.count; i++)
        if (c->subjects.items[i] == row || c->subjects.items[i] == ANALYSIS_ANY)
            return true;
    return false;
}

static void list_rows(struct comparison *c)
{
    struct shared_metric m = c->metrics.items[0];
    for (size_t i = 0; !c->by_line && i < c->diff->functions.count; i++) {
        const struct diff_function *f = &c->diff->functions.items[i];
        const struct diff_side *older = &f->sides[DIFF_OLD], *newer = &f->sides[DIFF_NEW];
        vector_push(&c->rows, (struct change_row){
                                  f, NULL, comparison_change(c, m, older->self, newer->self),
                                  comparison_change(c, m, older->inclusive, newer->inclusive) });
    }
    if (c->by_line)
        c->lines =
            diff_lines_new(c->diff, c->subjects.count > 1 ? ANALYSIS_ANY : c->subjects.items[0]);
    for (size_t i = 0; i < c->lines.lines.count; i++) {
        const struct diff_line *line = &c->lines.lines.items[i];
        const struct diff_line_side *older = &line->sides[DIFF_OLD],
                                    *newer = &line->sides[DIFF_NEW];
        if (!is_of_subject(c, line->row))
            continue;
        vector_push(&c->rows, (struct change_row){
                                  &c->diff->functions.items[line->row], line,
                                  comparison_change(c, m, older->self, newer->self),
                                  comparison_change(c, m, older->inclusive, newer->inclusive) });
    }
    if (c->rows.count)
        qsort_r(c->rows.items, c->rows.count, sizeof *c->rows.items, compare_rows, c);
}

/* JSON keeps what has not changed too, and has no limit unless one is given. */
static void cut_rows(struct comparison *c, const struct settings *s, bool json)
{
    double least = 0;
    for (size_t i = 0; i < c->subjects.count; i++) {
        struct change overall = comparison_overall(c, c->subjects.items[i], c->metrics.items[0]);
        least = fmax(least, s->threshold * fmax(overall.older, overall.newer));
    }
    size_t kept = 0, limit = s->limit                         ? (size_t)s->limit
                             : json || s->all || s->threshold ? SIZE_MAX
                                                              : DEFAULT_ROWS;
    for (size_t i = 0; i < c->rows.count; i++) {
        const struct change_row *row = &c->rows.items[i];
        if (is_hidden(c, row->function) ||
            (!json && !size_of(row->self) && !size_of(row->inclusive)))
            continue;
        if (kept < limit && size_of(c->inclusive ? row->inclusive : row->self) >= least)
            c->rows.items[kept++] = *row;
        else
            c->left_out++;
    }
    c->rows.count = kept;
}

/* What --without names may be in one profile alone, as a new library is. */
static int open_views(struct comparison *c, struct view_settings *s, struct error *err)
{
    int rc = 0;
    s->without_found = xcalloc(s->without.count + 1, sizeof *s->without_found);
    for (int side = 0; rc == 0 && side < DIFF_SIDES; side++) {
        struct view_settings own = *s;
        own.calls[0] = s->calls[side] ?: s->calls[0];
        own.calls[1] = NULL;
        if ((rc = view_open(&c->views[side], c->arguments[side], &own, err)) < 0 &&
            c->views[side].owned)
            error_prefix(err, "%s", c->arguments[side]);
    }
    for (size_t i = 0; rc == 0 && i < s->without.count; i++)
        if (!s->without_found[i])
            rc = error_set(err, ENOENT,
                           "--without: neither profile has a function or object '%s'; 'report "
                           "--group object' lists the objects",
                           s->without.items[i]);
    free(s->without_found);
    bool folds = rc == 0 && view_may_fold(&c->views[0], s) && view_may_fold(&c->views[1], s);
    for (int side = 0; folds && side < DIFF_SIDES; side++)
        view_fold(&c->views[side]);
    return rc;
}

/* Returns whether the gate is exceeded, or an error. */
static int compare(struct comparison *c, struct settings *s, bool json, struct error *err)
{
    c->by_line = s->lines || s->functions.count;
    c->inclusive = !s->self && (s->inclusive || s->functions.count);
    s->view.detail = c->by_line ? DETAIL_LINES : DETAIL_FUNCTIONS;
    int rc = open_views(c, &s->view, err);
    if (rc < 0)
        return rc;
    c->diff = diff_new(c->views[DIFF_OLD].analysis, c->views[DIFF_NEW].analysis);
    if ((rc = share_metrics(c, err)) < 0 || (rc = find_subjects(c, &s->functions, err)) < 0)
        return rc;
    list_rows(c);
    cut_rows(c, s, json);
    return gate_judge(c, &s->limits, err);
}

static void release(struct comparison *c)
{
    vector_free(&c->subjects);
    vector_free(&c->checks);
    vector_free(&c->rows);
    vector_free(&c->metrics);
    diff_lines_free(&c->lines);
    diff_free(c->diff);
    view_release(&c->views[DIFF_OLD]);
    view_release(&c->views[DIFF_NEW]);
}

static int run(struct invocation *call, struct error *err)
{
    struct settings s = { 0 };
    int rc = command_parse(call, &s, err);
    struct comparison c = { .without = &s.view.without };
    if (rc == 0) {
        memcpy(c.arguments, call->operands.items, sizeof c.arguments);
        rc = compare(&c, &s, call->json, err);
    }
    if (rc >= 0 && call->json)
        comparison_print_json(stdout, &c);
    else if (rc >= 0)
        comparison_print(stdout, &c, s.markdown);
    release(&c);
    for (size_t i = 0; i < s.limits.count; i++)
        free(s.limits.items[i].event);
    vector_free(&s.limits);
    vector_free(&s.functions);
    view_settings_free(&s.view);
    return rc > 0 ? EXIT_ABOVE_THRESHOLD : rc;
}

const struct command command_diff = {
    .name = "diff",
    .operands = "OLD NEW",
    .summary = "compare two profiles, or fail a build that got slower",
    .description =
        "OLD and NEW are any two profiles. Functions are matched across a rebuild: clones such as "
        "f.isra.0 count as f, and Rust's hashes and moved files make no difference. Where the "
        "profiles saw different amounts of traffic, use --per.\n"
        "With --fail-above, the status is 1 where nothing is proved: a profile is empty, sampled "
        "or "
        "incomplete, or lacks the function, or the two programs ended differently.",
    .examples =
        "livegrind diff last~1 last\n"
        "livegrind diff service=cache,version=7.0 service=cache,version=7.2 --per processCommand\n"
        "livegrind diff main.lg branch.lg --fail-above Ir=2%,D1mr=10% --without libc --markdown",
    .groups = (const struct flag_group[]){ { "Comparison", flags, 0 },
                                           { "Costs", view_flags, offsetof(struct settings, view) },
                                           { "Stacks", view_stack_flags,
                                             offsetof(struct settings, view) },
                                           { 0 } },
    .min_operands = 2,
    .max_operands = 2,
    .json = true,
    .run = run,
};
