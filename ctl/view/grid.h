/* grid.h - a table that fits the terminal. When it is too wide, numbers are abbreviated, then
 * optional columns are left out, both from the right; then names are shortened. */
#ifndef CTL_VIEW_GRID_H
#define CTL_VIEW_GRID_H

#include "common/memory.h"
#include "ctl/terminal.h"

enum column_flag {
    COLUMN_NUMBER = 0,
    COLUMN_TEXT = 1 << 0,               /* aligned left, and may be shortened */
    COLUMN_OPTIONAL = 1 << 1,           /* may be left out */
    COLUMN_SPARE = 1 << 2,              /* left out before anything is abbreviated */
    COLUMN_EXACT = 1 << 3,              /* abbreviated only as a last resort */
    COLUMN_NAME = 1 << 6 | COLUMN_TEXT, /* of functions */
    COLUMN_YIELDING = 1 << 5,           /* left out if a function's own name would be cut */
    COLUMN_CODE = 1 << 4 | COLUMN_TEXT, /* wants more room, and loses its end */
};

struct grid_column {
    char *title;
    unsigned flags;
    int width;
    bool brief, hidden;
};

struct grid_cell {
    char *text, *brief; /* NULL for an empty cell, and where there is no shorter form */
    enum style style;
};

/* All zeroes is the empty grid. Add the columns, then the cells row by row. Texts are copied, and
 * may be untrusted. A column with no text in any row is not shown. */
struct grid {
    VECTOR(struct grid_column) columns;
    VECTOR(struct grid_cell) cells;
};

__attribute__((format(printf, 3, 4))) void grid_column(struct grid *g, unsigned flags,
                                                       const char *format, ...);
__attribute__((format(printf, 2, 3))) void grid_text(struct grid *g, const char *format, ...);
void grid_skip(struct grid *g, size_t cells);
void grid_count(struct grid *g, int64_t count);
/* "3/10", or where that does not fit the first count alone. */
void grid_fraction(struct grid *g, int64_t count, int64_t whole);
void grid_amount(struct grid *g, double amount);
/* Puts a plus in front of the last cell. */
void grid_plus(struct grid *g);
/* Styles the last cell. */
void grid_style(struct grid *g, enum style style);

/* These print the titles and the rows, and empty the grid. */
void grid_print(struct grid *g, FILE *out);
void grid_print_within(struct grid *g, FILE *out, int width);
void grid_print_markdown(struct grid *g, FILE *out);

/* Prints untrusted text so that Markdown shows it as it is. */
void markdown_print(FILE *out, const char *text);

#endif
