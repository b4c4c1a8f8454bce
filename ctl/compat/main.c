/* main.c - picks the program by the name that this executable was started by. */
#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

#include "common/flags.h"
#include "ctl/compat/compat.h"
#include "ctl/terminal.h"
#include "schema/formats/valgrind.h"

static const struct program {
    const char *name;
    compat_main *main;
} programs[] = {
    { "valgrind", valgrind_main },
    { "vgdb", vgdb_main },
    { "callgrind_control", callgrind_control_main },
    { "callgrind_annotate", callgrind_annotate_main },
    { "cg_annotate", cg_annotate_main },
    { "cg_merge", cg_merge_main },
    { "cg_diff", cg_diff_main },
};

static const struct program *running;

const char *compat_value(const char *word, const char *name)
{
    size_t length = strlen(name);
    return strncmp(word, name, length) == 0 && word[length] == '=' ? word + length + 1 : NULL;
}

void compat_answer_general(const char *word, const char *help)
{
    if (strcmp(word, "-h") == 0 || strcmp(word, "--help") == 0)
        fputs(help, stdout);
    else if (strcmp(word, "--version") == 0)
        printf("%s-%s.livegrind\n", running->name, VALGRIND_VERSION);
    else
        return;
    exit(0);
}

void compat_complain(const struct error *err)
{
    char *message = terminal_fit(err->message, TERMINAL_UNLIMITED);
    fflush(stdout);
    fprintf(stderr, "%s: %s\n", running->name, message);
    if (err->code == ERROR_USAGE)
        fprintf(stderr, "%s: Use --help for more information.\n", running->name);
    free(message);
}

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 0 && i < COUNT_OF(programs) && !running; i++)
        if (strncmp(basename(argv[0]), programs[i].name, strlen(programs[i].name)) == 0)
            running = &programs[i];
    if (!running) {
        terminal_message("this program is started through links named valgrind, vgdb, "
                         "callgrind_control, callgrind_annotate, cg_annotate, cg_merge or cg_diff");
        return 2;
    }
    setlocale(LC_CTYPE, "C.UTF-8");
    struct error err = { 0 };
    int status = running->main(argv, &err);
    if (status >= 0 && (fflush(stdout) != 0 || ferror(stdout)))
        status = error_set(&err, errno, "cannot write to standard output: %m");
    if (status < 0)
        compat_complain(&err);
    return status < 0 ? EXIT_FAILURE : status;
}
