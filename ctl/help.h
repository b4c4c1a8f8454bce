/* help.h - a command's description as text for a terminal. */
#ifndef CTL_HELP_H
#define CTL_HELP_H

#include <stdio.h>

#include "ctl/command.h"

/* What the operands that many commands share may be. Ends with a row of zeroes. */
extern const struct help_term {
    const char *name, *meaning;
} help_terms[];

/* The command's own groups and the general options. Valid until the next call. */
const struct flag_group *command_groups(const struct command *command);

/* "-o, --output FILE". The caller frees it. */
char *help_flag_usage(const struct flag *flag);
void help_print_heading(FILE *out, const char *title);
/* A term, and its meaning wrapped from `column` on. */
void help_print_item(FILE *out, const char *term, int column, const char *meaning);
void help_print_command(FILE *out, const struct command *command);

#endif
