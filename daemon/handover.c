#include "daemon/handover.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "common/filter.h"
#include "schema/protocol/launch.h"

bool handover_is_needed(const struct config *config)
{
    return config->hub.listen || config->forward.url;
}

bool handover_is_managed(void)
{
    return getenv("NOTIFY_SOCKET") || getenv("LISTEN_FDS");
}

int handover_check(const char *path, struct error *err)
{
    char program[PATH_MAX];
    struct buffer verdict = { 0 };
    int rc = paths_sibling(LAUNCH_FLEET_DAEMON, program, err);
    if (rc == 0)
        rc = filter_run((char *[]){ program, "--check", (char *)path, NULL }, &(struct buffer){ 0 },
                        &verdict, err);
    buffer_free(&verdict);
    return rc < 0 ? error_prefix(err, "checking %s", path) : 0;
}

int handover_restart(char **argv, struct error *err)
{
    char program[PATH_MAX];
    int rc = paths_sibling(LAUNCH_FLEET_DAEMON, program, err);
    if (rc < 0)
        return rc;
    execv(program, argv);
    return error_set(err, errno, "cannot start %s: %m; install livegrind again", program);
}

int handover_resume(const struct instance *i, bool on_demand, struct error *err)
{
    sigset_t steering;
    sigemptyset(&steering);
    sigaddset(&steering, SIGHUP);
    sigaddset(&steering, SIGINT);
    sigaddset(&steering, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &steering, NULL);

    char descriptors[32];
    snprintf(descriptors, sizeof descriptors, "%d,%d", i->lock, i->listener);
    fcntl(i->lock, F_SETFD, 0);
    fcntl(i->listener, F_SETFD, 0);
    if (i->paths->scope == PATHS_HOME) /* it may be relative to a directory that we have left */
        setenv("LIVEGRIND_HOME", i->paths->state, true);
    return handover_restart((char *[]){ program_invocation_name,
                                        i->paths->scope == PATHS_SYSTEM ? "--system" : "--user",
                                        "--config", (char *)i->paths->config, "--resume",
                                        descriptors, on_demand ? "--on-demand" : NULL, NULL },
                            err);
}
