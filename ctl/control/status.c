/* status.c - `livegrind status`. */
#include "ctl/command.h"
#include "ctl/control/target.h"
#include "ctl/history/search.h"
#include "ctl/view/grid.h"

#define BUSY_AGENT_MS 500

/* The daemon's copy of a record may be a second old. It serves for an agent that is busy. */
static void refresh(cJSON *record)
{
    struct client *daemon;
    struct error ignored;
    if (!json_get_int(record, "agent_pid", 0) || client_open(LAUNCH_NEVER, &daemon, &ignored) < 0)
        return;
    cJSON *params = cJSON_CreateObject(), *fresh = NULL, *member;
    json_add_int(params, "target", json_get_int(record, "pid", 0));
    cJSON_AddTrueToObject(params, "concurrent");
    client_set_timeout(daemon, BUSY_AGENT_MS);
    client_call(daemon, "target.status", params, &fresh, &ignored);
    for (member = fresh ? fresh->child : NULL; member && member->string; member = member->next)
        json_set(record, member->string, cJSON_Duplicate(member, true));
    cJSON_Delete(fresh);
    client_close(daemon);
}

static void add_row(struct grid *g, const cJSON *record)
{
    int64_t agent = json_get_int(record, "agent_pid", 0);
    grid_text(g, "%d", (int)json_get_int(record, "pid", 0));
    grid_text(g, "%s", json_get_string(record, "service", ""));
    grid_text(g, "%s", json_get_string(record, "state", ""));
    if (!agent) {
        grid_skip(g, 5);
        grid_text(g, "none");
        return;
    }
    grid_count(g, json_get_int(record, "processes", 0));
    grid_count(g, json_get_int(record, "threads", 0));
    grid_text(g, "%s", format_duration(json_get_int(record, "on_ns", 0)).text);
    grid_text(g, "%s", format_bytes(json_get_int(record, "memory_bytes", 0)).text);
    grid_text(g, "%s", format_duration(json_get_int(record, "longest_pause_ns", 0)).text);
    grid_text(g, "%d", (int)agent);
}

static void print_table(const cJSON *records)
{
    static const struct grid_column columns[] = {
        { .title = "PID" },
        { .title = "Service", .flags = COLUMN_TEXT },
        { .title = "State", .flags = COLUMN_TEXT },
        { .title = "Processes", .flags = COLUMN_OPTIONAL },
        { .title = "Threads", .flags = COLUMN_OPTIONAL },
        { .title = "Time on" },
        { .title = "Memory added" },
        { .title = "Longest pause" },
        { .title = "Agent", .flags = COLUMN_OPTIONAL },
    };
    const cJSON *record;
    struct grid g = { 0 };
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        grid_column(&g, columns[i].flags, "%s", columns[i].title);
    cJSON_ArrayForEach(record, records) add_row(&g, record);
    grid_print(&g, stdout);

    cJSON_ArrayForEach(record, records)
    {
        const char *reason = json_get_string(record, "reason", "");
        if (!*reason)
            continue;
        printf("%d: ", (int)json_get_int(record, "pid", 0));
        terminal_print(stdout, reason, TERMINAL_UNLIMITED);
        putchar('\n');
    }
}

static void print_line(FILE *out, const char *start, const char *untrusted)
{
    fputs(start, out);
    terminal_print(out, untrusted, TERMINAL_UNLIMITED);
    fputc('\n', out);
}

/* Prints nothing while every profile gets through to the hub. */
static void print_forwarding(FILE *out)
{
    struct client *daemon;
    struct error ignored;
    cJSON *info = NULL, *profile;
    if (client_open(LAUNCH_NEVER, &daemon, &ignored) == 0)
        client_call(daemon, "daemon.info", NULL, &info, &ignored);
    client_close(daemon);
    const cJSON *forwarding = json_get(info, "forwarding");
    const cJSON *profiles = json_get(forwarding, "profiles");
    int64_t skipped = json_get_int(forwarding, "skipped", 0);
    if (json_get(forwarding, "failure"))
        print_line(out, "Forwarding fails, and profiles wait here: ",
                   json_get_string(forwarding, "failure", ""));
    if (skipped)
        fprintf(out, "Forwarding has skipped %s profile%s, and tries again every 10 minutes.\n",
                format_count(skipped).text, skipped == 1 ? "" : "s");
    cJSON_ArrayForEach(profile, profiles)
    {
        fprintf(out, "  %s (%s): ", json_get_string(profile, "id", ""),
                format_bytes(json_get_int(profile, "size", 0)).text);
        print_line(out, "", json_get_string(profile, "reason", ""));
    }
    cJSON_Delete(info);
}

static const struct flag flags[] = {
    { .name = "hub",
      .value = "URL",
      .help = "list that hub's hosts instead, as 'livegrind hosts' does",
      .parse = flag_text },
    { 0 },
};

static int run(struct invocation *call, struct error *err)
{
    cJSON *records, *record;
    const char *hub = NULL;
    int rc = command_parse(call, &hub, err);
    if (rc < 0)
        return rc;
    if (hub)
        return hosts_print(hub, false, call->json, err);
    const char *name = call->operands.items[0];
    if ((rc = target_list(name, &records, err)) < 0)
        return rc;

    cJSON_ArrayForEach(record, records) refresh(record);
    if (call->json)
        json_print(stdout, records);
    else if (cJSON_GetArraySize(records))
        print_table(records);
    else if (!name)
        puts("No target is attached. Start with 'livegrind attach PID'.");
    if (!name)
        print_forwarding(call->json ? stderr : stdout);
    if (name && !cJSON_GetArraySize(records))
        rc = target_refuse_unattached(name, err);
    cJSON_Delete(records);
    return rc;
}

const struct command command_status = {
    .name = "status",
    .operands = "[TARGET]",
    .groups = (const struct flag_group[]){ { "Options", flags, 0 }, { 0 } },
    .max_operands = 1,
    .json = true,
    .summary = "list targets, with their state and what they cost",
    .description = "A target is off (native), on (counting), sampling, or in standby (translated, "
                   "and waiting to be switched on).",
    .run = run,
};
