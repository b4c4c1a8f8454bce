/* shutdown.c - `livegrind shutdown`. It returns when the daemon's process has ended, so that its
 * files can be copied or removed straight away. */
#include <poll.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "ctl/command.h"
#include "schema/protocol/client.h"

#define PATIENCE_MS 60000

static int stop_daemon(struct client *client, struct error *err)
{
    cJSON *info;
    client_set_timeout(client, PATIENCE_MS);
    int rc = client_call(client, "daemon.info", NULL, &info, err);
    if (rc < 0)
        return rc;
    /* Opened while the daemon certainly lives, so it cannot be another process's. */
    struct pollfd end = { pidfd_open((pid_t)json_get_int(info, "pid", 0), 0), POLLIN, 0 };
    cJSON_Delete(info);
    rc = client_call(client, "daemon.shutdown", NULL, NULL, err);
    if (rc == 0)
        client_wait_closed(client);
    if (rc == 0 && end.fd >= 0 && poll(&end, 1, PATIENCE_MS) == 0)
        rc = error_set(err, ETIMEDOUT, "the daemon is still stopping after a minute; see its log");
    if (end.fd >= 0)
        close(end.fd);
    return rc;
}

static int run(struct invocation *call, struct error *err)
{
    struct client *client = NULL;
    int rc = command_parse(call, NULL, err);
    if (rc == 0 && (rc = client_open(LAUNCH_NEVER, &client, err)) == 0)
        rc = stop_daemon(client, err);
    client_close(client);
    if (rc < 0 && rc != -ECONNREFUSED)
        return rc;
    if (call->json)
        printf("{\"stopped\": %s}\n", rc == 0 ? "true" : "false");
    else
        puts(rc == 0 ? "The daemon has stopped." : "No daemon is running.");
    return 0;
}

const struct command command_shutdown = {
    .name = "shutdown",
    .operands = "",
    .summary = "stop the daemon",
    .description = "Nothing is lost: the next command that needs the daemon starts it again, and "
                   "attached targets return to it.",
    .json = true,
    .run = run,
};
