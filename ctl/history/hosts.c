/* hosts.c - `livegrind hosts`: who reports to a hub, and who has stopped. */
#include "common/clock.h"
#include "ctl/history/search.h"
#include "ctl/view/grid.h"

struct settings {
    const char *hub;
    bool silent;
};

static const struct flag flags[] = {
    FLAG("hub", "URL", "ask this hub, with LIVEGRIND_TOKEN", flag_text, struct settings, hub),
    FLAG("silent", NULL, "only those that have gone silent", flag_bool, struct settings, silent),
    { 0 },
};

static void print_table(const cJSON *hosts)
{
    struct grid g = { 0 };
    grid_column(&g, COLUMN_TEXT, "Host");
    grid_column(&g, COLUMN_NUMBER, "%-19s", "Last heard");
    grid_column(&g, COLUMN_TEXT, "State");
    for (const cJSON *host = hosts->child; host; host = host->next) {
        int64_t seen_ns = json_get_int(host, "last_seen_ns", 0);
        grid_text(&g, "%s", json_get_string(host, "host", ""));
        grid_text(&g, "%s", format_time(seen_ns).text);
        if (json_get_bool(host, "silent", false)) {
            grid_text(&g, "silent for %s",
                      format_duration(clock_ns(CLOCK_REALTIME) - seen_ns).text);
            grid_style(&g, STYLE_RED);
        } else {
            grid_text(&g, "reporting");
        }
    }
    grid_print(&g, stdout);
}

int hosts_print(const char *hub, bool only_silent, bool json, struct error *err)
{
    struct client *client;
    int rc = client_open_store(hub, &client, err);
    if (rc < 0)
        return rc;
    cJSON *params = cJSON_CreateObject(), *hosts = NULL;
    cJSON_AddBoolToObject(params, "silent", only_silent);
    rc = client_call(client, "hosts.list", params, &hosts, err);
    if (rc == 0 && json)
        json_print(stdout, hosts);
    else if (rc == 0 && hosts->child)
        print_table(hosts);
    else if (rc == 0)
        puts(only_silent ? "No host has gone silent."
                         : "No host reports here. --hub URL asks a hub.");
    cJSON_Delete(hosts);
    client_close(client);
    return rc;
}

static int run(struct invocation *call, struct error *err)
{
    struct settings s = { 0 };
    int rc = command_parse(call, &s, err);
    return rc < 0 ? rc : hosts_print(s.hub, s.silent, call->json, err);
}

const struct command command_hosts = {
    .name = "hosts",
    .operands = "",
    .summary = "list a hub's hosts, and those that have gone silent",
    .description = "A host's daemon reports to its hub at least once a minute, also when it has no "
                   "profile to send. A host that has been silent for 30 days is forgotten.",
    .examples = "livegrind hosts --hub https://hub.example:7070 --silent",
    .groups = (const struct flag_group[]){ { "Options", flags, 0 }, { 0 } },
    .json = true,
    .run = run,
};
