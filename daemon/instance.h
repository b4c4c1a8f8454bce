/* instance.h - being the one daemon of a state folder: its lock and its socket.
 *
 * Only the holder of the lock creates or removes the socket, and the kernel lets the lock go with
 * the process, so any number of daemons may be started at once, also after a crash. */
#ifndef DAEMON_INSTANCE_H
#define DAEMON_INSTANCE_H

#include <stdbool.h>
#include <sys/types.h>

#include "schema/protocol/paths.h"

struct instance {
    const struct paths *paths;
    int lock, listener;
    bool activated; /* the socket is systemd's */
    ino_t socket_inode;
};

/* Takes the lock, waiting for a daemon that is on its way out. Fails with EADDRINUSE if one is
 * serving. `passed_socket` is the service manager's, or -1. */
int instance_claim(struct instance *i, const struct paths *paths, int passed_socket,
                   struct error *err);
/* In place of that: takes the lock and any socket from this process's previous program. */
void instance_resume(struct instance *i, const struct paths *paths, const char *descriptors);
/* Creates the socket, unless there is one. */
int instance_listen(struct instance *i, struct error *err);
/* Whether the socket has been deleted or replaced, so that nobody can reach this daemon. */
bool instance_unreachable(const struct instance *i);
/* Takes the socket's name away, or puts it back. Those who had found it are still served. */
void instance_hide(const struct instance *i, bool hidden);
/* Removes the socket, hidden or not. */
void instance_unlink(const struct instance *i);

#endif
