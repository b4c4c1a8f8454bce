#include "schema/protocol/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/memory.h"
#include "schema/protocol/paths.h"

#define MAX_STARTS 3

char **launch_environment(void)
{
    VECTOR(char *) kept = { 0 };
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "LD_PRELOAD=", strlen("LD_PRELOAD=")) != 0)
            vector_push(&kept, *entry);
    vector_push(&kept, NULL);
    return kept.items;
}

pid_t launch_livegrindd(char *const argv[], int fd, int as, struct error *err)
{
    char program[PATH_MAX];
    int rc = paths_sibling(argv[0], program, err);
    if (rc < 0)
        return rc;

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fd, as);
    for (int standard = 0; standard <= STDERR_FILENO; standard++)
        if (standard != as)
            posix_spawn_file_actions_addopen(&actions, standard, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);

    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);

    pid_t pid;
    char **environment = launch_environment();
    rc = posix_spawn(&pid, program, &actions, &attributes, argv, environment);
    free(environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return rc ? error_set(err, rc, "cannot start %s: %s", program, strerror(rc)) : pid;
}

/* The daemon lets go of its standard error once it, or a rival that won the lock, is listening.
 * Whatever it wrote before that is why it could not start. */
static int start_daemon(struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, errno, "cannot start livegrindd: %m");
    char *argv[] = { "livegrindd", "--on-demand", NULL };
    pid_t pid = launch_livegrindd(argv, ends[1], STDERR_FILENO, err);
    close(ends[1]);

    char complaint[sizeof err->message];
    size_t size = 0;
    for (ssize_t got = 1; got > 0 && size<sizeof complaint; size += got> 0 ? got : 0)
        got = TEMP_FAILURE_RETRY(read(ends[0], complaint + size, sizeof complaint - size));
    close(ends[0]);
    if (pid < 0)
        return pid;
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0)); /* it has forked, and this half has left */
    return size ? error_set(err, EIO, "%.*s", (int)size - 1, complaint) : 0;
}

static bool is_absent(int rc)
{
    return rc == -ENOENT || rc == -ECONNREFUSED;
}

int launch_connect(enum launch_policy policy, struct error *err)
{
    struct paths paths;
    int rc = paths_find(&paths, paths_default_scope(), err);
    if (rc < 0)
        return rc;
    int fd = paths_connect(paths.socket, 0);
    /* A new daemon gives way to one that seems to be serving, which may have been dying. */
    int starts = policy == LAUNCH_IF_NEEDED && paths.scope != PATHS_SYSTEM ? MAX_STARTS : 0;
    while (is_absent(fd) && starts--) {
        if ((rc = start_daemon(err)) < 0)
            return rc;
        fd = paths_connect(paths.socket, 0);
    }
    if (is_absent(fd))
        return error_set(err, ECONNREFUSED, "no daemon is listening on %s%s", paths.socket,
                         paths.scope == PATHS_SYSTEM
                             ? "; start it with 'systemctl start livegrindd.socket'"
                             : "");
    if (fd < 0)
        return error_set(err, -fd, "cannot reach the daemon at %s: %s", paths.socket,
                         strerror(-fd));
    return fd;
}
