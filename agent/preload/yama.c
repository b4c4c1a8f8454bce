#include "agent/preload/yama.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/preload/spawn.h"
#include "common/linux/process.h"
#include "common/linux/tracing.h"
#include "schema/protocol/process_socket.h"
#include "schema/protocol/usher.h"

#define PROGRAM "livegrind-usher"
#define PATIENCE_MS 2000

static pid_t usher; /* the one that this process has named, or 0 */

/* A privileged process is left to privileged tracers, which Yama lets past. */
static bool is_needed(char program[PATH_MAX])
{
    return tracing_yama_scope() == YAMA_ANCESTORS && !tracing_is_privileged(getpid()) &&
           spawn_find(PROGRAM, program);
}

/* Returns a connection that the usher closes once it knows of this process, or -1. */
static int call_usher(void)
{
    struct ucred peer;
    int fd = process_socket_connect(USHER_SOCKET, usher, &peer);
    if (fd >= 0 && peer.pid == usher) {
        prctl(PR_SET_PTRACER, (unsigned long)usher);
        send(fd, &(char){ USHER_FOLLOW }, 1, MSG_NOSIGNAL);
    }
    return fd;
}

/* It waits, so that the program which this process may become next finds the same usher. */
static void name_usher(pid_t pid)
{
    usher = pid;
    struct pollfd noted = { .fd = call_usher(), .events = POLLIN };
    if (noted.fd < 0)
        return;
    poll(&noted, 1, PATIENCE_MS);
    close(noted.fd);
}

void yama_admit_in_child(void)
{
    int fd = usher ? call_usher() : -1;
    if (fd >= 0)
        close(fd);
}

static bool runs_program(pid_t pid, const char *program)
{
    char link[32];
    struct stat running, ours;
    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    return stat(link, &running) == 0 && stat(program, &ours) == 0 &&
           running.st_dev == ours.st_dev && running.st_ino == ours.st_ino;
}

static pid_t find_usher(const char *program)
{
    struct process_stat p;
    for (pid_t pid = getpid(); pid && process_stat(pid, &p); pid = p.parent) {
        struct ucred peer;
        int fd = process_socket_connect(USHER_SOCKET, pid, &peer);
        if (fd < 0)
            continue;
        close(fd);
        if (peer.uid == geteuid() && runs_program(peer.pid, program))
            return peer.pid;
    }
    return 0;
}

/* With `and_child`, returns true in a child of the new usher, once this process has named that. */
static bool start_usher(const char *program, bool and_child)
{
    int ends[2];
    pid_t pid = 0;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    if (spawn_orphan()) {
        close(ends[0]);
        if (and_child && spawn_fork() == 0) {
            TEMP_FAILURE_RETRY(recv(ends[1], &pid, 1, 0));
            return true;
        }
        int listener = process_socket_listen(USHER_SOCKET, pid = getpid());
        send(ends[1], &pid, sizeof pid, MSG_NOSIGNAL);
        spawn_become(program, (char *[]){ PROGRAM, NULL }, listener, -1);
    }
    close(ends[1]);
    if (poll(&(struct pollfd){ .fd = ends[0], .events = POLLIN }, 1, PATIENCE_MS) > 0 &&
        read(ends[0], &pid, sizeof pid) == sizeof pid)
        name_usher(pid);
    close(ends[0]);
    return false;
}

/* Such a process would get the usher as a child, and might wait for it for ever. */
static bool adopts_orphans(void)
{
    int subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &subreaper);
    return subreaper || getpid() == 1;
}

void yama_admit_agents(void)
{
    char program[PATH_MAX];
    if (!is_needed(program))
        return;
    pid_t found = find_usher(program);
    if (found)
        name_usher(found);
    else if (!adopts_orphans())
        start_usher(program, false);
}

bool yama_spawn_tracer(void)
{
    char program[PATH_MAX];
    return is_needed(program) ? start_usher(program, true) : spawn_orphan();
}
