/* callgrind_control.c - Valgrind's callgrind_control. Beyond the runs of our `valgrind`, it takes
 * the pid of any process: `-i on` attaches to it, and its dumps are then files here too. */
#include <string.h>

#include "common/flags.h"
#include "common/linux/process.h"
#include "ctl/compat/columns.h"
#include "ctl/compat/compat.h"
#include "ctl/compat/run_status.h"
#include "ctl/compat/runs.h"
#include "ctl/control/target.h"

static const char help[] =
    "usage: callgrind_control [ACTION] [PID|PROGRAM...]\n"
    "Acts on the named runs of `valgrind --tool=callgrind`, or on all. With no action, lists "
    "them.\n"
    "  -d, --dump[=HINT]          write the counts since the last dump or zero\n"
    "  -z, --zero                 throw those counts away\n"
    "  -i on|off, --instr=on|off  switch counting; `-i on PID` attaches to any process\n"
    "  -s, --stat                 show statistics\n"
    "  -b, --back                 show each thread's stack\n"
    "  -e [A,B]                   show the counts of these events [all]\n"
    "  -k, --kill                 kill the program, without a dump\n"
    "  --vgdb-prefix=NAME         if `valgrind` was given the same\n"
    "  -h, --help, --version\n"
    "This is livegrind's version; see also `livegrind status`, `on`, `off`, `dump` and `zero`.\n";

#define SWITCH_ON "instrumentation on"

struct settings {
    char *command; /* for the monitor; NULL to list the runs */
    struct status_request status;
    const char *prefix;
    word_list names;
};

static bool is_option(const char *word, const char *letter, const char *name)
{
    return strcmp(word, letter) == 0 || strcmp(word, name) == 0;
}

/* Takes command. Returns 0. As in the original, the first action is the one that is carried out. */
static int set_command(struct settings *s, char *command)
{
    if (!s->command)
        s->command = command;
    else if (strcmp(command, s->command) != 0)
        fprintf(stderr, "callgrind_control: one action at a time: '%s' is left out\n", command);
    if (s->command != command)
        free(command);
    return 0;
}

static int take_switch(struct settings *s, const char *value, struct error *err)
{
    if (!value || (strcmp(value, "on") != 0 && strcmp(value, "off") != 0))
        return error_set(err, ERROR_USAGE, "need to specify 'on' or 'off' after '-i'");
    return set_command(s, xasprintf("instrumentation %s", value));
}

/* Events begin with a capital, or with "sys"; a pid or a program mostly does not. */
static bool looks_like_events(const char *word)
{
    return word && ((*word >= 'A' && *word <= 'Z') || strncmp(word, "sys", 3) == 0);
}

static bool take_status_option(struct status_request *status, char ***argv)
{
    if (is_option(**argv, "-s", "--stat"))
        status->statistics = true;
    else if (is_option(**argv, "-b", "--back"))
        status->stacks = true;
    else if (strcmp(**argv, "-e") == 0)
        status->events = looks_like_events((*argv)[1]) ? *++*argv : "";
    else
        return false;
    return true;
}

static int take_word(struct settings *s, char ***argv, struct error *err)
{
    char *word = **argv;
    const char *value;
    compat_answer_general(word, help);
    if (take_status_option(&s->status, argv))
        return set_command(s, xstrdup("status internal"));
    if (is_option(word, "-d", "--dump"))
        return set_command(s, xstrdup("dump"));
    if ((value = compat_value(word, "--dump")) || (value = compat_value(word, "-d")))
        return set_command(s, xasprintf("dump %s", value));
    if (is_option(word, "-z", "--zero"))
        return set_command(s, xstrdup("zero"));
    if (is_option(word, "-k", "--kill"))
        return set_command(s, xstrdup("v.kill"));
    if (is_option(word, "-i", "--instr"))
        return take_switch(s, *++*argv, err);
    if ((value = compat_value(word, "--instr")) || (value = compat_value(word, "-i")))
        return take_switch(s, value, err);
    if ((value = compat_value(word, "--vgdb-prefix")))
        s->prefix = value;
    else if (*word == '-')
        return error_set(err, ERROR_USAGE, "livegrind's version has no option '%s'", word);
    else
        vector_push(&s->names, word);
    return 0;
}

static bool runs_program(const cJSON *run, const char *name)
{
    const char *command = json_get_string(run, "command", "");
    char *program = xasprintf("%.*s", (int)strcspn(command, " "), command);
    bool same = strcmp(program, name) == 0 || strcmp(basename(program), name) == 0;
    free(program);
    return same;
}

static int act(const struct settings *s, int pid, const char *command_line, struct error *err)
{
    printf("PID %d: ", pid);
    print_text("", command_line, "\n");
    if (!s->command)
        return 0;
    struct buffer reply = { 0 };
    int rc = runs_send(pid, s->command, &reply, err);
    if (rc == 0 && strncmp(s->command, "status", strlen("status")) == 0)
        run_status_print(reply.data, &s->status);
    else if (rc == 0)
        puts("  OK.");
    buffer_free(&reply);
    return rc;
}

static int attach(const char *name, struct error *err)
{
    struct options o;
    struct process_stat process = { 0 };
    cJSON *record = NULL;
    options_init(&o);
    options_set(&o, "callgrind-out-file", "callgrind.out.%p", err);
    options_finish(&o, err);
    int rc = target_on(name, &o, false, &record, NULL, err);
    if (rc == 0) {
        process_stat(target_pid(name), &process);
        printf("PID %s: ", name);
        print_text("", json_get_string(record, "command", process.name), "\n  OK.\n");
    }
    cJSON_Delete(record);
    options_free(&o);
    return rc;
}

static int act_on_pid(const struct settings *s, const char *name, struct error *err)
{
    cJSON *records = NULL;
    int rc = target_list(name, &records, err);
    if (rc == 0 && records->child)
        rc = act(s, target_pid(name), json_get_string(records->child, "command", ""), err);
    else if (rc == 0 && s->command && strcmp(s->command, SWITCH_ON) == 0)
        rc = attach(name, err);
    else if (rc == 0)
        rc = 1;
    cJSON_Delete(records);
    return rc;
}

/* A name of NULL means all runs. Returns 1 if there is none. */
static int act_on_runs(const struct settings *s, const char *name, struct error *err)
{
    cJSON *runs = NULL;
    const cJSON *run;
    int rc = runs_list("callgrind", s->prefix, &runs, err), found = 0;
    cJSON_ArrayForEach(run, runs)
    {
        if (name && !runs_program(run, name))
            continue;
        found++;
        if (act(s, (int)json_get_int(run, "pid", 0), json_get_string(run, "command", ""), err) < 0)
            compat_complain(err);
    }
    cJSON_Delete(runs);
    return rc < 0 ? rc : found == 0;
}

/* Scripts count on the original's status of 0 where there is nothing to act on. */
static int act_on_all(const struct settings *s, struct error *err)
{
    int rc = s->names.count ? 0 : act_on_runs(s, NULL, err);
    if (rc == 1)
        puts("No active callgrind runs detected.");
    for (size_t i = 0; rc >= 0 && i < s->names.count; i++) {
        const char *name = s->names.items[i];
        rc = target_pid(name) ? act_on_pid(s, name, err) : act_on_runs(s, name, err);
        if (rc == 1)
            print_text(
                "Error: Callgrind task with PID/name '", name,
                "' not detected.\nTo start counting in any process: callgrind_control -i on PID\n");
    }
    return rc < 0 ? rc : 0;
}

int callgrind_control_main(char **argv, struct error *err)
{
    struct settings s = { 0 };
    int rc = 0;
    while (rc == 0 && *++argv)
        rc = take_word(&s, &argv, err);
    if (rc == 0)
        rc = act_on_all(&s, err);
    vector_free(&s.names);
    free(s.command);
    return rc;
}
