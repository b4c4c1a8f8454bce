/* annotate_text.c - prints a section: each line or instruction with its cost, and under it the
 * calls and jumps that it made. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "common/buffer.h"
#include "ctl/view/annotate.h"
#include "schema/analysis/cost.h"
#include "schema/analysis/names.h"

enum { TAB_STOP = 4 };
#define HOT_SHARE 0.1

struct page {
    struct grid grid;
    const struct annotator *annotator;
    const struct view *view;
    const struct listing *listing;
    size_t longest_name;
    double whole; /* the self cost of the section */
};

static const struct profile_position *position(const struct page *p, uint32_t row)
{
    return table_key(&p->listing->self, row);
}

static void add_columns(struct page *p, bool instructions)
{
    const struct view *v = p->view;
    grid_column(&p->grid, COLUMN_EXACT, "%s", view_leader(v)->name);
    grid_column(&p->grid, COLUMN_NUMBER, "%%");
    for (size_t i = 1; i < v->shown.count; i++)
        grid_column(&p->grid, v->events_chosen ? COLUMN_NUMBER : COLUMN_SPARE, "%s",
                    v->shown.items[i]->name);
    grid_column(&p->grid, COLUMN_NUMBER, instructions ? "Address" : "Line");
    grid_column(&p->grid, COLUMN_CODE, instructions ? "Code" : "Source");
}

static void add_costs(struct page *p, const int64_t *cost, enum style style)
{
    const struct view *v = p->view;
    if (cost && cost_is_zero(cost, v->analysis->event_count))
        cost = NULL;
    if (cost && !style && (double)metric_count(view_leader(v), cost) >= HOT_SHARE * p->whole)
        style = STYLE_RED;
    for (size_t i = 0; i < v->shown.count; i++) {
        view_cell_cost(&p->grid, v, v->shown.items[i], cost);
        grid_style(&p->grid, style);
        if (i == 0) {
            view_cell_share(&p->grid, v, view_leader(v), cost);
            grid_style(&p->grid, style);
        }
    }
}

static void add_note(struct page *p, const char *text, enum style style)
{
    grid_skip(&p->grid, p->grid.columns.count - 1);
    grid_text(&p->grid, "%s", text);
    grid_style(&p->grid, style);
}

static char *expand_tabs(const char *line)
{
    struct buffer text = { 0 };
    for (; *line; line++)
        if (*line == '\t')
            buffer_printf(&text, "%*s", TAB_STOP - (int)(text.size % TAB_STOP), "");
        else
            buffer_append(&text, line, 1);
    return text.data ? text.data : xstrdup("");
}

static void add_calls(struct page *p, uint32_t row)
{
    for (struct row_range r = listing_calls_from(p->listing, row); r.first < r.end; r.first++) {
        const struct profile_call *call = table_key(&p->listing->calls, r.first);
        const struct profile_inclusive *value = table_value(&p->listing->calls, r.first);
        double calls = (double)value->calls / (double)MAX(p->view->per_calls, 1);
        char *name = name_brief(view_name(p->view, call->callee), p->longest_name);
        add_costs(p, value->cost, STYLE_CYAN);
        grid_skip(&p->grid, 1);
        if (value->calls)
            grid_text(&p->grid, "  => %s call%s of %s", format_amount(calls).text,
                      calls == 1 ? "" : "s", name);
        else
            grid_text(&p->grid, "  => %s", name);
        grid_style(&p->grid, STYLE_CYAN);
        free(name);
    }
}

static void add_jumps(struct page *p, uint32_t row)
{
    for (struct row_range r = listing_jumps_from(p->listing, row); r.first < r.end; r.first++) {
        const struct profile_jump *jump = table_key(&p->listing->jumps, r.first);
        const struct profile_jump_counts *counts = table_value(&p->listing->jumps, r.first);
        char *text =
            xasprintf("  -> jumped %s%s%s time%s to %" PRIx64, format_count(counts->taken).text,
                      counts->executed ? " of " : "",
                      counts->executed ? format_count(counts->executed).text : "",
                      MAX(counts->taken, counts->executed) == 1 ? "" : "s", jump->to.address);
        add_note(p, text, STYLE_GREEN);
        free(text);
    }
}

static void add_line(struct page *p, uint32_t file, uint32_t line, const int64_t *cost)
{
    const char *source = annotator_line(p->annotator, file, line);
    char *text = expand_tabs(source ? source : line ? "" : "(no line is known)");
    add_costs(p, cost, STYLE_PLAIN);
    grid_text(&p->grid, "%.0u", line);
    grid_style(&p->grid, STYLE_DIM);
    grid_text(&p->grid, "%s", text);
    free(text);
}

/* Adds the lines from..to that the source has. */
static void add_context(struct page *p, uint32_t file, int64_t from, int64_t to)
{
    for (int64_t line = MAX(from, 1); line <= to && annotator_line(p->annotator, file, line);
         line++)
        add_line(p, file, line, NULL);
}

/* Adds the rows first..end, which are of one file. */
static void add_file(struct page *p, struct row_range rows, int64_t context)
{
    uint32_t file = position(p, rows.first)->file;
    int64_t shown = 0;
    for (uint32_t row = rows.first; row < rows.end; row++) {
        int64_t line = position(p, row)->line;
        int64_t next = row + 1 < rows.end ? position(p, row + 1)->line : INT64_MAX;
        int64_t from = line - context > shown + 2 ? line - context : shown + 1;
        if (shown && from > shown + 1 && p->annotator->sources[file])
            add_note(p, "...", STYLE_DIM);
        add_context(p, file, from, line - 1);
        add_line(p, file, line, table_value(&p->listing->self, row));
        add_calls(p, row);
        shown = line ? MIN(line + context, next - 1) : 0;
        add_context(p, file, line + 1, shown);
    }
}

/* The section's own file comes first, and then what was inlined from others. */
static void add_files(struct page *p, uint32_t own, bool others)
{
    int64_t context = MIN(p->annotator->context, others ? 1 : UINT32_MAX);
    for (struct row_range rows = { 0 }; rows.first < p->listing->self.count;
         rows.first = rows.end) {
        uint32_t file = position(p, rows.first)->file;
        while (rows.end < p->listing->self.count && position(p, rows.end)->file == file)
            rows.end++;
        if ((file != own) != others)
            continue;
        if (others) {
            char *title = xasprintf("-- inlined from %s",
                                    name_base(p->view->profile->files.items[file].path));
            add_note(p, file ? title : "--", STYLE_BOLD);
            free(title);
        }
        add_file(p, rows, context);
    }
}

static void add_line_heading(struct page *p, const struct profile_position *at)
{
    const char *source = annotator_line(p->annotator, at->file, at->line);
    char *text = expand_tabs(source ? source + strspn(source, " \t") : "");
    char *heading = xasprintf("%s:%u%s%s", name_base(p->view->profile->files.items[at->file].path),
                              at->line, *text ? "  " : "", text);
    add_note(p, heading, STYLE_BOLD);
    free(heading);
    free(text);
}

static void add_instructions(struct page *p, const struct disassembly *d)
{
    const struct profile_position *heading = NULL;
    for (size_t i = 0; i < d->instructions.count; i++) {
        const struct instruction *insn = &d->instructions.items[i];
        bool ran = insn->row != TABLE_NONE;
        if (i && insn[-1].address + insn[-1].size != insn->address)
            add_note(p, "  ...", STYLE_DIM);
        const struct profile_position *at = ran ? position(p, insn->row) : NULL;
        if (at && at->line && (!heading || heading->file != at->file || heading->line != at->line))
            add_line_heading(p, heading = at);
        int64_t cost[PROFILE_MAX_EVENTS] = { 0 };
        uint32_t end = insn->row;
        for (; end < p->listing->self.count && position(p, end)->address == insn->address; end++)
            cost_add(cost, table_value(&p->listing->self, end), p->view->analysis->event_count);
        add_costs(p, cost, STYLE_PLAIN);
        grid_text(&p->grid, "%" PRIx64, insn->address);
        grid_style(&p->grid, STYLE_DIM);
        grid_text(&p->grid, "  %s", insn->text);
        grid_style(&p->grid, ran ? STYLE_PLAIN : STYLE_DIM);
        for (uint32_t row = insn->row; row < end; row++) {
            add_calls(p, row);
            add_jumps(p, row);
        }
    }
}

static void print_title(FILE *out, const struct view *v, const struct section *s, uint32_t file,
                        const int64_t *self)
{
    const struct metric *m = view_leader(v);
    const char *path = v->profile->files.items[file].path;
    fprintf(out, "\n%s", terminal_style(out, STYLE_BOLD));
    terminal_print(out, s->function == ANALYSIS_ANY ? path : view_name(v, s->function),
                   terminal_width(out));
    fprintf(out, "%s\n", terminal_style(out, STYLE_PLAIN));
    if (s->function == ANALYSIS_ANY) {
        heading_say(out, STYLE_PLAIN, "%s self", format_percent(view_share(v, m, self)).text);
        return;
    }
    const struct function_cost *f = &v->analysis->functions[s->function];
    uint32_t object = v->profile->functions.items[s->function].object;
    heading_say(out, STYLE_PLAIN, "%s self, %s inclusive, in %s",
                format_percent(view_share(v, m, self)).text,
                format_percent(view_share(v, m, f->inclusive)).text,
                file ? path : v->profile->objects.items[object].path);
}

void section_print(FILE *out, const struct annotator *an, struct section *s)
{
    const struct view *v = an->view;
    uint32_t file =
        s->function == ANALYSIS_ANY ? s->file : v->profile->functions.items[s->function].file;
    int64_t self[PROFILE_MAX_EVENTS] = { 0 };
    for (uint32_t row = 0; row < s->listing->self.count; row++)
        cost_add(self, table_value(&s->listing->self, row), v->analysis->event_count);
    print_title(out, v, s, file, self);
    sentences_print(out, STYLE_YELLOW, s->warnings);
    struct page p = { .annotator = an,
                      .view = v,
                      .listing = s->listing,
                      .longest_name = terminal_width(out) / 3,
                      .whole = (double)metric_count(view_leader(v), self) };
    add_columns(&p, s->disassembly);
    if (s->disassembly) {
        add_instructions(&p, s->disassembly);
    } else {
        add_files(&p, file, false);
        add_files(&p, file, true);
    }
    grid_print(&p.grid, out);
    section_free(s);
}
