#include "daemon/instance.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/memory.h"

#define LOCK_POLL_US 2000
#define LOCK_WAIT_SECONDS 60

static bool is_served(const struct instance *i)
{
    int fd = i->activated ? -1 : paths_connect(i->paths->socket, SOCK_NONBLOCK);
    if (fd >= 0)
        close(fd);
    return fd >= 0 || fd == -EAGAIN;
}

int instance_claim(struct instance *i, const struct paths *paths, int passed_socket,
                   struct error *err)
{
    *i = (struct instance){ .paths = paths,
                            .listener = passed_socket,
                            .activated = passed_socket >= 0 };
    int rc = paths_create(paths, err);
    if (rc < 0)
        return rc;
    char *path = xasprintf("%s/livegrindd.lock", paths->state);
    i->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600); /* held for life */
    if (i->lock < 0)
        rc = error_set(err, errno,
                       "cannot open %s: %m; start the daemon as that folder's owner, or set "
                       "LIVEGRIND_HOME to one of your own",
                       path);
    for (int tries = 0; rc == 0 && flock(i->lock, LOCK_EX | LOCK_NB) < 0; tries++) {
        if (errno != EWOULDBLOCK)
            rc = error_set(err, errno, "cannot lock %s: %m", path);
        else if (is_served(i))
            rc = error_set(err, EADDRINUSE,
                           "a daemon is already serving %s; 'livegrind shutdown' stops it",
                           paths->socket);
        else if (tries == LOCK_WAIT_SECONDS * 1000000 / LOCK_POLL_US)
            rc = error_set(err, EBUSY, "another daemon holds %s but does not answer; end it", path);
        else
            usleep(LOCK_POLL_US);
    }
    free(path);
    return rc;
}

void instance_resume(struct instance *i, const struct paths *paths, const char *descriptors)
{
    char *comma;
    struct stat status = { 0 };
    stat(paths->socket, &status);
    *i = (struct instance){ .paths = paths, .socket_inode = status.st_ino };
    i->lock = (int)strtol(descriptors, &comma, 10);
    i->listener = *comma ? (int)strtol(comma + 1, NULL, 10) : -1;
    fcntl(i->lock, F_SETFD, FD_CLOEXEC);
    fcntl(i->listener, F_SETFD, FD_CLOEXEC);
}

static char *hidden_name(const struct instance *i)
{
    return xasprintf("%s~", i->paths->socket);
}

/* The socket is made under another name, so that whoever finds it can use it. */
int instance_listen(struct instance *i, struct error *err)
{
    if (i->listener >= 0)
        return 0;
    char *hidden = hidden_name(i);
    struct stat status = { 0 };
    unlink(hidden);
    int rc = i->listener = paths_bind(hidden, 0);
    /* Open to all: the kernel says who is calling, and each sees only their own. */
    if (rc >= 0 && (chmod(hidden, 0666) < 0 || listen(i->listener, SOMAXCONN) < 0 ||
                    stat(hidden, &status) < 0 || rename(hidden, i->paths->socket) < 0))
        rc = -errno;
    free(hidden);
    if (rc < 0)
        return error_set(err, -rc, "cannot listen on %s: %s", i->paths->socket, strerror(-rc));
    i->socket_inode = status.st_ino;
    return 0;
}

bool instance_unreachable(const struct instance *i)
{
    struct stat status;
    return !i->activated &&
           (stat(i->paths->socket, &status) < 0 ? errno == ENOENT
                                                : status.st_ino != i->socket_inode);
}

void instance_hide(const struct instance *i, bool hidden)
{
    char *name = hidden_name(i);
    rename(hidden ? i->paths->socket : name, hidden ? name : i->paths->socket);
    free(name);
}

void instance_unlink(const struct instance *i)
{
    if (i->activated)
        return;
    char *hidden = hidden_name(i);
    const char *names[] = { i->paths->socket, hidden };
    struct stat status;
    for (size_t n = 0; n < COUNT_OF(names); n++)
        if (stat(names[n], &status) == 0 && status.st_ino == i->socket_inode)
            unlink(names[n]);
    free(hidden);
}
