/* web.c - `livegrind web`. The viewer and its libraries are in a program of their own. */
#include <unistd.h>

#include "ctl/command.h"
#include "schema/options/web_options.h"
#include "schema/protocol/paths.h"

static int run_web(struct invocation *call, struct error *err)
{
    struct web_options options = { 0 };
    char program[PATH_MAX];
    int rc = command_parse(call, &options, err) ?: paths_sibling("livegrind-web", program, err);
    vector_free(&options.search.folders);
    vector_free(&options.search.substitutions);
    if (rc < 0)
        return rc;

    word_list argv = { 0 };
    vector_push(&argv, program);
    for (char **word = call->words; *word; word++)
        vector_push(&argv, *word);
    vector_push(&argv, NULL);
    execv(program, argv.items);
    rc = error_set(err, errno, "cannot run %s: %m", program);
    vector_free(&argv);
    return rc;
}

const struct command command_web = {
    .name = "web",
    .operands = "[PROFILE...]",
    .summary = "browse profiles, history and targets in a browser",
    .description = "Serves the viewer on 127.0.0.1 until Ctrl-C, prints its address, and opens "
                   "that in $BROWSER or the desktop's browser. The address holds a token, without "
                   "which nothing is served.\n"
                   "With one PROFILE the viewer opens on it, with two on their difference, and "
                   "with none on the history. A file needs no daemon.",
    .examples = "livegrind web last\n"
                "livegrind web callgrind.out.1234\n"
                "livegrind web service=cache,version=7.0 service=cache,version=7.2",
    .groups = (const struct flag_group[]){ { .flags = web_flags }, { 0 } },
    .max_operands = OPERANDS_ANY,
    .json = true,
    .run = run_web,
};
