/* gdb.c - `livegrind gdb`: runs gdb with a connection to the target's agent. */
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctl/command.h"
#include "ctl/control/target.h"
#include "schema/protocol/gdb.h"

struct settings {
    bool relay;
};

static int find_process(const char *name, pid_t *pid, struct error *err)
{
    *pid = target_pid(name);
    if (*pid)
        return 0;
    cJSON *records;
    int rc = target_list(name, &records, err);
    if (rc < 0)
        return rc;
    rc = target_resolve(name, records, pid, NULL, err);
    cJSON_Delete(records);
    return rc;
}

static int attach_without_counting(const char *name, struct error *err)
{
    struct options options;
    options_init(&options);
    int rc = options_parse_text(&options, "--instr-atstart=no", err);
    if (rc == 0)
        rc = target_on(name, &options, false, NULL, NULL, err);
    options_free(&options);
    return rc;
}

/* As system() does, leaves the terminal's signals to the child. */
static int run_to_end(char **words, struct error *err)
{
    posix_spawnattr_t attributes;
    sigset_t signals, none;
    sigemptyset(&none);
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGQUIT);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    pid_t child;
    int status = 0, cause = posix_spawnp(&child, words[0], NULL, &attributes, words, environ);
    posix_spawnattr_destroy(&attributes);
    if (cause)
        return error_set(err, cause, "cannot run gdb: %s; install the package gdb",
                         strerror(cause));
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

/* Everything is named through /proc, which is right for a container and for a replaced binary, and
 * needs no quoting for gdb or its shell. */
static int run_gdb(pid_t pid, char *const *arguments, struct error *err)
{
    char root[48], program[48], connect[80];
    snprintf(root, sizeof(root), "set sysroot /proc/%d/root", pid);
    snprintf(program, sizeof(program), "/proc/%d/exe", pid);
    snprintf(connect, sizeof(connect), "target remote | /proc/%d/exe gdb --relay %d", getpid(),
             pid);
    char *const own[] = { "gdb", "-q", "-iex", root, program, "-ex", connect };

    word_list words = { 0 };
    for (size_t i = 0; i < COUNT_OF(own); i++)
        vector_push(&words, own[i]);
    do
        vector_push(&words, *arguments);
    while (*arguments++);
    int rc = run_to_end(words.items, err);
    vector_free(&words);
    return rc;
}

static int run(struct invocation *call, struct error *err)
{
    struct settings settings = { 0 };
    pid_t pid = 0;
    int rc = command_parse(call, &settings, err);
    if (rc < 0)
        return rc;
    const char *name = call->operands.items[0];
    rc = find_process(name, &pid, err);
    bool attaches = rc == 0 && !gdb_find_agent(pid);
    if (attaches)
        rc = attach_without_counting(name, err);
    if (rc < 0)
        return rc;

    rc = settings.relay ? gdb_relay(pid, err) : run_gdb(pid, call->operands.items + 1, err);
    if (attaches) {
        struct error ended; /* with the process, perhaps */
        target_call(name, "detach", NULL, NULL, NULL, &ended);
    }
    return rc;
}

static const struct flag flags[] = {
    FLAG("relay", NULL, "be the COMMAND of gdb's own 'target remote | COMMAND'", flag_bool,
         struct settings, relay),
    { 0 },
};

const struct command command_gdb = {
    .name = "gdb",
    .operands = "TARGET [GDB-ARGUMENT...]",
    .summary = "debug a target, and switch counting at its breakpoints",
    .description =
        "Halts the process and starts gdb on it. At any stop, 'monitor instrumentation on', "
        "'monitor dump' and the other monitor commands work. When gdb quits or is killed, the "
        "program runs on.\n"
        "A process without an agent gets one, with counting off, for as long as gdb runs; what "
        "was counted and not dumped is dumped at the end.",
    .examples = "livegrind gdb 4242\n"
                "livegrind gdb cache -ex 'break processCommand' -ex continue",
    .groups = (const struct flag_group[]){ { "Options", flags, 0 }, { 0 } },
    .min_operands = 1,
    .max_operands = OPERANDS_ANY,
    .stop_at_operand = true,
    .run = run,
};
