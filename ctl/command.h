/* command.h - one command of `livegrind`. The same description dispatches it and yields its help,
 * its section of the manual and its shell completion. Define `const struct command command_NAME`
 * beside its code, and add NAME to ctl/commands.def. */
#ifndef CTL_COMMAND_H
#define CTL_COMMAND_H

#include <limits.h>

#include "common/flags.h"

enum { EXIT_USAGE = 2, EXIT_ABOVE_THRESHOLD = 3 };
enum { OPERANDS_ANY = INT_MAX };

struct invocation {
    const struct command *command;
    char **words; /* all that follows the command's name, as typed, up to a NULL */
    /* Filled by command_parse(). The operands end with a NULL, and are freed for the command. */
    word_list operands;
    bool json;
};

struct command {
    const char *name;
    const char *operands;    /* "PROFILE [FUNCTION|FILE]" */
    const char *summary;     /* under 60 letters, in lower case, without a full stop */
    const char *description; /* optional sentences; "\n" starts a paragraph; wrapped when shown */
    const char *examples;    /* optional command lines, one to a line */
    const struct flag_group *groups;
    int min_operands, max_operands;
    bool json;            /* it takes --json */
    bool stop_at_operand; /* the first operand starts another program's command line */
    /* Returns the exit status, or -errno with err filled, which is printed and gives status 1
     * (ERROR_USAGE: 2). */
    int (*run)(struct invocation *call, struct error *err);
};

/* The first thing that run() does, once it has put defaults in its settings (NULL without groups).
 * Checks the number of operands. On --help it prints the help and exits. */
int command_parse(struct invocation *call, void *settings, struct error *err);

/* For the programs' main(). */
int command_run(const struct command *command, char **words);
/* Prints the error, and returns the exit status that goes with it. `command` may be NULL. */
int command_fail(const struct command *command, const struct error *err);

#endif
