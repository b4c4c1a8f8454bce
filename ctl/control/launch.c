/* launch.c - starting a program so that it is counted from its first instruction. The program gets
 * this process's descriptors, environment and signal state, and nothing of ours. */
#include "ctl/control/launch.h"

#include <fcntl.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "ctl/control/program.h"
#include "schema/options/environment.h"

#include "common/secrets.h"

#define COMM_LENGTH 15
#define COMMAND_LIMIT 65536

static int fix_addresses(const char *option, struct error *err)
{
    int persona = personality(0xffffffff);
    if (persona < 0 || personality(persona | ADDR_NO_RANDOMIZE) < 0)
        return error_set(err, errno,
                         "%s: cannot turn off address randomisation: %m; let this sandbox call "
                         "personality(2)",
                         option);
    return 0;
}

/* The engine pins the rest: see agent/model/pins.h. */
static int make_repeatable(struct error *err)
{
    if (fix_addresses("--repeatable", err) < 0)
        return -err->code;
    setenv("PYTHONHASHSEED", "0", false);
    setenv("PERL_HASH_SEED", "0", false);
    return 0;
}

int launch_prepare(struct launch *l, const char *path, int log_fd, bool orphan, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "cannot make a pipe: %m");
    l->path = path;
    l->go_fd = agent_park_fd(ends[0]);
    struct agent_setup setup = { .go_fd = agent_park_fd(ends[1]),
                                 .log_fd = log_fd,
                                 .orphan = orphan };
    int rc = agent_spawn(&l->agent, &setup, err);
    close(setup.go_fd);
    if (rc < 0)
        close(l->go_fd);
    return rc;
}

static cJSON *describe_launch(char **argv, bool reaped)
{
    char name[COMM_LENGTH + 1];
    struct buffer command = { 0 };
    snprintf(name, sizeof name, "%s", basename(argv[0]));
    for (char **word = argv; *word && command.size < COMMAND_LIMIT; word++)
        secrets_add_word(&command, *word, strnlen(*word, COMMAND_LIMIT));

    cJSON *params = cJSON_CreateObject();
    cJSON_AddTrueToObject(params, "launch");
    cJSON_AddBoolToObject(params, "parent", reaped);
    json_add_string(params, "name", name);
    json_add_string(params, "command", command.data);
    char *locale = environment_locale(environ);
    json_add_string(params, "locale", locale);
    free(locale);
    buffer_free(&command);
    return params;
}

int launch_become(struct launch *l, const struct options *o, char **argv, bool reaped,
                  struct error *err)
{
    environment_apply(o);
    if ((o->clean_env && fix_addresses("--clean-env", err) < 0) ||
        (o->repeatable && make_repeatable(err) < 0))
        return EXIT_FAILURE;
    prctl(PR_SET_PTRACER, l->agent.pid); /* for Yama: the agent is not our ancestor */
    agent_start(&l->agent, getpid(), o, describe_launch(argv, reaped));

    char go;
    if (TEMP_FAILURE_RETRY(read(l->go_fd, &go, 1)) != 1) {
        error_format(err, EIO, "the agent did not start the program");
        agent_call(&l->agent, "agent.ready", NULL, NULL, NULL, err);
        return EXIT_FAILURE;
    }
    char *path = o->clean_env ? program_pad_path(l->path, argv) : xstrdup(l->path);
    execvp(path, argv); /* which gives a script without "#!" to the shell */
    int status = program_refuse(argv[0], errno, err);
    free(path);
    agent_notify(&l->agent, "agent.abort", NULL);
    return status;
}

int launch_exec(const struct options *o, const char *path, char **argv, int log_fd,
                struct error *err)
{
    struct launch l = { 0 };
    if (launch_prepare(&l, path, log_fd, true, err) < 0)
        return EXIT_FAILURE;
    int status = launch_become(&l, o, argv, false, err);
    agent_release(&l.agent, false);
    close(l.go_fd);
    return status;
}
