/* claim.c - the mark that an agent serves a process. */
#include "schema/protocol/claim.h"

#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "schema/protocol/process_socket.h"

#define KIND "livegrind"

int claim_take(pid_t pid)
{
    return process_socket_listen(KIND, pid);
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
    struct ucred peer;
    int fd = process_socket_connect(KIND, pid, &peer);
    if (fd < 0)
        return 0;
    close(fd);
    return peer.uid == 0 || peer.uid == geteuid() || owns_process(peer.uid, pid) ? peer.pid : 0;
}
