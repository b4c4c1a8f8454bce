#include "agent/tracer/translate/guard.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "schema/protocol/paths.h"

/* Without it, blocked threads still leave when their calls return. */
static void start(struct translator *tr)
{
    char program[PATH_MAX];
    int ends[2];
    tr->guard_pid = -1;
    if (paths_sibling("livegrind-guard", program, NULL) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&files, STDOUT_FILENO);
    if (posix_spawn(&tr->guard_pid, program, &files, NULL, (char *[]){ "livegrind-guard", NULL },
                    environ) == 0)
        tr->guard_socket = ends[0];
    else
        close(ends[0]);
    close(ends[1]);
    posix_spawn_file_actions_destroy(&files);
}

/* Just after a switch not every thread has its area yet, so the process's own count is read. */
static bool has_several_threads(struct stay *stay, bool just_switched)
{
    return stay->header->contents.areas > 1 ||
           (just_switched &&
            host_read_word(&stay->host, HOST_CONTROL(&stay->host, translated)) > 1);
}

void guard_update(struct translator *tr, bool just_switched)
{
    pthread_mutex_lock(&tr->lock);
    for (size_t i = 0; i < tr->stays.count && !tr->without_ptrace; i++) {
        struct stay *stay = tr->stays.items[i];
        if (stay->guarded || stay->phase != STAY_OPEN || !has_several_threads(stay, just_switched))
            continue;
        if (!tr->guard_pid)
            start(tr);
        struct ward ward = { stay->host.pid, stay->host.runtime, tr->image.descriptor };
        stay->guarded = tr->guard_pid < 0 ||
                        send(tr->guard_socket, &ward, sizeof ward, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
    }
    pthread_mutex_unlock(&tr->lock);
}

void guard_dismiss(struct translator *tr)
{
    if (tr->guard_pid <= 0)
        return;
    kill(tr->guard_pid, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(tr->guard_pid, NULL, 0));
    close(tr->guard_socket);
}
