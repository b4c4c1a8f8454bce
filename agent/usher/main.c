/* main.c - livegrind-usher. schema/protocol/usher.h says what it is for.
 *
 * All that descends from it may trace the processes that named it. So a peer chooses neither the
 * program that it starts, nor that program's arguments or environment. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <unistd.h>

#include "common/linux/process.h"
#include "common/memory.h"
#include "schema/protocol/agent.h"
#include "schema/protocol/paths.h"
#include "schema/protocol/process_socket.h"
#include "schema/protocol/usher.h"

/* A process that becomes a daemon may be gone before its child has called. */
#define LINGER_MS 1000

/* In pairs: a listening socket, and the pidfd of the process that it is named after. The first pair
 * is our own, and has no pidfd. */
static VECTOR(struct pollfd) watched;

static void watch(int listener, int pidfd)
{
    vector_push(&watched, (struct pollfd){ .fd = listener, .events = POLLIN });
    vector_push(&watched, (struct pollfd){ .fd = pidfd, .events = POLLIN });
}

static void follow(pid_t pid)
{
    int listener = process_socket_listen(USHER_SOCKET, pid); /* fails if it has called before */
    int pidfd = listener < 0 ? -1 : pidfd_open(pid, 0);
    if (pidfd >= 0)
        watch(listener, pidfd);
    else if (listener >= 0)
        close(listener);
}

static void forget(size_t pair)
{
    watched.count -= 2;
    for (size_t i = 0; i < 2; i++) {
        close(watched.items[pair + i].fd);
        watched.items[pair + i] = watched.items[watched.count + i];
    }
}

/* The agent takes relative paths from the directory in which it starts. */
static void become_agent(int starter, pid_t asker)
{
    char program[PATH_MAX], directory[32];
    pid_t self = getpid();
    snprintf(directory, sizeof directory, "/proc/%d/cwd", asker);
    if (paths_sibling("livegrind-agent", program, NULL) < 0 || chdir(directory) < 0 ||
        write(starter, &self, sizeof self) < 0)
        return;
    dup2(starter, AGENT_STARTER_FD);
    for (int fd = AGENT_STARTER_FD + 1; fd < AGENT_FD_LIMIT; fd++)
        dup2(STDIN_FILENO, fd);
    closefrom(AGENT_FD_LIMIT);
    signal(SIGCHLD, SIG_DFL);
    setsid();
    execl(program, "livegrind-agent", NULL);
}

/* A peer in an outer pid namespace has the pid 0 here, and means other processes by its numbers. */
static void serve(int listener)
{
    struct ucred peer;
    char request = 0;
    int fd = accept(listener, NULL, NULL);
    if (fd < 0)
        return;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof peer }) == 0 &&
        peer.uid == geteuid() && peer.pid &&
        poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, LINGER_MS) > 0 &&
        read(fd, &request, 1) == 1) {
        if (request == USHER_FOLLOW)
            follow(peer.pid);
        if (request == USHER_START && fork() == 0) {
            become_agent(fd, peer.pid);
            _exit(EXIT_FAILURE);
        }
    }
    close(fd);
}

int main(void)
{
    if (listen(USHER_LISTENER_FD, SOMAXCONN) < 0 || chdir("/") < 0) {
        fputs("livegrind-usher is started by liblivegrind.so; see 'livegrind --help'\n", stderr);
        return 2;
    }
    process_allow_more_files();
    signal(SIGCHLD, SIG_IGN);
    watch(USHER_LISTENER_FD, -1);
    while (poll(watched.items, watched.count, watched.count > 2 ? -1 : LINGER_MS) != 0)
        for (size_t pair = watched.count; pair > 0;) {
            pair -= 2;
            if (watched.items[pair].revents)
                serve(watched.items[pair].fd);
            if (watched.items[pair + 1].revents)
                forget(pair);
        }
    return 0;
}
