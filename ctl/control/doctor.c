/* doctor.c - `livegrind doctor`. It starts no daemon and creates no file. What concerns the target
 * is found by an agent, which knows what the engines need. */
#include <libgen.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "ctl/command.h"
#include "ctl/control/target.h"
#include "ctl/control/usher.h"
#include "ctl/terminal.h"
#include "schema/protocol/claim.h"
#include "schema/protocol/paths.h"

#define DAEMON_PATIENCE_MS 3000
#define LOW_SPACE_BYTES (16 << 20)
#define MESSAGE_COLUMN 21

/* Takes message. */
static void report(cJSON *findings, const char *check, const char *level, char *message)
{
    cJSON *finding = json_append_object(findings);
    json_add_string(finding, "check", check);
    json_add_string(finding, "level", level);
    json_add_string(finding, "message", message);
    free(message);
}

static void examine_spool(cJSON *findings, const struct paths *paths)
{
    char nearest[PATH_MAX];
    struct statvfs disk = { 0 };
    snprintf(nearest, sizeof nearest, "%s", paths->spool);
    while (statvfs(nearest, &disk) < 0 && nearest[1])
        dirname(nearest); /* cuts an absolute path in place */
    int64_t room = (int64_t)((geteuid() ? disk.f_bavail : disk.f_bfree) * disk.f_frsize);
    if (access(nearest, W_OK | X_OK) < 0)
        report(findings, "spool", "error",
               xasprintf("cannot write in %s: %m; set LIVEGRIND_HOME to a folder of your own",
                         nearest));
    else if (room < LOW_SPACE_BYTES)
        report(findings, "spool", room ? "warning" : "error",
               xasprintf("only %s are free for %s; free some space, or dumps will fail",
                         format_bytes(room).text, paths->spool));
    else
        report(findings, "spool", "ok",
               xasprintf("%s has %s free", paths->spool, format_bytes(room).text));
}

/* Returns the daemon's records of the target, or NULL. */
static cJSON *examine_daemon(cJSON *findings, const struct paths *paths, const char *name)
{
    struct error err;
    struct client *daemon = NULL;
    cJSON *records = NULL;
    int rc = client_open(LAUNCH_NEVER, &daemon, &err);
    if (rc == 0) {
        cJSON *params = cJSON_CreateObject();
        json_add_string(params, "target", name);
        client_set_timeout(daemon, DAEMON_PATIENCE_MS);
        rc = client_call(daemon, "targets.list", params, &records, &err);
    }
    client_close(daemon);
    if (rc == 0)
        report(findings, "daemon", "ok", xasprintf("it answers on %s", paths->socket));
    else if (rc == -ECONNREFUSED && paths->scope != PATHS_SYSTEM)
        report(findings, "daemon", "ok",
               xstrdup("none is running; the first command that needs one starts it"));
    else
        report(findings, "daemon", "error",
               xasprintf("%s%s", err.message, rc == -ETIMEDOUT ? "; restart livegrindd" : ""));
    return records;
}

static void ask_agent(cJSON *findings, pid_t pid, const struct options *o)
{
    struct error err;
    struct agent agent = { 0 };
    cJSON *found = NULL;
    int rc = usher_spawn_agent(&agent, pid, &err);
    if (rc == 0) {
        cJSON *params = cJSON_CreateObject();
        json_add_int(params, "pid", pid);
        agent_add_options(params, o);
        rc = agent_call(&agent, "agent.examine", params, &found, NULL, &err);
    }
    agent_release(&agent, true);
    if (rc < 0)
        report(findings, "agent", "error", xstrdup(err.message));
    while (found && found->child)
        cJSON_AddItemToArray(findings, cJSON_DetachItemFromArray(found, 0));
    cJSON_Delete(found);
}

static void examine_target(cJSON *findings, const char *name, const cJSON *records,
                           const struct options *o)
{
    struct error err;
    pid_t pid;
    if (target_resolve(name, records, &pid, NULL, &err) < 0) {
        report(findings, "process", "error", xstrdup(err.message));
        return;
    }
    pid_t agent = claim_holder(pid);
    if (!agent) {
        ask_agent(findings, pid, o);
    } else if (cJSON_GetArraySize(records)) {
        report(findings, "process", "ok",
               xasprintf("%d is attached already, by livegrind-agent %d", pid, agent));
    } else {
        char *number = xasprintf("%d", pid);
        target_refuse_unattached(number, &err);
        report(findings, "process", "error", xstrdup(err.message));
        free(number);
    }
}

static bool is_error(const cJSON *finding)
{
    return strcmp(json_get_string(finding, "level", ""), "error") == 0;
}

static void print_finding(const cJSON *finding)
{
    const char *level = json_get_string(finding, "level", "");
    enum style style = is_error(finding)     ? STYLE_RED
                       : strcmp(level, "ok") ? STYLE_YELLOW
                                             : STYLE_GREEN;
    char *message = terminal_fit(json_get_string(finding, "message", ""), TERMINAL_UNLIMITED);
    printf("%s%-8s%s %-11s ", terminal_style(stdout, style), level,
           terminal_style(stdout, STYLE_PLAIN), json_get_string(finding, "check", ""));
    terminal_paragraph(stdout, MESSAGE_COLUMN, MESSAGE_COLUMN, message);
    free(message);
}

/* Takes findings. Returns the exit status. */
static int conclude(cJSON *findings, bool json)
{
    const cJSON *finding;
    bool blocked = false;
    cJSON_ArrayForEach(finding, findings)
    {
        blocked |= is_error(finding);
        if (!json)
            print_finding(finding);
    }
    cJSON *result = cJSON_CreateObject();
    cJSON_AddBoolToObject(result, "ok", !blocked);
    json_set(result, "findings", findings);
    if (json)
        json_print(stdout, result);
    else
        puts(blocked ? "\nAn attach would fail." : "\nNothing stands in the way of an attach.");
    cJSON_Delete(result);
    return blocked;
}

static int run(struct invocation *call, struct error *err)
{
    struct options o;
    struct paths paths;
    options_init(&o);
    int rc = command_parse(call, &o, err);
    if (rc == 0 && (rc = options_finish(&o, err)) == 0)
        rc = paths_find(&paths, paths_default_scope(), err);
    if (rc == 0) {
        const char *name = call->operands.items[0];
        cJSON *findings = cJSON_CreateArray(), *records = examine_daemon(findings, &paths, name);
        examine_spool(findings, &paths);
        if (name)
            examine_target(findings, name, records, &o);
        else
            ask_agent(findings, 0, &o);
        cJSON_Delete(records);
        rc = conclude(findings, call->json);
    }
    options_free(&o);
    return rc;
}

const struct command command_doctor = {
    .name = "doctor",
    .operands = "[TARGET]",
    .max_operands = 1,
    .json = true,
    .summary = "say what would stop an attach, and the remedy",
    .description = "Changes nothing. Give it the options that you would "
                   "give to attach. Exits with status 1 if an attach would fail.",
    .groups = option_groups,
    .run = run,
};
