/* tools.c - `livegrind-tools`: every command, with all the libraries that they need. */
#include <stdio.h>
#include <string.h>

#include "ctl/catalog.h"

#define SECTION(title)
#define QUICK(name) extern const struct command command_##name;
#define TOOL QUICK
#include "ctl/commands.def"
#undef SECTION
#undef QUICK

const struct catalog_entry catalog[] = {
#define SECTION(title) { .section = (title) },
#define QUICK(name) { .command = &command_##name },
#include "ctl/commands.def"
    { 0 },
};

/* People write `livegrind --json status` too. Returns the place of the command's name. */
static int skip_leading_options(int argc, char **argv)
{
    int at = 1;
    while (at < argc - 1) {
        if (!strcmp(argv[at], "--json") || !strncmp(argv[at], "--hub=", strlen("--hub=")))
            at += 1;
        else if (!strcmp(argv[at], "--hub") && at < argc - 2)
            at += 2;
        else
            break;
    }
    return at;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        catalog_print(stderr);
        return EXIT_USAGE;
    }
    int at = skip_leading_options(argc, argv);
    const char *name = argv[at];
    if (!strcmp(name, "--version") || !strcmp(name, "version"))
        return puts("livegrind " LIVEGRIND_VERSION) < 0;
    if (!strcmp(name, "--help") || !strcmp(name, "-h"))
        name = "help";
    const struct command *command;
    struct error err;
    if (catalog_find(name, &command, &err) < 0)
        return command_fail(NULL, &err);
    memmove(argv + 2, argv + 1, (at - 1) * sizeof *argv);
    return command_run(command, argv + 2);
}
