/* main.c - `livegrind`: runs the quick commands itself, and hands every other command line to
 * `livegrind-tools`, which lies beside it. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "ctl/command.h"
#include "schema/protocol/paths.h"

#define SECTION(title)
#define TOOL(name)
#define QUICK(name) extern const struct command command_##name;
#include "ctl/commands.def"
#undef QUICK

static const struct command *const commands[] = {
#define QUICK(name) &command_##name,
#include "ctl/commands.def"
    NULL,
};

static int execute_tools(char **argv)
{
    char tools[PATH_MAX];
    struct error err;
    if (paths_sibling("livegrind-tools", tools, &err) == 0) {
        execv(tools, argv);
        error_format(&err, errno, "cannot start %s: %m; install livegrind again", tools);
    }
    return command_fail(NULL, &err);
}

int main(int argc, char **argv)
{
    if (argc == 2 && (!strcmp(argv[1], "--version") || !strcmp(argv[1], "-V")))
        return puts("livegrind " LIVEGRIND_VERSION) < 0;
    for (const struct command *const *c = commands; argc > 1 && *c; c++)
        if (strcmp((*c)->name, argv[1]) == 0)
            return command_run(*c, argv + 2);
    return execute_tools(argv);
}
