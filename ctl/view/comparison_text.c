/* comparison_text.c - a comparison for a terminal, or as Markdown. */
#include <math.h>
#include <string.h>

#include "common/buffer.h"
#include "ctl/view/comparison.h"
#include "schema/analysis/diff_paths.h"
#include "schema/analysis/names.h"

enum { PATHS_SHOWN = 10, OUTER_FRAMES = 2, INNER_FRAMES = 6, BRIEF_NAME = 60 };

struct sheet {
    FILE *out;
    bool markdown;
    const struct comparison *comparison;
};

/* Takes the text. */
static void say(const struct sheet *s, enum style style, char *text)
{
    if (s->markdown) {
        markdown_print(s->out, text);
        fputs("\n\n", s->out);
    } else {
        heading_say(s->out, style, "%s", text);
    }
    free(text);
}

static void print_table(const struct sheet *s, struct grid *g)
{
    if (!s->markdown && g->cells.count)
        fputc('\n', s->out);
    bool empty = !g->cells.count;
    (s->markdown ? grid_print_markdown : grid_print)(g, s->out);
    if (s->markdown && !empty)
        fputc('\n', s->out);
}

static struct short_text growth_text(struct change change)
{
    return format_growth(change_growth(change));
}

static void add_value(struct grid *g, const struct metric *m, double value)
{
    if (m && metric_is_rate(m))
        grid_text(g, "%s", format_percent(value).text);
    else if (m && metric_is_time(m))
        grid_text(g, "%s%s", value < 0 ? "-" : "", format_duration((int64_t)fabs(value)).text);
    else
        grid_amount(g, value);
}

static enum style style_of(struct change change)
{
    return change.newer > change.older   ? STYLE_RED
           : change.newer < change.older ? STYLE_GREEN
                                         : STYLE_PLAIN;
}

static void add_difference(struct grid *g, const struct metric *m, struct change change)
{
    add_value(g, m, change.newer - change.older);
    if (change.newer > change.older)
        grid_plus(g);
    grid_style(g, style_of(change));
}

/* Four cells: old, new, their difference, and that as a share. */
static void add_change(struct grid *g, const struct metric *m, struct change change)
{
    add_value(g, m, change.older);
    add_value(g, m, change.newer);
    add_difference(g, m, change);
    grid_text(g, "%s", change.older && !change.newer ? "gone" : growth_text(change).text);
    grid_style(g, style_of(change));
}

static void print_side(const struct sheet *s, int side)
{
    const struct view *v = &s->comparison->views[side];
    struct buffer line = { 0 };
    buffer_printf(&line, "%s: %s", side == DIFF_OLD ? "Old" : "New",
                  s->comparison->arguments[side]);
    if (*v->profile->meta.command)
        buffer_printf(&line, " (%.120s)", v->profile->meta.command);
    if (v->per_calls)
        buffer_printf(&line, ", divided by its %s calls of %s", format_count(v->per_calls).text,
                      v->per_name);
    say(s, STYLE_PLAIN, line.data);
}

static void print_without(const struct sheet *s)
{
    const word_list *names = s->comparison->without;
    struct buffer line = { 0 };
    for (size_t i = 0; i < names->count; i++)
        buffer_printf(&line, "%s%s", i ? ", " : "Every figure is without ", names->items[i]);
    if (names->count) {
        buffer_printf(&line, ".");
        say(s, STYLE_PLAIN, line.data);
    }
}

static void print_overall(const struct sheet *s, uint32_t subject)
{
    const struct comparison *c = s->comparison;
    struct grid g = { 0 };
    if (subject == ANALYSIS_ANY)
        grid_column(&g, COLUMN_TEXT, "Total");
    else
        grid_column(&g, COLUMN_TEXT, "%s, %s", c->diff->functions.items[subject].name,
                    c->inclusive ? "inclusive" : "self");
    grid_column(&g, COLUMN_NUMBER, "Old");
    grid_column(&g, COLUMN_NUMBER, "New");
    grid_column(&g, COLUMN_NUMBER, "Change");
    grid_column(&g, COLUMN_NUMBER, "%%");
    for (size_t i = 0; i < c->metrics.count; i++) {
        const struct metric *m = c->metrics.items[i].sides[DIFF_OLD];
        grid_text(&g, "%s", m->name);
        add_change(&g, m, comparison_overall(c, subject, c->metrics.items[i]));
    }
    print_table(s, &g);
}

static void add_place(struct grid *g, const struct comparison *c, const struct diff_line *line)
{
    const struct diff_line_side *older = &line->sides[DIFF_OLD], *newer = &line->sides[DIFF_NEW];
    int side = newer->present ? DIFF_NEW : DIFF_OLD;
    const char *file = name_base(c->views[side].profile->files.items[line->sides[side].file].path);
    if (older->present && newer->present && older->line != newer->line)
        grid_text(g, "%s:%u (was %u)", file, newer->line, older->line);
    else
        grid_text(g, "%s:%u", file, line->sides[side].line);
}

static struct change calls_change(const struct comparison *c, const struct diff_function *f)
{
    double values[DIFF_SIDES];
    for (int side = 0; side < DIFF_SIDES; side++)
        values[side] = (double)f->sides[side].calls / fmax((double)c->views[side].per_calls, 1);
    return (struct change){ values[DIFF_OLD], values[DIFF_NEW] };
}

static void print_rows(const struct sheet *s)
{
    const struct comparison *c = s->comparison;
    const struct metric *m = c->metrics.items[0].sides[DIFF_OLD];
    bool has_graph =
        c->views[DIFF_OLD].analysis->arc_count || c->views[DIFF_NEW].analysis->arc_count;
    bool one_function = c->subjects.count == 1 && c->subjects.items[0] != ANALYSIS_ANY;
    struct grid g = { 0 };
    grid_column(&g, COLUMN_NUMBER, c->inclusive ? "Old incl." : "Old self");
    grid_column(&g, COLUMN_NUMBER, c->inclusive ? "New incl." : "New self");
    grid_column(&g, COLUMN_EXACT, "Change");
    grid_column(&g, COLUMN_NUMBER, "%%");
    grid_column(&g, COLUMN_OPTIONAL, c->inclusive ? "Self change" : "Incl. change");
    grid_column(&g, COLUMN_OPTIONAL, "Calls");
    grid_column(&g, COLUMN_TEXT, "Line");
    grid_column(&g, c->by_line ? COLUMN_TEXT | COLUMN_OPTIONAL : COLUMN_NAME, "Function");
    for (const struct change_row *row = c->rows.items; row && row < c->rows.items + c->rows.count;
         row++) {
        add_change(&g, m, c->inclusive ? row->inclusive : row->self);
        if (has_graph)
            add_difference(&g, m, c->inclusive ? row->self : row->inclusive);
        else
            grid_skip(&g, 1);
        struct change calls = calls_change(c, row->function);
        if (!row->line && calls.older != calls.newer)
            add_difference(&g, NULL, calls);
        else
            grid_skip(&g, 1);
        if (row->line)
            add_place(&g, c, row->line);
        else
            grid_skip(&g, 1);
        grid_text(&g, "%s", one_function ? "" : row->function->name);
    }
    print_table(s, &g);
    if (c->left_out)
        say(s, STYLE_DIM,
            xasprintf("%zu more with smaller changes; --all lists them.", c->left_out));
    else if (!c->rows.count)
        say(s, STYLE_PLAIN,
            xasprintf("No %s's %s changed.", c->by_line ? "line" : "function", m->name));
}

static void print_verdicts(const struct sheet *s)
{
    const struct comparison *c = s->comparison;
    if (c->checks.count && !s->markdown)
        fputc('\n', s->out);
    for (size_t i = 0; i < c->checks.count; i++) {
        const struct gate_check *check = &c->checks.items[i];
        bool named = check->subject != ANALYSIS_ANY;
        say(s, check->exceeded ? STYLE_RED : STYLE_GREEN,
            xasprintf("%s: %s%s%s is %s, %s the limit of +%g%%.", check->exceeded ? "FAIL" : "PASS",
                      check->event, named ? " of " : "",
                      named ? c->diff->functions.items[check->subject].name : "",
                      growth_text(check->change).text, check->exceeded ? "above" : "within",
                      100 * check->limit));
    }
}

/* The first that failed the gate; else the leading one. */
static struct shared_metric metric_to_explain(const struct comparison *c)
{
    for (size_t i = 0; i < c->checks.count; i++)
        if (c->checks.items[i].exceeded)
            return c->checks.items[i].metric;
    return c->metrics.items[0];
}

static struct diff_paths find_paths(const struct comparison *c, struct shared_metric m)
{
    bool *within = NULL;
    for (size_t i = 0; i < c->subjects.count && c->subjects.items[i] != ANALYSIS_ANY; i++) {
        within = within ?: xcalloc(c->diff->functions.count, sizeof *within);
        within[c->subjects.items[i]] = true;
    }
    struct diff_paths_query query = { .within = within };
    for (int side = 0; side < DIFF_SIDES; side++) {
        query.metrics[side] = m.sides[side];
        query.divisors[side] = fmax((double)c->views[side].per_calls, 1);
    }
    struct diff_paths paths = diff_paths_new(c->diff, &query);
    free(within);
    return paths;
}

/* From main, where it passes through that, and without the middle of a long one. */
static void add_path(struct grid *g, const struct diff *d, const struct diff_path *path)
{
    struct buffer text = { 0 };
    size_t first = 0, count = path->rows.count;
    while (first < count && strcmp(d->functions.items[path->rows.items[first]].name, "main") != 0)
        first++;
    first = first < count ? first : 0;
    for (size_t i = first; i < count; i++) {
        if (i == first + OUTER_FRAMES && count - i > INNER_FRAMES + 1) {
            buffer_printf(&text, " → (%zu more)", count - INNER_FRAMES - i);
            i = count - INNER_FRAMES;
        }
        char *name = name_brief(d->functions.items[path->rows.items[i]].name, BRIEF_NAME);
        buffer_printf(&text, "%s%s", i > first ? " → " : "", name);
        free(name);
    }
    grid_text(g, "%s", text.data);
    buffer_free(&text);
}

static void print_paths(const struct sheet *s)
{
    const struct comparison *c = s->comparison;
    if (!c->views[DIFF_OLD].analysis->arc_count && !c->views[DIFF_NEW].analysis->arc_count)
        return;
    struct shared_metric shared = metric_to_explain(c);
    const struct metric *m = shared.sides[DIFF_OLD];
    struct diff_paths found = find_paths(c, shared);
    if (found.paths.count)
        say(s, STYLE_PLAIN,
            xasprintf("The call paths that explain the change in %s%s%s:",
                      metric_is_rate(m) ? "the misses of " : "", m->name,
                      found.estimated ? ", estimated from the costs of calls" : ""));
    struct grid g = { 0 };
    grid_column(&g, COLUMN_NUMBER, "Old");
    grid_column(&g, COLUMN_NUMBER, "New");
    grid_column(&g, COLUMN_EXACT, "Change");
    grid_column(&g, COLUMN_NUMBER, "%%");
    grid_column(&g, COLUMN_TEXT, "Call path");
    for (size_t i = 0; i < found.paths.count && i < PATHS_SHOWN; i++) {
        const struct diff_path *path = &found.paths.items[i];
        add_change(&g, metric_is_rate(m) ? NULL : m,
                   (struct change){ path->costs[DIFF_OLD], path->costs[DIFF_NEW] });
        add_path(&g, c->diff, path);
    }
    print_table(s, &g);
    diff_paths_free(&found);
}

void comparison_print(FILE *out, const struct comparison *c, bool markdown)
{
    struct sheet s = { out, markdown, c };
    print_side(&s, DIFF_OLD);
    print_side(&s, DIFF_NEW);
    print_without(&s);
    sentences warnings = comparison_warnings(c);
    for (size_t i = 0; i < warnings.count; i++)
        say(&s, STYLE_YELLOW, warnings.items[i]);
    vector_free(&warnings);
    for (size_t i = 0; i < c->subjects.count; i++)
        print_overall(&s, c->subjects.items[i]);
    print_rows(&s);
    print_verdicts(&s);
    if (markdown)
        print_paths(&s);
}
