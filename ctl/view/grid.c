/* grid.c - measures, fits and prints a table. */
#include "ctl/view/grid.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "ctl/view/shorten.h"

enum {
    GAP = 2,
    COMFORTABLE_NAME = 28,
    COMFORTABLE_ASIDE = 16,
    COMFORTABLE_CODE = 48,
    LONGEST_KEPT_NAME = 48,
    FIRST_ROWS = 40, /* a name further down costs the table no column */
    SHORTEST_TEXT = 8,
    EXACTNESS_WORTH = 4, /* columns that a name gives up for an exact number */

    WIDEST_PADDING = 60
};

__attribute__((format(printf, 1, 0))) static char *print_list(const char *format, va_list args)
{
    char *text;
    return vasprintf(&text, format, args) < 0 ? xstrdup("") : text;
}

void grid_column(struct grid *g, unsigned flags, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vector_push(&g->columns,
                (struct grid_column){ .title = print_list(format, args), .flags = flags });
    va_end(args);
}

void grid_text(struct grid *g, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vector_push(&g->cells, (struct grid_cell){ .text = print_list(format, args) });
    va_end(args);
}

void grid_skip(struct grid *g, size_t cells)
{
    while (cells--)
        vector_push(&g->cells, (struct grid_cell){ 0 });
}

static struct grid_cell *last_cell(struct grid *g)
{
    return &g->cells.items[g->cells.count - 1];
}

void grid_count(struct grid *g, int64_t count)
{
    grid_text(g, "%s", format_count(count).text);
    last_cell(g)->brief = xstrdup(format_brief((double)count).text);
}

void grid_fraction(struct grid *g, int64_t count, int64_t whole)
{
    grid_text(g, "%s/%s", format_count(count).text, format_count(whole).text);
    last_cell(g)->brief = xstrdup(format_brief((double)count).text);
}

void grid_amount(struct grid *g, double amount)
{
    grid_text(g, "%s", format_amount(amount).text);
    last_cell(g)->brief = xstrdup(format_brief(amount).text);
}

void grid_plus(struct grid *g)
{
    char **forms[] = { &last_cell(g)->text, &last_cell(g)->brief };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        char *plain = *forms[i];
        *forms[i] = plain ? xasprintf("+%s", plain) : NULL;
        free(plain);
    }
}

void grid_style(struct grid *g, enum style style)
{
    last_cell(g)->style = style;
}

static const char *cell_text(const struct grid *g, size_t index)
{
    const struct grid_cell *cell = &g->cells.items[index];
    if (cell->brief && g->columns.items[index % g->columns.count].brief)
        return cell->brief;
    return cell->text ? cell->text : "";
}

static void measure(struct grid *g, struct grid_column *c)
{
    int widest = 0;
    for (size_t i = c - g->columns.items; i < g->cells.count; i += g->columns.count) {
        int columns = terminal_columns(cell_text(g, i));
        widest = MAX(widest, columns);
    }
    c->hidden |= !widest;
    c->width = MAX(widest, terminal_columns(c->title));
}

static bool is_code(const struct grid_column *c)
{
    return (c->flags & COLUMN_CODE) == COLUMN_CODE;
}

/* With `comfortable`, the width if long texts were cut to what can still be read. */
static int total_width(const struct grid *g, bool comfortable)
{
    int64_t total = -GAP;
    for (const struct grid_column *c = g->columns.items; c < g->columns.items + g->columns.count;
         c++) {
        int enough = is_code(c)                   ? COMFORTABLE_CODE
                     : c->flags & COLUMN_OPTIONAL ? COMFORTABLE_ASIDE
                                                  : COMFORTABLE_NAME;
        if (!c->hidden)
            total +=
                GAP + (comfortable && c->flags & COLUMN_TEXT ? MIN(c->width, enough) : c->width);
    }
    return (int)MIN(total, INT32_MAX);
}

static void abbreviate_columns(struct grid *g, int width, unsigned spared)
{
    for (size_t i = g->columns.count; i-- && total_width(g, true) > width;)
        if (!(g->columns.items[i].flags & spared)) {
            g->columns.items[i].brief = true;
            measure(g, &g->columns.items[i]);
        }
}

static void shorten_texts(struct grid *g, int width, int least_aside, int least_name)
{
    for (size_t i = g->columns.count; i--;) {
        struct grid_column *c = &g->columns.items[i];
        int excess = total_width(g, false) - width;
        int least = c->flags & COLUMN_OPTIONAL ? least_aside : least_name;
        if (excess > 0 && c->flags & COLUMN_TEXT)
            c->width = MAX(c->width - excess, MIN(c->width, least));
    }
}

static void drop_columns(struct grid *g, int width, unsigned kind)
{
    for (size_t i = g->columns.count; i-- && total_width(g, true) > width;)
        if (g->columns.items[i].flags & kind)
            g->columns.items[i].hidden = true;
}

static void measure_in_full(struct grid *g)
{
    for (size_t i = 0; i < g->columns.count; i++) {
        g->columns.items[i].brief = false;
        measure(g, &g->columns.items[i]);
    }
}

/* What the names need, so that each keeps the function's own. */
static int columns_for_own_names(const struct grid *g)
{
    int needed = 0;
    for (size_t i = 0; i < MIN(g->cells.count, FIRST_ROWS * g->columns.count); i++) {
        if (g->columns.items[i % g->columns.count].flags != COLUMN_NAME)
            continue;
        int least = shorten_least_columns(cell_text(g, i));
        needed = least <= LONGEST_KEPT_NAME ? MAX(needed, least) : needed;
    }
    return needed;
}

static int width_beside_names(const struct grid *g)
{
    int width = total_width(g, false);
    for (size_t i = 0; i < g->columns.count; i++)
        width -= g->columns.items[i].flags == COLUMN_NAME ? g->columns.items[i].width : 0;
    return width;
}

static void drop_columns_beside_names(struct grid *g, int room, unsigned kind)
{
    for (size_t i = g->columns.count; i-- && width_beside_names(g) > room;)
        g->columns.items[i].hidden |= (g->columns.items[i].flags & kind) != 0;
}

static void make_room_for_names(struct grid *g, int width)
{
    int needed = columns_for_own_names(g), room = width - needed;
    if (!needed)
        return;
    drop_columns_beside_names(g, room, COLUMN_SPARE | COLUMN_OPTIONAL);
    for (size_t i = g->columns.count; i-- && width_beside_names(g) > room;)
        if (!(g->columns.items[i].flags & COLUMN_TEXT)) {
            g->columns.items[i].brief = true;
            measure(g, &g->columns.items[i]);
        }
    drop_columns_beside_names(g, room, COLUMN_YIELDING);
}

static void fit(struct grid *g, int width)
{
    measure_in_full(g);
    if (total_width(g, false) <= width)
        return;
    drop_columns(g, width, COLUMN_SPARE);
    abbreviate_columns(g, width, COLUMN_TEXT | COLUMN_EXACT);
    drop_columns(g, width, COLUMN_OPTIONAL);
    measure_in_full(g); /* what was dropped may have made room */
    abbreviate_columns(g, width, COLUMN_TEXT | COLUMN_EXACT);
    abbreviate_columns(g, width + EXACTNESS_WORTH, COLUMN_TEXT);
    shorten_texts(g, width, COMFORTABLE_ASIDE, INT32_MAX);
    make_room_for_names(g, width);
    shorten_texts(g, width, COMFORTABLE_ASIDE, COMFORTABLE_NAME);
    shorten_texts(g, width, SHORTEST_TEXT, SHORTEST_TEXT);
}

/* Blanks are owed until more text comes, so that no line ends with them. */
static void print_cell(FILE *out, const struct grid_column *c, const char *text, enum style style,
                       int *owed)
{
    if (c->hidden)
        return;
    char *fitted = is_code(c) ? terminal_clip(text, c->width) : shorten_name(text, c->width);
    int used = terminal_columns(fitted), spare = c->width - used;
    /* One very long name must not push the next column of every row far to the right. */
    if (c->flags & COLUMN_TEXT)
        spare = MAX(MIN(c->width, WIDEST_PADDING) - used, 0);
    else
        *owed += spare;
    if (used) {
        fprintf(out, "%*s%s%s%s", *owed, "", style ? terminal_style(out, style) : "", fitted,
                style ? terminal_style(out, STYLE_PLAIN) : "");
        *owed = 0;
    }
    *owed += GAP + (c->flags & COLUMN_TEXT ? spare : 0);
    free(fitted);
}

static void clear(struct grid *g)
{
    for (size_t i = 0; i < g->columns.count; i++)
        free(g->columns.items[i].title);
    for (size_t i = 0; i < g->cells.count; i++) {
        free(g->cells.items[i].text);
        free(g->cells.items[i].brief);
    }
    vector_free(&g->columns);
    vector_free(&g->cells);
}

void grid_print_within(struct grid *g, FILE *out, int width)
{
    fit(g, width);
    size_t count = g->columns.count;
    int owed = 0;
    for (size_t i = 0; g->cells.count && i < count + g->cells.count; i++) {
        const struct grid_column *c = &g->columns.items[i % count];
        if (i < count)
            print_cell(out, c, c->title, STYLE_BOLD, &owed);
        else
            print_cell(out, c, cell_text(g, i - count), g->cells.items[i - count].style, &owed);
        if (i % count == count - 1) {
            fputc('\n', out);
            owed = 0;
        }
    }
    clear(g);
}

void grid_print(struct grid *g, FILE *out)
{
    grid_print_within(g, out, terminal_width(out));
}

void markdown_print(FILE *out, const char *text)
{
    char *safe = terminal_fit(text, TERMINAL_UNLIMITED);
    for (const char *at = safe; *at; at++) {
        if (strchr("\\`*_[]<>|&~$@#!", *at))
            fputc('\\', out);
        fputc(*at, out);
    }
    free(safe);
}

static void print_markdown_row(const struct grid *g, FILE *out, size_t row)
{
    for (size_t i = 0; i < g->columns.count; i++) {
        const struct grid_column *c = &g->columns.items[i];
        if (c->hidden)
            continue;
        fputs("| ", out);
        if (row == 1)
            fputs(c->flags & COLUMN_TEXT ? ":--" : "--:", out);
        else
            markdown_print(out, row ? cell_text(g, (row - 2) * g->columns.count + i) : c->title);
        fputc(' ', out);
    }
    fputs("|\n", out);
}

void grid_print_markdown(struct grid *g, FILE *out)
{
    fit(g, INT32_MAX / 2);
    for (size_t row = 0; g->cells.count && row < 2 + g->cells.count / g->columns.count; row++)
        print_markdown_row(g, out, row);
    clear(g);
}
