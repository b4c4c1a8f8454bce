/* switch.c - the commands that switch a target: attach, on, off, zero, dump, detach and monitor. */
#include <string.h>

#include "ctl/command.h"
#include "ctl/control/receipt.h"
#include "ctl/control/target.h"
#include "ctl/terminal.h"
#include "ctl/view/summary.h"
#include "schema/formats/formats.h"

struct settings {
    bool quiet, all;
    const char *note;
};

#define QUIET_FLAG                                                                     \
    FLAG("quiet", NULL, "print nothing but errors", flag_bool, struct settings, quiet, \
         .letter = 'q')

static const struct flag quiet_flags[] = { QUIET_FLAG, { 0 } };
static const struct flag off_flags[] = {
    FLAG("all", NULL, "every target that you may control", flag_bool, struct settings, all),
    QUIET_FLAG,
    { 0 },
};
static const struct flag dump_flags[] = {
    FLAG("note", "TEXT", "a note to keep with the profile", flag_text, struct settings, note),
    QUIET_FLAG,
    { 0 },
};
static const struct flag_group quiet_groups[] = { { .flags = quiet_flags }, { 0 } };
static const struct flag_group off_groups[] = { { .flags = off_flags }, { 0 } };
static const struct flag_group dump_groups[] = { { .flags = dump_flags }, { 0 } };

/* "redis-server (1234): on", where `news` is NULL for its state. */
static void print_news(const cJSON *record, const char *news)
{
    const char *reason = news ? "" : json_get_string(record, "reason", "");
    terminal_print(stdout, json_get_string(record, "service", ""), TERMINAL_UNLIMITED);
    printf(" (%d): %s%s", (int)json_get_int(record, "pid", 0),
           news ?: json_get_string(record, "state", ""), *reason ? ", " : "");
    terminal_print(stdout, reason, TERMINAL_UNLIMITED);
    putchar('\n');
}

/* Takes record. */
static int announce(cJSON *record, const char *news, bool json, bool quiet, struct error *err)
{
    cJSON *receipt = json_get(record, "dump");
    if (json) {
        if (receipt)
            json_add_string(record, "id", json_get_string(receipt, "id", NULL));
        json_print(stdout, record);
    } else if (!quiet) {
        if (receipt)
            receipt_print(stdout, receipt);
        print_news(record, news);
    }
    receipt_warn(receipt);
    int rc = receipt_check(receipt, err);
    cJSON_Delete(record);
    return rc;
}

static int report_window(const cJSON *receipt, const struct buffer *body, bool json, bool quiet,
                         struct error *err)
{
    struct profile *p = NULL;
    int rc = body->size && (json || !quiet) ? profile_decode(body->data, body->size, &p, err) : 0;
    if (p) {
        report_print_default(stdout, p, json);
        if (!json) {
            putchar('\n');
            receipt_print(stdout, receipt);
        }
    }
    if (!p || json)
        receipt_warn(receipt);
    profile_free(p);
    if (rc == 0)
        rc = receipt_check(receipt, err);
    return rc < 0 ? rc : json_get_bool(receipt, "incomplete", false);
}

static int count_for_a_while(const char *name, const struct options *o, bool json,
                             struct error *err)
{
    cJSON *record = NULL;
    struct buffer body = { 0 };
    char *what =
        xasprintf("Counting for %s; Ctrl-C ends it early", format_duration(o->for_ns).text);
    if (!o->quiet)
        progress_begin(what);
    int rc = target_on(name, o, true, &record, &body, err);
    progress_end();
    if (rc == 0)
        rc = report_window(json_get(record, "dump"), &body, json, o->quiet, err);
    free(what);
    buffer_free(&body);
    cJSON_Delete(record);
    return rc;
}

static int switch_on(const char *name, const struct options *o, bool json, struct error *err)
{
    if (o->for_ns && !o->every_ns)
        return count_for_a_while(name, o, json, err);
    cJSON *record;
    int rc = target_on(name, o, false, &record, NULL, err);
    return rc < 0 ? rc : announce(record, NULL, json, o->quiet, err);
}

/* The options are checked against each other by the agent, which knows those given before. */
static int run_on(struct invocation *call, struct error *err)
{
    struct options o;
    options_init(&o);
    int rc = command_parse(call, &o, err);
    if (rc == 0 && (o.repeatable || o.cpu))
        rc =
            error_set(err, ERROR_USAGE,
                      "--repeatable is for 'run', as is --cpu: a running process has its addresses "
                      "and its processor already");
    if (rc == 0 && (o.clean_env || o.variables.count))
        rc = error_set(err, ERROR_USAGE,
                       "--clean-env and --env are for 'run': a running process has its environment "
                       "already");
    if (rc == 0)
        rc = switch_on(call->operands.items[0], &o, call->json, err);
    if (rc == 0 && o.engine == ENGINE_STEP && !o.for_ns && !o.quiet && !call->json)
        terminal_message(
            "single-stepping is slow, and killing the agent during a step may kill the target");
    options_free(&o);
    return rc;
}

static bool find_registered(const char *name, cJSON **record)
{
    cJSON *records = NULL;
    struct error ignored;
    target_list(name, &records, &ignored);
    *record = cJSON_DetachItemFromArray(records, 0);
    cJSON_Delete(records);
    return *record != NULL;
}

static int run_verb(struct invocation *call, const struct settings *settings, const char *news,
                    struct error *err)
{
    cJSON *record;
    const char *name = call->operands.items[0];
    int rc = target_call(name, call->command->name, NULL, &record, NULL, err);
    if (rc == -ESRCH && !news && find_registered(name, &record))
        rc = 0; /* it has never been on */
    return rc < 0 ? rc : announce(record, news, call->json, settings->quiet, err);
}

/* One that fails does not keep the others on. */
static int switch_all_off(bool json, bool quiet, struct error *err)
{
    cJSON *records, *record, *results = cJSON_CreateArray();
    int rc = target_list(NULL, &records, err), failures = 0;
    cJSON_ArrayForEach(record, (rc == 0 ? records : NULL))
    {
        char name[PID_TEXT_SIZE];
        cJSON *result;
        snprintf(name, sizeof name, "%d", (int)json_get_int(record, "pid", 0));
        int outcome = json_get_int(record, "agent_pid", 0)
                          ? target_call(name, "off", NULL, &result, NULL, err)
                          : -ESRCH;
        if (outcome == 0)
            cJSON_AddItemToArray(results, result);
        else if (outcome != -ESRCH && ++failures)
            terminal_message("%s", err->message);
    }
    if (rc == 0 && json)
        json_print(stdout, results);
    else if (rc == 0 && !quiet && !cJSON_GetArraySize(results) && !failures)
        puts("No target is attached.");
    cJSON_ArrayForEach(record, (json || quiet ? NULL : results)) print_news(record, NULL);
    cJSON_Delete(results);
    if (rc == 0)
        cJSON_Delete(records);
    return rc < 0 ? rc : failures > 0;
}

static int run_off(struct invocation *call, struct error *err)
{
    struct settings settings = { 0 };
    int rc = command_parse(call, &settings, err);
    if (rc < 0)
        return rc;
    if (settings.all == (call->operands.count > 0))
        return error_set(err, ERROR_USAGE, "off needs either a TARGET or --all");
    return settings.all ? switch_all_off(call->json, settings.quiet, err)
                        : run_verb(call, &settings, NULL, err);
}

static int run_zero(struct invocation *call, struct error *err)
{
    struct settings settings = { 0 };
    int rc = command_parse(call, &settings, err);
    return rc < 0 ? rc : run_verb(call, &settings, "counts zeroed", err);
}

static int run_detach(struct invocation *call, struct error *err)
{
    struct settings settings = { 0 };
    int rc = command_parse(call, &settings, err);
    return rc < 0 ? rc : run_verb(call, &settings, "detached", err);
}

static int run_dump(struct invocation *call, struct error *err)
{
    struct settings settings = { 0 };
    int rc = command_parse(call, &settings, err);
    if (rc < 0)
        return rc;

    cJSON *params = cJSON_CreateObject(), *receipt;
    json_add_string(params, "note", settings.note);
    progress_begin("Writing the profile");
    rc = target_call(call->operands.items[0], "dump", params, &receipt, NULL, err);
    progress_end();
    if (rc < 0)
        return rc;
    receipt_warn(receipt);
    rc = receipt_check(receipt, err);
    if (rc == 0 && call->json)
        json_print(stdout, receipt);
    else if (rc == 0 && !settings.quiet)
        receipt_print(stdout, receipt);
    cJSON_Delete(receipt);
    return rc;
}

static void print_output(char *text, bool json)
{
    if (json) {
        cJSON *result = cJSON_CreateObject();
        json_add_string(result, "output", text);
        json_print(stdout, result);
        cJSON_Delete(result);
        return;
    }
    while (text && *text) {
        terminal_print(stdout, strsep(&text, "\n"), TERMINAL_UNLIMITED);
        putchar('\n');
    }
}

static int run_monitor(struct invocation *call, struct error *err)
{
    struct buffer line = { 0 }, reply = { 0 };
    int rc = command_parse(call, NULL, err);
    for (size_t i = 1; rc == 0 && i < call->operands.count; i++)
        buffer_printf(&line, "%s%s", i > 1 ? " " : "", call->operands.items[i]);
    if (rc == 0)
        rc = target_monitor(call->operands.items[0], line.data, &reply, err);
    if (rc == 0)
        print_output(reply.data ?: (char[]){ "" }, call->json);
    buffer_free(&line);
    buffer_free(&reply);
    return rc;
}

#define ONE_TARGET .operands = "TARGET", .min_operands = 1, .max_operands = 1, .json = true

const struct command command_attach = {
    .name = "attach",
    ONE_TARGET,
    .summary = "start counting a running process and its descendants",
    .description =
        "Returns once counting has begun. With --for it waits that long instead, then "
        "dumps, detaches and prints the report; Ctrl-C ends the wait early. If "
        "the process goes native or crashes, the profile is incomplete and the status is 1.",
    .examples = "livegrind attach 4211\n"
                "livegrind attach redis-server --for 10s\n"
                "livegrind attach nginx.service --sample --dump-every 60s",
    .groups = option_groups,
    .run = run_on,
};

const struct command command_on = {
    .name = "on",
    ONE_TARGET,
    .summary = "switch counting on, or change its options",
    .description =
        "Attaches if need be. Options given earlier stay as they were. If new ones change "
        "what is counted, the counts so far are dumped first.",
    .examples = "livegrind on web\nlivegrind on web --cache-sim=yes",
    .groups = option_groups,
    .run = run_on,
};

const struct command command_off = {
    .name = "off",
    .operands = "TARGET|--all",
    .max_operands = 1,
    .json = true,
    .summary = "return to native speed, and keep the counts",
    .groups = off_groups,
    .run = run_off,
};

const struct command command_zero = {
    .name = "zero",
    ONE_TARGET,
    .summary = "throw away the counts since the last dump",
    .groups = quiet_groups,
    .run = run_zero,
};

const struct command command_dump = {
    .name = "dump",
    ONE_TARGET,
    .summary = "store the counts since the last dump or zero",
    .examples = "livegrind dump web --note 'after the cache was warm'",
    .groups = dump_groups,
    .run = run_dump,
};

const struct command command_detach = {
    .name = "detach",
    ONE_TARGET,
    .summary = "switch off, dump what is left, and end the agent",
    .groups = quiet_groups,
    .run = run_detach,
};

const struct command command_monitor = {
    .name = "monitor",
    .operands = "TARGET COMMAND...",
    .min_operands = 2,
    .max_operands = OPERANDS_ANY,
    .json = true,
    .summary = "give one of Callgrind's monitor commands",
    .description = "The commands are dump [HINT], zero, instrumentation [on|off], status and help. "
                   "Any prefix will do.",
    .examples = "livegrind monitor 4211 instrumentation on\nlivegrind monitor 4211 dump warm cache",
    .run = run_monitor,
};
