/* agent.c - starting a livegrind-agent, and speaking to it directly. */
#include "ctl/control/agent.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "schema/protocol/agent.h"
#include "schema/protocol/frame.h"
#include "schema/protocol/paths.h"

int agent_park_fd(int fd)
{
    int parked = fcntl(fd, F_DUPFD_CLOEXEC, AGENT_FD_LIMIT);
    close(fd);
    return parked;
}

/* fds holds what is to be at each number, or -1 for /dev/null. Returns the pid, or -errno. */
static pid_t spawn(const char *program, const int fds[AGENT_FD_LIMIT])
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < AGENT_FD_LIMIT; fd++)
        if (fds[fd] >= 0)
            posix_spawn_file_actions_adddup2(&actions, fds[fd], fd);
        else
            posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, AGENT_FD_LIMIT);

    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    pid_t pid;
    char **environment = launch_environment();
    int rc = posix_spawn(&pid, program, &actions, &attributes,
                         (char *[]){ "livegrind-agent", NULL }, environment);
    free(environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return rc ? -rc : pid;
}

/* The go-between's end of the socket brings the result. It is reaped with SIGCHLD held back, so
 * that the program which this process becomes finds neither a child nor a signal. */
static pid_t spawn_orphan(const char *program, const int fds[AGENT_FD_LIMIT], int answer_fd)
{
    sigset_t child_signal, before;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, &before);
    pid_t go_between = fork(), pid = -errno;
    if (go_between == 0) {
        pid = spawn(program, fds);
        _exit(write(fds[AGENT_STARTER_FD], &pid, sizeof pid) < 0);
    }
    if (go_between > 0) {
        waitpid(go_between, NULL, 0);
        if (recv(answer_fd, &pid, sizeof pid, MSG_DONTWAIT) != sizeof pid)
            pid = -ECHILD;
        sigtimedwait(&child_signal, NULL, &(struct timespec){ 0 });
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return pid;
}

/* Opened here, where /dev/stderr is the user's. Returns -1 for none. */
static int open_debug_log(void)
{
    const char *path = getenv("LIVEGRIND_AGENT_LOG");
    int fd = path ? open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY, 0600) : -1;
    return fd < 0 ? -1 : agent_park_fd(fd);
}

int agent_spawn(struct agent *a, const struct agent_setup *setup, struct error *err)
{
    char program[PATH_MAX];
    int ends[2], rc = paths_sibling("livegrind-agent", program, err);
    if (rc < 0)
        return rc;
    int log_fd = setup ? fcntl(setup->log_fd, F_DUPFD_CLOEXEC, AGENT_FD_LIMIT) : -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        rc = error_set(err, errno, "cannot start %s: %m", program);
        close(log_fd);
        return rc;
    }

    int ours = agent_park_fd(ends[0]);
    int fds[AGENT_FD_LIMIT] = {
        -1, -1, open_debug_log(), agent_park_fd(ends[1]), setup ? setup->go_fd : -1, log_fd
    };
    pid_t pid = setup && setup->orphan ? spawn_orphan(program, fds, ours) : spawn(program, fds);
    close(fds[STDERR_FILENO]);
    close(fds[AGENT_STARTER_FD]);
    close(log_fd);
    if (pid < 0) {
        close(ours);
        return error_set(err, -pid, "cannot start %s: %s", program, strerror(-pid));
    }
    *a = (struct agent){ .pid = pid, .fd = ours, .client = client_adopt(ours) };
    return 0;
}

void agent_add_options(cJSON *params, const struct options *o)
{
    cJSON *words = cJSON_AddArrayToObject(params, "options");
    for (size_t i = 0; i < o->words.count; i++)
        cJSON_AddItemToArray(words, cJSON_CreateString(o->words.items[i]));
}

void agent_notify(struct agent *a, const char *method, cJSON *params)
{
    struct buffer bytes = { 0 };
    frame_encode(&bytes, message_request(0, method, params), NULL);
    ssize_t sent = 0; /* a failure shows at the next call */
    for (size_t at = 0; at < bytes.size && sent >= 0; at += sent)
        sent = TEMP_FAILURE_RETRY(send(a->fd, bytes.data + at, bytes.size - at, MSG_NOSIGNAL));
    buffer_free(&bytes);
}

void agent_start(struct agent *a, pid_t pid, const struct options *o, cJSON *extra)
{
    cJSON *params = extra ?: cJSON_CreateObject();
    json_add_int(params, "pid", pid);
    agent_add_options(params, o);
    agent_notify(a, "agent.start", params);
}

int agent_call(struct agent *a, const char *method, cJSON *params, cJSON **result,
               struct buffer *body, struct error *err)
{
    int rc = client_exchange(a->client, method, params, NULL, result, body, err);
    if (rc == -ECONNRESET)
        return error_set(err, ECONNRESET, "livegrind-agent %d died, and its counts with it",
                         a->pid);
    return rc;
}

void agent_release(struct agent *a, bool reap)
{
    if (!a->client)
        return;
    client_close(a->client);
    a->client = NULL;
    if (reap)
        waitpid(a->pid, NULL, 0);
}
