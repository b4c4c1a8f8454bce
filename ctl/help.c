/* help.c - lays out the help of one command. */
#include "ctl/help.h"

#include <ctype.h>
#include <string.h>

#include "ctl/terminal.h"

enum { FLAG_HELP_COLUMN = 30 };

const struct help_term help_terms[] = {
    { "TARGET", "a pid, a service name, a systemd unit or cgroup:PATH" },
    { "PROFILE", "an id or its prefix, last, last~N, a file, or a selector such as "
                 "service=cache,version=7.2,since=2h, which sums the profiles that match" },
    { "FUNCTION", "a name, a part of one that fits no other, or a pattern with * and ?; "
                  "OBJECT:NAME or FILE:NAME chooses among namesakes" },
    { 0 },
};

char *help_flag_usage(const struct flag *f)
{
    char letter[] = { '-', f->letter, ',', ' ', 0 };
    const char *before = f->letter ? letter : "";
    if (!f->value)
        return xasprintf("%s--%s", before, f->name);
    return xasprintf(f->implied ? "%s--%s[=%s]" : "%s--%s %s", before, f->name, f->value);
}

void help_print_heading(FILE *out, const char *title)
{
    fprintf(out, "\n%s%s:%s\n", terminal_style(out, STYLE_BOLD), title,
            terminal_style(out, STYLE_PLAIN));
}

void help_print_item(FILE *out, const char *term, int column, const char *meaning)
{
    int used = fprintf(out, "  %s", term);
    if (used + 1 > column) {
        fputc('\n', out);
        used = 0;
    }
    fprintf(out, "%*s", column - used, "");
    terminal_paragraph(out, column, column, meaning);
}

static void print_group(FILE *out, const struct flag_group *group)
{
    help_print_heading(out, group->title ? group->title : "Options");
    for (const struct flag *f = group->flags; f->name; f++) {
        char *usage = help_flag_usage(f);
        if (f->help)
            help_print_item(out, usage, FLAG_HELP_COLUMN, f->help);
        free(usage);
    }
}

static void print_examples(FILE *out, const char *examples)
{
    help_print_heading(out, "Examples");
    while (*examples) {
        size_t length = strcspn(examples, "\n");
        fprintf(out, "  %.*s\n", (int)length, examples);
        examples += length + (examples[length] != 0);
    }
}

void help_print_command(FILE *out, const struct command *c)
{
    const char *operands = c->operands ? c->operands : "";
    fprintf(out, "Usage: livegrind %s [OPTIONS] %s\n\n%c%s.\n", c->name, operands,
            toupper((unsigned char)c->summary[0]), c->summary + 1);
    if (c->description) {
        fputc('\n', out);
        terminal_paragraph(out, 0, 0, c->description);
    }
    bool headed = false;
    for (const struct help_term *t = help_terms; t->name; t++) {
        if (!strstr(operands, t->name))
            continue;
        if (!headed)
            help_print_heading(out, "Operands");
        headed = true;
        help_print_item(out, t->name, 12, t->meaning);
    }
    for (const struct flag_group *g = command_groups(c); g->flags; g++)
        print_group(out, g);
    if (c->examples)
        print_examples(out, c->examples);
}
