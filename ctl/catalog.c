/* catalog.c - finds commands by name, and lists them. */
#include "ctl/catalog.h"

#include <string.h>

#include "ctl/help.h"
#include "ctl/terminal.h"

enum { NEAR_MISS = 2, SUMMARY_COLUMN = 32 };

int catalog_find(const char *name, const struct command **out, struct error *err)
{
    const char *nearest = NULL;
    unsigned best = NEAR_MISS + 1;
    for (const struct catalog_entry *entry = catalog; catalog_has(entry); entry++) {
        const struct command *c = entry->command;
        if (c && strcmp(c->name, name) == 0) {
            *out = c;
            return 0;
        }
        if (c && flags_distance(name, c->name) < best) {
            best = flags_distance(name, c->name);
            nearest = c->name;
        }
    }
    if (name[0] == '-')
        return error_set(err, ERROR_USAGE, "unknown option '%s'; options follow the command", name);
    if (nearest)
        return error_set(err, ERROR_USAGE, "unknown command '%s'; did you mean %s?", name, nearest);
    return error_set(err, ERROR_USAGE, "unknown command '%s'", name);
}

void catalog_print(FILE *out)
{
    fputs("livegrind: Callgrind and Cachegrind for a process that is already running.\n\n"
          "Usage: livegrind COMMAND [OPTIONS]\n",
          out);
    for (const struct catalog_entry *entry = catalog; catalog_has(entry); entry++) {
        const struct command *c = entry->command;
        if (!c) {
            help_print_heading(out, entry->section);
            continue;
        }
        char *usage = xasprintf("%s %s", c->name, c->operands ? c->operands : "");
        help_print_item(out, usage, SUMMARY_COLUMN, c->summary);
        free(usage);
    }
    help_print_heading(out, "Operands");
    for (const struct help_term *t = help_terms; t->name; t++)
        help_print_item(out, t->name, 12, t->meaning);
    fputc('\n', out);
    terminal_paragraph(out, 0, 0,
                       "'livegrind COMMAND --help' lists a command's options; whatever prints data "
                       "takes --json. 'livegrind --version' prints the version. Start with: "
                       "livegrind attach PID --for 10s");
}

static int run_help(struct invocation *call, struct error *err)
{
    const struct command *command;
    int rc = command_parse(call, NULL, err);
    if (rc < 0)
        return rc;
    if (!call->operands.count)
        catalog_print(stdout);
    else if ((rc = catalog_find(call->operands.items[0], &command, err)) == 0)
        help_print_command(stdout, command);
    return rc;
}

const struct command command_help = {
    .name = "help",
    .operands = "[COMMAND]",
    .summary = "list the commands, or explain one",
    .max_operands = 1,
    .run = run_help,
};
