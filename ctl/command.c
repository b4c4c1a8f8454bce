/* command.c - what every command shares: --help, --json, operand counts and exit statuses. */
#include "ctl/command.h"

#include <stdio.h>
#include <string.h>

#include "ctl/help.h"
#include "ctl/terminal.h"

enum { MAX_GROUPS = 16 };

static struct {
    bool help, json;
} shared;

static int set_help(void *field, const char *text, struct error *err)
{
    (void)field;
    return flag_bool(&shared.help, text, err);
}

static int set_json(void *field, const char *text, struct error *err)
{
    (void)field;
    return flag_bool(&shared.json, text, err);
}

static const struct flag shared_flags[] = {
    { .name = "json", .help = "print JSON", .parse = set_json },
    { .name = "help", .help = "show this help", .parse = set_help, .letter = 'h' },
    { 0 },
};

const struct flag_group *command_groups(const struct command *command)
{
    static struct flag_group groups[MAX_GROUPS + 2];
    size_t count = 0;
    for (; command->groups && command->groups[count].flags && count < MAX_GROUPS; count++)
        groups[count] = command->groups[count];
    groups[count] =
        (struct flag_group){ count ? "General" : NULL, shared_flags + !command->json, 0 };
    groups[count + 1] = (struct flag_group){ 0 };
    return groups;
}

static int check_operands(const struct invocation *call, struct error *err)
{
    const struct command *c = call->command;
    const char *operands = c->operands ? c->operands : "";
    if (call->operands.count < (size_t)c->min_operands)
        return error_set(err, ERROR_USAGE, "%s needs %s", c->name, operands);
    if (call->operands.count > (size_t)c->max_operands)
        return error_set(err, ERROR_USAGE, "unexpected '%s'; %s takes %s",
                         call->operands.items[c->max_operands], c->name,
                         *operands ? operands : "only options");
    return 0;
}

int command_parse(struct invocation *call, void *settings, struct error *err)
{
    const struct command *c = call->command;
    int rc = flags_parse(command_groups(c), settings ? settings : &shared, call->words,
                         c->stop_at_operand, &call->operands, err);
    if (shared.help) {
        help_print_command(stdout, c);
        exit(EXIT_SUCCESS);
    }
    call->json = shared.json;
    return rc < 0 ? rc : check_operands(call, err);
}

int command_fail(const struct command *command, const struct error *err)
{
    fflush(stdout);
    if (err->code != ERROR_USAGE) {
        terminal_message("%s", err->message);
        return EXIT_FAILURE;
    }
    terminal_message("%s (see 'livegrind %s%s--help')", err->message, command ? command->name : "",
                     command ? " " : "");
    return EXIT_USAGE;
}

int command_run(const struct command *command, char **words)
{
    struct invocation call = { .command = command, .words = words };
    struct error err = { 0 };
    int rc = command->run(&call, &err);
    vector_free(&call.operands);
    if (rc >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        rc = error_set(&err, EIO, "cannot write the output: %m");
    return rc < 0 ? command_fail(command, &err) : rc;
}
