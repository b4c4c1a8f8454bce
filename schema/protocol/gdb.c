/* gdb.c - both ends of the socket between gdb's relay and an agent. */
#include "schema/protocol/gdb.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/linux/process.h"
#include "schema/protocol/claim.h"

enum { SEND_PATIENCE_MS = 2000, RELAY_BYTES = 16384 };

static socklen_t address_of(pid_t agent, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){ .sun_family = AF_UNIX };
    int length =
        snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, "livegrind/gdb/%d", agent);
    return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

int gdb_listen(void)
{
    struct sockaddr_un address;
    socklen_t size = address_of(getpid(), &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    if (bind(fd, (struct sockaddr *)&address, size) == 0 && listen(fd, 1) == 0)
        return fd;
    int rc = -errno;
    close(fd);
    return rc;
}

bool gdb_send(int fd, const void *bytes, size_t size)
{
    struct pollfd room = { .fd = fd, .events = POLLOUT };
    for (size_t done = 0; done < size;) {
        ssize_t sent =
            send(fd, (const char *)bytes + done, size - done, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent > 0)
            done += (size_t)sent;
        else if (errno != EAGAIN || TEMP_FAILURE_RETRY(poll(&room, 1, SEND_PATIENCE_MS)) <= 0)
            return false;
    }
    return true;
}

pid_t gdb_find_agent(pid_t pid)
{
    for (struct process_stat process; process_stat(pid, &process); pid = process.parent) {
        pid_t agent = claim_holder(pid);
        if (agent)
            return agent;
    }
    return 0;
}

static int greet(int fd, pid_t pid, struct error *err)
{
    pid_t agent = gdb_find_agent(pid);
    if (!agent)
        return error_set(err, ESRCH,
                         "process %d is not being profiled; 'livegrind gdb %d' attaches to it", pid,
                         pid);
    struct sockaddr_un address;
    socklen_t size = address_of(agent, &address);
    struct ucred peer;
    struct gdb_welcome welcome;
    /* Anyone can bind any name, so the peer must be the process that the claim named. */
    bool reached =
        connect(fd, (struct sockaddr *)&address, size) == 0 &&
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) == 0 &&
        peer.pid == agent;
    if (reached)
        gdb_send(fd, &(struct gdb_greeting){ GDB_LINK_VERSION, pid }, sizeof(struct gdb_greeting));
    if (!reached || recv(fd, &welcome, sizeof(welcome), MSG_WAITALL) != sizeof(welcome))
        return error_set(err, ECONNREFUSED,
                         "livegrind-agent %d does not answer gdb; detach process %d and try again",
                         agent, pid);
    if (!welcome.refusal.code)
        return 0;
    return error_set(err, welcome.refusal.code, "%.*s", (int)sizeof(welcome.refusal.message) - 1,
                     welcome.refusal.message);
}

static bool carry(int from, FILE *to)
{
    char bytes[RELAY_BYTES];
    ssize_t got = read(from, bytes, sizeof(bytes));
    return got > 0 && fwrite(bytes, (size_t)got, 1, to) == 1 && fflush(to) == 0;
}

int gdb_relay(pid_t pid, struct error *err)
{
    signal(SIGINT, SIG_IGN); /* Ctrl-C is meant for gdb, which then interrupts the program */
    signal(SIGPIPE, SIG_IGN);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    FILE *agent = fd < 0 ? NULL : fdopen(fd, "w");
    if (!agent)
        return error_set(err, errno, "cannot open a socket: %m");
    int rc = greet(fd, pid, err);
    struct pollfd ends[] = { { STDIN_FILENO, POLLIN, 0 }, { fd, POLLIN, 0 } };
    while (rc == 0 && TEMP_FAILURE_RETRY(poll(ends, 2, -1)) > 0)
        if ((ends[0].revents && !carry(STDIN_FILENO, agent)) ||
            (ends[1].revents && !carry(fd, stdout)))
            break;
    fclose(agent);
    return rc;
}
