/* caller.h - who is asking, as the kernel or a token says, and what that allows.
 *
 *                                         root   daemon's user   group livegrind   others
 *     see another's targets, profiles     yes    yes             yes               no
 *     pin or delete another's profiles    yes    yes             no                no
 *     control another's targets           yes    no              no                no
 *
 * An agent does what it is told with its user's rights, so control is never shared. */
#ifndef DAEMON_BASE_CALLER_H
#define DAEMON_BASE_CALLER_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct caller {
    int64_t uid; /* OWNER_REMOTE over HTTP */
    pid_t pid;
    bool sees_all, administers;
};

#endif
