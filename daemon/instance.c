#include "daemon/instance.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "common/memory.h"

#define LOCK_POLL_US 2000
#define LOCK_WAIT_SECONDS 60

static int adopt_passed_socket(struct instance *i, struct error *err)
{
    int count = getenv("LISTEN_FDS") ? sd_listen_fds(true) : 0;
    if (count <= 0)
        return 0;
    if (count > 1 || sd_is_socket_unix(SD_LISTEN_FDS_START, SOCK_STREAM, true, NULL, 0) <= 0)
        return error_set(err, EINVAL,
                         "socket activation must pass one listening Unix stream socket; use a "
                         "single ListenStream= with Accept=no");
    i->listener = SD_LISTEN_FDS_START;
    i->activated = true;
    return 0;
}

static bool is_served(const struct instance *i)
{
    int fd = i->activated ? -1 : paths_connect(i->paths->socket, SOCK_NONBLOCK);
    if (fd >= 0)
        close(fd);
    return fd >= 0 || fd == -EAGAIN;
}

int instance_claim(struct instance *i, const struct paths *paths, struct error *err)
{
    *i = (struct instance){ .paths = paths, .listener = -1 };
    int rc = adopt_passed_socket(i, err);
    if (rc < 0 || (rc = paths_create(paths, err)) < 0)
        return rc;
    char *path = xasprintf("%s/livegrindd.lock", paths->state);
    int lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600); /* held for life */
    if (lock < 0)
        rc = error_set(err, errno,
                       "cannot open %s: %m; start the daemon as that folder's owner, or set "
                       "LIVEGRIND_HOME to one of your own",
                       path);
    for (int tries = 0; rc == 0 && flock(lock, LOCK_EX | LOCK_NB) < 0; tries++) {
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

static char *hidden_name(const struct instance *i)
{
    return xasprintf("%s~", i->paths->socket);
}

/* The socket is made under another name, so that whoever finds it can use it. */
int instance_listen(struct instance *i, struct error *err)
{
    if (i->activated)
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
