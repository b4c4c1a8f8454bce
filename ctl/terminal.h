/* terminal.h - writing for people: width, colour, untrusted text, numbers and progress. */
#ifndef CTL_TERMINAL_H
#define CTL_TERMINAL_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "common/numbers.h"

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_RED, STYLE_GREEN, STYLE_YELLOW, STYLE_CYAN };
enum { TERMINAL_UNLIMITED = 1 << 20 };

/* COLUMNS if it is set, else the terminal's width, else TERMINAL_UNLIMITED: pipes get whole names.
 */
int terminal_width(FILE *out);
/* The sequence that starts a style; "" unless `out` is a terminal and NO_COLOR is unset or empty.
 */
const char *terminal_style(FILE *out, enum style style);

/* A copy of untrusted text that cannot steer a terminal: control characters and broken UTF-8
 * become \xNN. Text wider than `columns` loses its middle to "...". The caller frees it. */
char *terminal_fit(const char *text, int columns);
/* The same, but it loses its end. */
char *terminal_clip(const char *text, int columns);
/* Prints terminal_fit(text, columns), and returns the columns that it took. */
int terminal_print(FILE *out, const char *text, int columns);
/* The columns that untrusted text takes when it is printed whole. */
int terminal_columns(const char *text);
/* Wraps trusted or fitted text, and ends the line. The cursor is at `column`; later lines start
 * at `indent`. Each "\n" in it starts a new paragraph. */
void terminal_paragraph(FILE *out, int column, int indent, const char *text);
/* How many lines that takes for a paragraph of untrusted text that starts at the margin. */
int terminal_paragraph_lines(FILE *out, const char *text);

/* "livegrind: ..." on stderr, as one line. The arguments may be untrusted. */
__attribute__((format(printf, 1, 2))) void terminal_message(const char *format, ...);

/* Says on stderr, if that is a terminal, what is being done, once it has taken half a second,
 * and for how long. Print nothing until progress_end(), which wipes the line and may be repeated.
 */
void progress_begin(const char *what);
void progress_end(void);

#endif
