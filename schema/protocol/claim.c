/* claim.c - the mark that an agent serves a process. */
#include "schema/protocol/claim.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/linux/process.h"

typedef int socket_action(int fd, __CONST_SOCKADDR_ARG address, socklen_t size);

static int open_claim(pid_t pid, socket_action *action)
{
    struct process_stat process;
    if (!process_stat(pid, &process))
        return -ESRCH;
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1,
                          "livegrind/%d/%" PRIu64, pid, process.start_ticks);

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

int claim_take(pid_t pid)
{
    int fd = open_claim(pid, bind);
    if (fd >= 0)
        listen(fd, SOMAXCONN);
    return fd;
}

static bool owns_process(uid_t user, pid_t pid)
{
    char path[32];
    struct stat folder;
    snprintf(path, sizeof path, "/proc/%d", pid);
    return stat(path, &folder) == 0 && folder.st_uid == user;
}

pid_t claim_holder(pid_t pid)
{
    int fd = open_claim(pid, connect);
    if (fd < 0)
        return 0;
    struct ucred peer;
    socklen_t size = sizeof peer;
    bool trusted = getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
                   (peer.uid == 0 || peer.uid == geteuid() || owns_process(peer.uid, pid));
    close(fd);
    return trusted ? peer.pid : 0;
}
