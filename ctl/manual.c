/* manual.c - `livegrind manual`: the catalog of commands as manual pages, in roff. */
#include <ctype.h>
#include <string.h>

#include "ctl/catalog.h"
#include "ctl/help.h"

static const struct help_term environment[] = {
    { "LIVEGRIND_HOME",
      "A folder for a private daemon: its socket, database, spool and livegrind.conf." },
    { "LIVEGRIND_HUB, LIVEGRIND_TOKEN",
      "The hub that reading commands use, and the token for it." },
    { "LIVEGRIND_OPTS", "The options of a process that starts with LD_PRELOAD=liblivegrind.so." },
    { "NO_COLOR", "Turns colour off. It is used only on a terminal." },
    { "COLUMNS",
      "The width that tables must fit. Without it and without a terminal, nothing is shortened." },
    { 0 },
};

static const struct help_term statuses[] = {
    { "0", "Success. For run, the status is the program's own." },
    { "1", "Failure." },
    { "2", "A mistake on the command line." },
    { "3", "diff found growth above --fail-above." },
    { 0 },
};

/* Prints text as a line of roff, in which `newline` stands for each of its own. */
static void print_text(const char *text, const char *newline)
{
    fputs("\\&", stdout);
    for (; *text; text++)
        if (*text == '\n')
            printf("%s\\&", newline);
        else if (*text == '|') /* a long list of choices may break here */
            fputs("|\\:", stdout);
        else if (strchr("-\\'~", *text))
            fputs(*text == '-'    ? "\\-"
                  : *text == '\\' ? "\\e"
                  : *text == '~'  ? "\\(ti"
                                  : "\\(aq",
                  stdout);
        else
            putchar(*text);
    putchar('\n');
}

static void print_item(const char *term, const char *meaning)
{
    fputs(".TP\n.B ", stdout);
    print_text(term, " ");
    print_text(meaning, " ");
}

static void print_terms(const char *title, const struct help_term *terms, const char *used_in)
{
    for (const struct help_term *t = terms; t->name; t++) {
        if (used_in && !strstr(used_in, t->name))
            continue;
        if (title)
            printf(".SH %s\n", title);
        title = NULL;
        print_item(t->name, t->meaning);
    }
}

static void print_head(const char *name, const char *summary)
{
    fputs(".TH ", stdout);
    for (const char *at = name; *at; at++)
        putchar(toupper((unsigned char)*at));
    printf(" 1 \"\" \"livegrind %s\" \"User Commands\"\n.nh\n.ad l\n.SH NAME\n%s \\- ",
           LIVEGRIND_VERSION, name);
    print_text(summary, " ");
}

static void print_examples(const char *examples)
{
    fputs(".SH EXAMPLES\n.nf\n", stdout);
    print_text(examples, "\n");
    fputs(".fi\n", stdout);
}

static void print_command(const struct command *c)
{
    const char *operands = c->operands ? c->operands : "";
    char *name = xasprintf("livegrind-%s", c->name);
    char *usage = xasprintf("livegrind %s [OPTIONS] %s", c->name, operands);
    char *sentence = xasprintf("%c%s.", toupper((unsigned char)c->summary[0]), c->summary + 1);
    print_head(name, c->summary);
    fputs(".SH SYNOPSIS\n", stdout);
    print_text(usage, " ");
    fputs(".SH DESCRIPTION\n", stdout);
    print_text(sentence, " ");
    if (c->description)
        print_text(c->description, "\n.PP\n");
    print_terms("OPERANDS", help_terms, operands);
    fputs(".SH OPTIONS\n", stdout);
    for (const struct flag_group *g = command_groups(c); g->flags; g++) {
        if (g->title)
            printf(".SS %s\n", g->title);
        for (const struct flag *f = g->flags; f->name; f++) {
            char *flag = help_flag_usage(f);
            if (f->help)
                print_item(flag, f->help);
            free(flag);
        }
    }
    if (c->examples)
        print_examples(c->examples);
    fputs(".SH SEE ALSO\n.BR livegrind (1)\n", stdout);
    free(sentence);
    free(usage);
    free(name);
}

static void print_overview(void)
{
    print_head("livegrind", "Callgrind and Cachegrind for a process that is already running");
    fputs(".SH SYNOPSIS\nlivegrind COMMAND [OPTIONS]\n.SH DESCRIPTION\n", stdout);
    print_text(
        "livegrind attaches to a process, counts its instructions and calls exactly, and lets "
        "it go back to native speed. Every profile is kept in a history that can be searched "
        "and compared.\nEach command has a page of its own, such as livegrind-report(1). An "
        "option's value follows a space or an equals sign. Whatever prints data takes --json.",
        "\n.PP\n");
    fputs(".SH COMMANDS\n", stdout);
    for (const struct catalog_entry *entry = catalog; catalog_has(entry); entry++) {
        const struct command *c = entry->command;
        char *usage = c ? xasprintf("%s %s", c->name, c->operands ? c->operands : "") : NULL;
        if (c)
            print_item(usage, c->summary);
        else
            printf(".SS %s\n", entry->section);
        free(usage);
    }
    print_terms("OPERANDS", help_terms, NULL);
    print_terms("EXIT STATUS", statuses, NULL);
    print_terms("ENVIRONMENT", environment, NULL);
    print_examples(
        "livegrind attach 4242 --for 10s\nlivegrind run ./server --port 8080\n"
        "livegrind annotate last handle_request\nlivegrind diff last~1 last --per handle_request");
    fputs(".SH SEE ALSO\n.BR valgrind (1),\n.BR perf (1)\n", stdout);
}

struct settings {
    bool list;
};

static const struct flag flags[] = {
    FLAG("list", NULL, "name the commands that have a page", flag_bool, struct settings, list),
    { 0 },
};

static int run(struct invocation *call, struct error *err)
{
    struct settings s = { 0 };
    const struct command *command;
    int rc = command_parse(call, &s, err);
    if (rc < 0)
        return rc;
    if (s.list) {
        for (const struct catalog_entry *entry = catalog; catalog_has(entry); entry++) {
            if (entry->command && entry->command->name[0] != '-')
                puts(entry->command->name);
        }
    } else if (!call->operands.count) {
        print_overview();
    } else if ((rc = catalog_find(call->operands.items[0], &command, err)) == 0) {
        print_command(command);
    }
    return rc;
}

const struct command command_manual = {
    .name = "manual",
    .operands = "[COMMAND]",
    .summary = "print a manual page, in roff",
    .examples = "livegrind manual report | man -l -",
    .groups = (const struct flag_group[]){ { NULL, flags, 0 }, { 0 } },
    .max_operands = 1,
    .run = run,
};
