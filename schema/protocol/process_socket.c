#include "schema/protocol/process_socket.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/linux/process.h"

typedef int socket_action(int fd, __CONST_SOCKADDR_ARG address, socklen_t size);

static int open_socket(const char *kind, pid_t pid, socket_action *action)
{
    struct process_stat process;
    if (!process_stat(pid, &process))
        return -ESRCH;
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "%s/%d/%" PRIu64, kind,
                          pid, process.start_ticks);

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;
    socklen_t size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    if (action(fd, (struct sockaddr *)&address, size) == 0)
        return fd;
    int rc = -errno;
    close(fd);
    return rc;
}

int process_socket_listen(const char *kind, pid_t pid)
{
    int fd = open_socket(kind, pid, bind);
    if (fd >= 0)
        listen(fd, SOMAXCONN);
    return fd;
}

int process_socket_connect(const char *kind, pid_t pid, struct ucred *peer)
{
    *peer = (struct ucred){ .uid = (uid_t)-1 };
    int fd = open_socket(kind, pid, connect);
    if (fd >= 0)
        getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &(socklen_t){ sizeof *peer });
    return fd;
}
