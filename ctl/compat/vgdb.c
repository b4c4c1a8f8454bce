/* vgdb.c - Valgrind's vgdb: monitor commands from a shell, or, with none, the way in for gdb. */
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/flags.h"
#include "ctl/compat/columns.h"
#include "ctl/compat/compat.h"
#include "ctl/compat/runs.h"
#include "ctl/control/target.h"
#include "ctl/terminal.h"
#include "schema/protocol/gdb.h"

enum { RETRY_US = 20000 };

static const char help[] =
    "usage: vgdb [OPTIONS] COMMAND [-c COMMAND]...   send monitor commands; `help` lists them\n"
    "       (gdb) target remote | vgdb [OPTIONS]     debug the program\n"
    "  --pid=N             the process; needless if only one runs under `valgrind`\n"
    "  --wait=SECONDS      wait this long for it to appear [0]\n"
    "  --vgdb-prefix=NAME  if `valgrind` was given the same\n"
    "  -l                  list the runs\n"
    "  -h, --help, --version\n"
    "This is livegrind's version; see also `livegrind monitor` and `livegrind gdb`.\n";

struct settings {
    int64_t pid, wait_seconds;
    const char *prefix;
    bool list;
    VECTOR(struct buffer) commands;
};

static int take_option(struct settings *s, const char *word, struct error *err)
{
    const char *value;
    compat_answer_general(word, help);
    if ((value = compat_value(word, "--pid"))) {
        s->pid = target_pid(value);
        return s->pid ? 0 : error_set(err, ERROR_USAGE, "%s: that is not a pid", word);
    }
    if ((value = compat_value(word, "--wait")))
        return flag_count(&s->wait_seconds, value, err) < 0 ? error_prefix(err, "%s", word) : 0;
    if ((value = compat_value(word, "--vgdb-prefix")))
        s->prefix = value;
    else if (strcmp(word, "-l") == 0)
        s->list = true;
    else
        return error_set(err, ERROR_USAGE, "%s: livegrind's vgdb has no such option; leave it out",
                         word);
    return 0;
}

/* Words make up one command until the next -c. */
static int take_words(struct settings *s, char **argv, struct error *err)
{
    int rc = 0;
    for (bool starts = true; rc == 0 && *++argv;) {
        if (strcmp(*argv, "-c") == 0) {
            starts = true;
        } else if (**argv == '-' && (s->commands.count == 0 || (*argv)[1] == '-')) {
            rc = take_option(s, *argv, err);
        } else {
            if (starts)
                vector_push(&s->commands, (struct buffer){ 0 });
            buffer_printf(&s->commands.items[s->commands.count - 1], "%s%s", starts ? "" : " ",
                          *argv);
            starts = false;
        }
    }
    return rc;
}

static void print_runs(FILE *out, const cJSON *runs)
{
    const cJSON *run;
    cJSON_ArrayForEach(run, runs)
    {
        fprintf(out, "use --pid=%jd for valgrind --tool=%s ", (intmax_t)json_get_int(run, "pid", 0),
                json_get_string(run, "tool", ""));
        terminal_print(out, json_get_string(run, "command", ""), TERMINAL_UNLIMITED);
        fputc('\n', out);
    }
}

/* Returns 1 if there is nothing to talk to yet. */
static int look(struct settings *s, struct error *err)
{
    if (s->pid && !s->list)
        return !gdb_find_agent((pid_t)s->pid);
    cJSON *runs = NULL;
    int rc = runs_list(NULL, s->prefix, &runs, err), count = cJSON_GetArraySize(runs);
    if (rc == 0 && (s->list || count > 1))
        print_runs(s->list ? stdout : stderr, runs);
    if (rc == 0 && count > 1 && !s->list)
        rc = error_set(err, EINVAL, "no --pid= given, and there are several runs; choose one");
    if (rc == 0 && count == 1)
        s->pid = json_get_int(runs->child, "pid", 0);
    cJSON_Delete(runs);
    return rc < 0 ? rc : count == 0;
}

static int find_process(struct settings *s, struct error *err)
{
    int64_t start_ns = clock_ns(CLOCK_MONOTONIC);
    int rc;
    while ((rc = look(s, err)) == 1 &&
           (clock_ns(CLOCK_MONOTONIC) - start_ns) / NS_PER_SECOND < s->wait_seconds)
        usleep(RETRY_US);
    if (rc == 1 && !s->pid)
        return error_set(err, ESRCH,
                         "nothing runs under livegrind's valgrind; name a process "
                         "with --pid=N");
    return rc < 0 ? rc : 0;
}

static int send_command(int pid, const char *command, struct error *err)
{
    struct buffer reply = { 0 };
    int rc = runs_send(pid, command, &reply, err);
    for (char *rest = reply.data, *line; (line = strsep(&rest, "\n")) && (rest || *line);)
        print_text("", line, "\n");
    buffer_free(&reply);
    if (rc != -ENOENT)
        return rc;
    print_text("", err->message, "\nTry 'vgdb help' in a shell, or 'monitor help' in gdb\n");
    return 0;
}

int vgdb_main(char **argv, struct error *err)
{
    struct settings s = { 0 };
    int rc = take_words(&s, argv, err);
    if (rc == 0)
        rc = find_process(&s, err);
    if (rc == 0 && !s.list && s.commands.count == 0)
        rc = gdb_relay((pid_t)s.pid, err);
    for (size_t i = 0; i < s.commands.count; i++) {
        if (rc == 0 && !s.list)
            rc = send_command((int)s.pid, s.commands.items[i].data, err);
        buffer_free(&s.commands.items[i]);
    }
    vector_free(&s.commands);
    return rc;
}
